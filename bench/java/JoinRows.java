import java.util.Map;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.function.Supplier;

/** Join rows on ForkJoinPool. Mirrors cpp/fork_join_rows.hpp. */
@SuppressWarnings("serial")
final class JoinRows {
    private JoinRows() {}

    /** Keeps its result in a field, since RecursiveTask would box it. */
    private abstract static class Sum extends RecursiveAction {
        long result;

        abstract long sum();

        @Override
        protected final void compute() {
            result = sum();
        }

        final long joined() {
            join();
            return result;
        }
    }

    private static final class Fib extends Sum {
        private final int n;

        Fib(int n) {
            this.n = n;
        }

        @Override
        long sum() {
            return fib(n);
        }

        private static long fib(int n) {
            if (n < 2) return n;
            Fib forked = new Fib(n - 2);
            forked.fork();
            return fib(n - 1) + forked.joined();
        }
    }

    private record Node(long value, Node left, Node right) {
        static Node build(long begin, long end) {
            if (begin == end) return null;
            long middle = begin + (end - begin) / 2;
            return new Node(middle, build(begin, middle), build(middle + 1, end));
        }
    }

    private static final class TreeSum extends Sum {
        private final Node root;

        TreeSum(Node root) {
            this.root = root;
        }

        @Override
        long sum() {
            return treeSum(root);
        }

        private static long treeSum(Node node) {
            if (node == null) return 0;
            TreeSum forked = new TreeSum(node.right());
            forked.fork();
            return node.value() + treeSum(node.left()) + forked.joined();
        }
    }

    private static Work.Started<ForkJoinPool> start(Protocol.Request request)
            throws InterruptedException {
        int workers = request.number("workers");
        return Work.Started.of(new ForkJoinPool(workers), workers);
    }

    private static Map<String, Double> timeInside(
            Protocol.Request request, Supplier<Sum> work, long expected) throws Exception {
        int repeats = request.number("repeats");
        try (var started = start(request)) {
            double elapsed = started.pool().submit(() -> {
                long start = System.nanoTime();
                for (int i = 0; i < repeats; i++) {
                    Protocol.check(work.get().sum() == expected, "wrong sum");
                }
                return System.nanoTime() - start;
            }).get();
            return Map.of("ns", elapsed / repeats);
        }
    }

    static Map<String, Double> fib(Protocol.Request request) throws Exception {
        int n = request.number("n");
        long expected = 0;
        for (long i = 0, next = 1; i < n; i++) {
            next += expected;
            expected = next - expected;
        }
        return timeInside(request, () -> new Fib(n), expected);
    }

    static Map<String, Double> treeSum(Protocol.Request request) throws Exception {
        long nodes = request.number("nodes");
        Node root = Node.build(0, nodes);
        // Promote the tree now, so that no timed collection has to copy it.
        System.gc();
        return timeInside(request, () -> new TreeSum(root), nodes * (nodes - 1) / 2);
    }

    static Map<String, Double> enter(Protocol.Request request) throws Exception {
        int count = request.number("count");
        var tally = new Work.Tally();
        Runnable side = tally::count;
        Runnable both = () -> ForkJoinTask.invokeAll(ForkJoinTask.adapt(side), ForkJoinTask.adapt(side));
        try (var started = start(request)) {
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) started.pool().invoke(ForkJoinTask.adapt(both));
            double elapsed = System.nanoTime() - start;
            Protocol.check(tally.total() == 2L * count, "a side of a join did not run");
            return Map.of("ns", elapsed / count);
        }
    }
}
