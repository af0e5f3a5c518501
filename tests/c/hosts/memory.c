/* What the pool allocates, and what it does when the system has no more. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../harness.h"

static size_t allocated_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void *never_runs(void *unused) {
    fail_test(__FILE__, __LINE__, "a far timer ran");
    return unused;
}

static long context_switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

TEST(a_million_timers_are_small_and_quiet_and_give_their_memory_back) {
    enum { TIMERS = 1000000 };
    static oxpool_future_t *futures[TIMERS];
    oxpool_t *pool = create(oxpool_config_scheduled(1));
    size_t before = allocated_bytes();
    for (int64_t i = 0; i < TIMERS; i++)
        CHECK_OK(oxpool_schedule(pool, AN_HOUR + i * 7919 % TIMERS * 1000, never_runs, NULL, NULL,
                                 futures + i));
    size_t pending = allocated_bytes() - before;
    printf("  %zu bytes for each pending timer\n", pending / TIMERS);
    CHECK(pending <= 150 * TIMERS);
    CHECK_EQ(stats_of(pool).timers, TIMERS);

    /* This sleep is the thing observed: the process comes to a state in which nothing else wakes.
     */
    for (bool is_quiet = false; !is_quiet;) {
        long switches = context_switches();
        usleep(200000);
        is_quiet = context_switches() - switches <= 1;
    }

    for (int i = 0; i < TIMERS; i++) {
        CHECK(oxpool_future_cancel(futures[i]));
        oxpool_future_free(futures[i]);
    }
    CHECK(allocated_bytes() < before + pending / 100);
    oxpool_destroy(pool);
}

/* Allows the address space that is in use now, and `spare` bytes more. */
static void limit_address_space(rlim_t spare) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    if (spare != RLIM_INFINITY) {
        unsigned long pages;
        FILE *statm = fopen("/proc/self/statm", "r");
        CHECK(statm && fscanf(statm, "%lu", &pages) == 1);
        fclose(statm);
        limit.rlim_cur = pages * (rlim_t)getpagesize() + spare;
    }
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static counter_t ended;

static void count_end(void *probe, oxpool_status_t outcome) {
    (void)probe;
    CHECK(outcome == OXPOOL_OK || outcome == OXPOOL_CANCELLED);
    bump(&ended);
}

static oxpool_status_t by_execute(oxpool_t *pool, probe_t *probe) {
    return oxpool_execute(pool, probe_task, probe, count_end);
}

static oxpool_status_t by_submit(oxpool_t *pool, probe_t *probe) {
    oxpool_future_t *future = NULL;
    oxpool_status_t status = oxpool_submit(pool, probe_call, probe, count_end, &future);
    oxpool_future_free(future);
    return status;
}

static oxpool_status_t by_schedule(oxpool_t *pool, probe_t *probe) {
    return oxpool_schedule(pool, AN_HOUR, probe_call, probe, count_end, NULL);
}

static void run_out_of_memory(oxpool_status_t (*offer)(oxpool_t *, probe_t *)) {
    counter_t gate = {0};
    probe_t probe = {0};
    /* One arena, since the others reserve their address space in advance. */
    mallopt(M_ARENA_MAX, 1);
    oxpool_t *pool = create(oxpool_config_fixed(1));
    occupy_worker(pool, &gate);
    CHECK_OK(offer(pool, &probe));

    int accepted = 1;
    oxpool_status_t status;
    limit_address_space(16 << 20);
    while ((status = offer(pool, &probe)) == OXPOOL_OK) accepted++;
    CHECK_EQ(status, OXPOOL_NO_MEMORY);
    bump(&gate);
    CHECK_OK(oxpool_wait_idle(pool, OXPOOL_FOREVER));

    limit_address_space(RLIM_INFINITY);
    CHECK_OK(finish(submit_probe(pool, &probe)));
    CHECK_OK(oxpool_shutdown_now(pool, NULL));
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&ended), accepted);
}

TEST(queue_growth_fails_as_no_memory) { run_out_of_memory(by_execute); }
TEST(a_future_fails_as_no_memory) { run_out_of_memory(by_submit); }
TEST(a_timer_fails_as_no_memory) { run_out_of_memory(by_schedule); }

static void survive_a_thread_limit(void (*impose)(bool)) {
    counter_t gate = {0};
    probe_t refused = {0}, queued = {0};
    oxpool_t *pool = create(oxpool_config_fixed(2));
    impose(true);
    CHECK_EQ(oxpool_execute(pool, probe_task, &refused, probe_done), OXPOOL_NO_THREAD);
    CHECK_EQ(stats_of(pool).queued, 0);
    impose(false);
    occupy_worker(pool, &gate);
    impose(true);
    CHECK_OK(oxpool_execute(pool, probe_task, &queued, probe_done));
    CHECK_EQ(stats_of(pool).workers, 1);
    impose(false);
    CHECK_OK(finish(submit_probe(pool, &(probe_t){0})));
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_ENDED(queued, 1, OXPOOL_OK);
    CHECK_EQ(count_of(&refused.dones), 0);
}

static void leave_no_room_for_a_stack(bool on) {
    limit_address_space(on ? 1 << 20 : RLIM_INFINITY);
}

static void allow_no_process(bool on) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NPROC, &limit), 0);
    limit.rlim_cur = on ? 0 : limit.rlim_max;
    CHECK_EQ(setrlimit(RLIMIT_NPROC, &limit), 0);
}

TEST(the_pool_recovers_from_an_address_space_limit) {
    survive_a_thread_limit(leave_no_room_for_a_stack);
}

TEST(the_pool_recovers_from_a_process_limit) {
    enum { NOBODY = 65534 };
    /* The limit does not apply to root. */
    if (getuid() == 0) CHECK_EQ(setuid(NOBODY), 0);
    survive_a_thread_limit(allow_no_process);
}
