import java.util.Comparator;
import java.util.Map;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A flood through a PriorityBlockingQueue. Mirrors cpp/option_rows.hpp. */
final class PriorityRow {
    /** The sequence number keeps each level first in, first out, as the queue's docs advise. */
    private record Ranked(long priority, long sequence, Runnable body) implements Runnable {
        @Override
        public void run() {
            body.run();
        }
    }

    private static final Comparator<Runnable> ORDER = (left, right) -> {
        if (!(left instanceof Ranked a && right instanceof Ranked b)) return 0;
        int byPriority = Long.compare(b.priority, a.priority);
        return byPriority != 0 ? byPriority : Long.compare(a.sequence, b.sequence);
    };

    private PriorityRow() {}

    static Map<String, Double> measure(Protocol.Request request) throws Exception {
        int workers = request.number("workers");
        int levels = request.number("lanes");
        int count = request.number("count");
        var tally = new Work.Tally();
        Runnable task = tally::count;
        var queue = new PriorityBlockingQueue<>(11, ORDER);
        var pool = new ThreadPoolExecutor(workers, workers, 0, TimeUnit.SECONDS, queue);
        try (var started = Work.Started.of(pool, workers)) {
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) {
                long priority = Long.remainderUnsigned(Work.scramble(i), levels);
                started.pool().execute(new Ranked(priority, i, task));
            }
            tally.await(count);
            return Map.of("ns", (double) (System.nanoTime() - start) / count);
        }
    }
}
