import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;

/** The contender's side of the line protocol described in driver/process.py. */
final class Protocol {
    private static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));

    record Request(String row, Map<String, String> params) {
        static Request parse(String line) {
            String[] words = line.split(" ");
            Map<String, String> params = new HashMap<>();
            for (int i = 1; i < words.length; i++) {
                String[] pair = words[i].split("=", 2);
                params.put(pair[0], pair[1]);
            }
            return new Request(words[0], params);
        }

        String text(String name) {
            check(params.containsKey(name), "missing parameter " + name);
            return params.get(name);
        }

        int number(String name) {
            return Integer.parseInt(text(name));
        }
    }

    interface Rows {
        Map<String, Double> measure(Request request) throws Exception;
    }

    private Protocol() {}

    static void check(boolean holds, String reason) {
        if (!holds) {
            System.out.println("error " + reason);
            Runtime.getRuntime().halt(1);
        }
    }

    /** Has the driver measure this process, so that the method is the same in every language. */
    static double probe(String quantity) throws IOException {
        System.out.println("probe " + quantity);
        return Double.parseDouble(INPUT.readLine());
    }

    static void serve(Rows rows) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> check(false, error.toString()));
        for (String line; (line = INPUT.readLine()) != null; ) {
            Request request = Request.parse(line);
            // Tally needs the threads of one measurement to have neighbouring ids.
            Thread measuring = new Thread(() -> answer(rows, request));
            measuring.start();
            measuring.join();
        }
    }

    private static void answer(Rows rows, Request request) {
        StringBuilder reply = new StringBuilder("ok");
        try {
            rows.measure(request).forEach((name, value) -> reply.append(" " + name + "=" + value));
        } catch (Exception error) {
            check(false, error.toString());
        }
        // Collect now, and not during somebody's measurement.
        System.gc();
        System.out.println(reply);
    }
}
