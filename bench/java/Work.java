import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** What tasks do, and what every row needs. Mirrors cpp/work.hpp. */
final class Work {
    private Work() {}

    /** Counts finished tasks in padded slots, indexed by thread id: cheaper than a ThreadLocal. */
    static final class Tally {
        private static final int SLOTS = 256;
        private static final int STRIDE = 16;
        private final AtomicLongArray cells = new AtomicLongArray((SLOTS + 1) * STRIDE);
        private final AtomicLong onCallers = new AtomicLong();

        @SuppressWarnings("deprecation") // threadId() needs JDK 19
        private static int slot() {
            return (((int) Thread.currentThread().getId() & (SLOTS - 1)) + 1) * STRIDE;
        }

        void count() {
            int slot = slot();
            cells.setRelease(slot, cells.getPlain(slot) + 1);
        }

        void churnAndCount(int steps) {
            int state = slot() + 1;
            cells.setPlain(state, churn(cells.getPlain(state) | 1, steps));
            count();
        }

        /** For a submitter that has finished. */
        void noteOwnRuns() {
            onCallers.addAndGet(cells.getPlain(slot()));
        }

        double percentOnCallers() {
            return 100.0 * onCallers.get() / total();
        }

        long total() {
            long sum = 0;
            for (int slot = 1; slot <= SLOTS; slot++) sum += cells.getAcquire(slot * STRIDE);
            return sum;
        }

        void await(long expected) {
            Protocol.check(pollUntil(() -> total() >= expected, 60), "tasks were lost");
            Protocol.check(total() == expected, "a task ran twice");
        }
    }

    /** A pool whose threads have all started, and are gone once it is closed. */
    record Started<P extends ExecutorService>(P pool) implements AutoCloseable {
        static <P extends ExecutorService> Started<P> of(P pool, int workers)
                throws InterruptedException {
            AtomicInteger arrived = new AtomicInteger();
            CountDownLatch met = new CountDownLatch(workers);
            for (int i = 0; i < workers; i++) {
                pool.execute(() -> {
                    arrived.incrementAndGet();
                    pollUntil(() -> arrived.get() >= workers, 1);
                    met.countDown();
                });
            }
            met.await();
            return new Started<>(pool);
        }

        @Override
        public void close() {
            pool.shutdown();
            Protocol.check(pollUntil(pool::isTerminated, 60), "the pool did not terminate");
        }
    }

    static long churn(long state, int steps) {
        for (int step = 0; step < steps; step++) state = (state ^ (state >>> 29)) * 0xBF58476D1CE4E5B9L;
        return state;
    }

    static long scramble(long seed) {
        return churn(seed + 0x9E3779B97F4A7C15L, 3);
    }

    static boolean pollUntil(BooleanSupplier holds, int seconds) {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(seconds);
        while (!holds.getAsBoolean()) {
            if (System.nanoTime() - deadline > 0) return false;
            LockSupport.parkNanos(50_000);
        }
        return true;
    }

    static double median(long[] samples) {
        Arrays.sort(samples);
        return samples[samples.length / 2];
    }

    /** Stands in for RSS, which in a JVM follows the collector's sizing and not the pool. */
    static double liveHeapBytes() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getCollectionUsage() != null)
                .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                .sum();
    }
}
