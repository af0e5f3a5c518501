import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.LinkedTransferQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.RejectedExecutionHandler;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** Rows that push independent tasks through one kind of pool. Mirrors cpp/queue_rows.hpp. */
record QueueRows(String kind) {
    private Work.Started<ExecutorService> unbounded(int workers) throws InterruptedException {
        var abort = new ThreadPoolExecutor.AbortPolicy();
        ExecutorService pool = switch (kind) {
            case "linked" -> fixed(workers, new LinkedBlockingQueue<>(), abort);
            case "transfer" -> fixed(workers, new LinkedTransferQueue<>(), abort);
            // Async mode is the documented choice for tasks that are never joined.
            case "forkjoin" ->
                    new ForkJoinPool(workers, ForkJoinPool.defaultForkJoinWorkerThreadFactory, null, true);
            default -> throw new IllegalArgumentException("no unbounded pool of kind " + kind);
        };
        return Work.Started.of(pool, workers);
    }

    private static ExecutorService fixed(
            int workers, BlockingQueue<Runnable> queue, RejectedExecutionHandler whenFull) {
        return new ThreadPoolExecutor(workers, workers, 0, TimeUnit.SECONDS, queue, whenFull);
    }

    /** The JDK has no blocking policy; this is the usual stand-in. */
    private static void waitForRoom(Runnable task, ThreadPoolExecutor pool) {
        try {
            pool.getQueue().put(task);
        } catch (InterruptedException interrupted) {
            throw new RejectedExecutionException(interrupted);
        }
    }

    private static double pour(
            ExecutorService pool, int submitters, int count, Work.Tally tally, Runnable task)
            throws InterruptedException {
        int each = Math.max(count / submitters, 1);
        AtomicInteger ready = new AtomicInteger();
        AtomicBoolean released = new AtomicBoolean();
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < submitters; i++) {
            threads.add(new Thread(() -> {
                ready.incrementAndGet();
                while (!released.get()) Thread.yield();
                for (int n = 0; n < each; n++) pool.execute(task);
                tally.noteOwnRuns();
            }));
        }
        threads.forEach(Thread::start);
        while (ready.get() < submitters) Thread.yield();
        long start = System.nanoTime();
        released.set(true);
        for (Thread thread : threads) thread.join();
        tally.await((long) each * submitters);
        return (double) (System.nanoTime() - start) / each / submitters;
    }

    private static Map<String, Double> pourEmptyTasks(Protocol.Request request, ExecutorService pool)
            throws InterruptedException {
        var tally = new Work.Tally();
        int submitters = request.number("submitters");
        double ns = pour(pool, submitters, request.number("count"), tally, tally::count);
        return Map.of("ns", ns, "percent_on_callers", tally.percentOnCallers());
    }

    Map<String, Double> flood(Protocol.Request request) throws Exception {
        try (var started = unbounded(request.number("workers"))) {
            return pourEmptyTasks(request, started.pool());
        }
    }

    Map<String, Double> bounded(Protocol.Request request) throws Exception {
        int workers = request.number("workers");
        int capacity = request.number("capacity");
        BlockingQueue<Runnable> queue = kind.equals("array")
                ? new ArrayBlockingQueue<>(capacity)
                : new LinkedBlockingQueue<>(capacity);
        RejectedExecutionHandler whenFull = request.text("policy").equals("block")
                ? QueueRows::waitForRoom
                : new ThreadPoolExecutor.CallerRunsPolicy();
        try (var started = Work.Started.of(fixed(workers, queue, whenFull), workers)) {
            return pourEmptyTasks(request, started.pool());
        }
    }

    /** One task with no pool. The best of several batches, since a preemption would flatter the pool. */
    private static double serialTaskNs(int steps) {
        int batches = 8;
        int runs = 500;
        var tally = new Work.Tally();
        long best = Long.MAX_VALUE;
        for (int batch = 0; batch < batches; batch++) {
            long start = System.nanoTime();
            for (int i = 0; i < runs; i++) tally.churnAndCount(steps);
            best = Math.min(best, System.nanoTime() - start);
        }
        tally.await(batches * runs);
        return (double) best / runs;
    }

    Map<String, Double> smallWork(Protocol.Request request) throws Exception {
        int workers = request.number("workers");
        int steps = request.number("steps");
        double limit = serialTaskNs(steps) / workers;
        var tally = new Work.Tally();
        try (var started = unbounded(workers)) {
            double ns = pour(
                    started.pool(), 1, request.number("count"), tally, () -> tally.churnAndCount(steps));
            return Map.of("ns", ns, "percent_of_limit", 100 * limit / ns);
        }
    }

    Map<String, Double> futures(Protocol.Request request) throws Exception {
        int count = request.number("count");
        var tally = new Work.Tally();
        Callable<Integer> call = () -> {
            tally.count();
            return 1;
        };
        List<Future<Integer>> pending = new ArrayList<>(count);
        try (var started = unbounded(request.number("workers"))) {
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) pending.add(started.pool().submit(call));
            long sum = 0;
            for (Future<Integer> future : pending) sum += future.get();
            double elapsed = System.nanoTime() - start;
            Protocol.check(sum == count && tally.total() == count, "a result is missing");
            return Map.of("ns", elapsed / count);
        }
    }

    Map<String, Double> roundTrip(Protocol.Request request) throws Exception {
        int count = request.number("count");
        Thread waiter = Thread.currentThread();
        Callable<Boolean> onPool = () -> Thread.currentThread() != waiter;
        try (var started = unbounded(request.number("workers"))) {
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) {
                Protocol.check(started.pool().submit(onPool).get(), "a task ran on its waiter");
            }
            return Map.of("ns", (double) (System.nanoTime() - start) / count);
        }
    }

    Map<String, Double> trickle(Protocol.Request request) throws Exception {
        int count = request.number("count");
        var tally = new Work.Tally();
        long[] latencies = new long[count];
        try (var started = unbounded(request.number("workers"))) {
            double cpuBefore = Protocol.probe("cpu_ns");
            for (int i = 0; i < count; i++) {
                int sample = i;
                long submitted = System.nanoTime();
                started.pool().execute(() -> {
                    latencies[sample] = System.nanoTime() - submitted;
                    tally.count();
                });
                Thread.sleep(1);
            }
            tally.await(count);
            double cpu = Protocol.probe("cpu_ns") - cpuBefore;
            return Map.of("latency_ns", Work.median(latencies), "cpu_ns", cpu / count);
        }
    }

    @SuppressWarnings("try") // the pool only has to exist
    Map<String, Double> idle(Protocol.Request request) throws Exception {
        try (var started = unbounded(request.number("workers"))) {
            return Map.of("cpu_ns_per_second", Protocol.probe("idle_cpu_ns_per_second"));
        }
    }

    Map<String, Double> memory(Protocol.Request request) throws Exception {
        int count = request.number("count");
        var tally = new Work.Tally();
        Runnable task = tally::count;
        AtomicBoolean released = new AtomicBoolean();
        try (var started = unbounded(1)) {
            started.pool().execute(() -> {
                tally.count();
                Work.pollUntil(released::get, 600);
            });
            tally.await(1);
            double before = Work.liveHeapBytes();
            for (int i = 0; i < count; i++) started.pool().execute(task);
            double grown = Work.liveHeapBytes() - before;
            Protocol.check(tally.total() == 1, "a task ran past the blocked worker");
            released.set(true);
            tally.await(count + 1L);
            return Map.of("bytes", grown / count);
        }
    }
}
