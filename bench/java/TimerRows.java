import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Timer rows on ScheduledThreadPoolExecutor. Mirrors cpp/timer_rows.hpp. */
final class TimerRows {
    private static final long HOUR_NS = 3_600_000_000_000L;
    private static final Callable<Void> NEVER = () -> {
        Protocol.check(false, "a far timer fired");
        return null;
    };

    private TimerRows() {}

    private static Work.Started<ScheduledThreadPoolExecutor> start(Protocol.Request request)
            throws InterruptedException {
        int workers = request.number("workers");
        var pool = new ScheduledThreadPoolExecutor(workers);
        pool.setRemoveOnCancelPolicy(true);
        return Work.Started.of(pool, workers);
    }

    private static Future<?> scheduleFar(ScheduledThreadPoolExecutor pool, long index) {
        long delay = HOUR_NS + Long.remainderUnsigned(Work.scramble(index), HOUR_NS);
        return pool.schedule(NEVER, delay, TimeUnit.NANOSECONDS);
    }

    static Map<String, Double> timers(Protocol.Request request) throws Exception {
        int pending = request.number("pending");
        int count = request.number("count");
        boolean isRandom = request.text("victim").equals("random");
        Future<?>[] ring = new Future<?>[pending];
        try (var started = start(request)) {
            double before = Work.liveHeapBytes();
            for (int i = 0; i < pending; i++) ring[i] = scheduleFar(started.pool(), i);
            double grown = Work.liveHeapBytes() - before;
            int cancelled = 0;
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) {
                int victim = (int) Long.remainderUnsigned(isRandom ? Work.scramble(i) : i, pending);
                Future<?> replaced = ring[victim];
                ring[victim] = scheduleFar(started.pool(), pending + i);
                if (replaced.cancel(false)) cancelled++;
            }
            double elapsed = System.nanoTime() - start;
            for (Future<?> timer : ring) {
                if (timer.cancel(false)) cancelled++;
            }
            Protocol.check(cancelled == pending + count, "a pending timer could not be cancelled");
            return Map.of("ns", elapsed / count, "bytes", grown / pending);
        }
    }

    static Map<String, Double> lateness(Protocol.Request request) throws Exception {
        long delay = request.number("delay_ns");
        long[] samples = new long[request.number("count")];
        Callable<Long> readClock = System::nanoTime;
        try (var started = start(request)) {
            for (int i = 0; i < samples.length; i++) {
                long due = System.nanoTime() + delay;
                samples[i] = started.pool().schedule(readClock, delay, TimeUnit.NANOSECONDS).get() - due;
                Protocol.check(samples[i] >= 0, "a timer fired early");
            }
            return Map.of("ns", Work.median(samples));
        }
    }
}
