/* What a program that was built earlier relies on. Lines are only ever added here. */
#include <string.h>

#include "harness.h"

TEST(constants_keep_their_values) {
    CHECK_EQ(OXPOOL_POLICY_ABORT, 0);
    CHECK_EQ(OXPOOL_POLICY_CALLER_RUNS, 1);
    CHECK_EQ(OXPOOL_POLICY_DISCARD, 2);
    CHECK_EQ(OXPOOL_POLICY_DISCARD_OLDEST, 3);
    CHECK_EQ(OXPOOL_POLICY_BLOCK, 4);
    CHECK_EQ(OXPOOL_GROWTH_QUEUE_FIRST, 0);
    CHECK_EQ(OXPOOL_GROWTH_EAGER, 1);
    CHECK_EQ(OXPOOL_CATCH_UP_BURST, 0);
    CHECK_EQ(OXPOOL_CATCH_UP_SKIP, 1);
    CHECK_EQ(OXPOOL_CATCH_UP_SHIFT, 2);
    CHECK_EQ(OXPOOL_STATE_RUNNING, 0);
    CHECK_EQ(OXPOOL_STATE_SHUTDOWN, 1);
    CHECK_EQ(OXPOOL_STATE_STOP, 2);
    CHECK_EQ(OXPOOL_STATE_TIDYING, 3);
    CHECK_EQ(OXPOOL_STATE_TERMINATED, 4);
    CHECK_EQ(OXPOOL_OK, 0);
    CHECK_EQ(OXPOOL_INVALID_ARGUMENT, 1);
    CHECK_EQ(OXPOOL_REJECTED, 2);
    CHECK_EQ(OXPOOL_SHUT_DOWN, 3);
    CHECK_EQ(OXPOOL_TIMED_OUT, 4);
    CHECK_EQ(OXPOOL_FAILED, 5);
    CHECK_EQ(OXPOOL_CANCELLED, 6);
    CHECK_EQ(OXPOOL_DISCARDED, 7);
    CHECK_EQ(OXPOOL_EXPIRED, 8);
    CHECK_EQ(OXPOOL_WOULD_DEADLOCK, 9);
    CHECK_EQ(OXPOOL_NO_THREAD, 10);
    CHECK_EQ(OXPOOL_NO_MEMORY, 11);
    CHECK_EQ(OXPOOL_WRONG_PROCESS, 12);
    CHECK_EQ(OXPOOL_BROKEN, 13);
    CHECK_EQ(OXPOOL_NO_DESCRIPTOR, 14);
    CHECK_EQ(OXPOOL_GROUP_CANCELLED, 15);
    CHECK_EQ(OXPOOL_INTERNAL_ERROR, 16);
    CHECK(OXPOOL_FOREVER == INT64_MAX && OXPOOL_UNBOUNDED == SIZE_MAX);
    CHECK(OXPOOL_MS(2) == 2000000 && OXPOOL_SECONDS(5) == 5000000000);
}

#define CHECK_FIELD(type, field, offset, size)                                                     \
    (CHECK_EQ(offsetof(type, field), offset), CHECK_EQ(sizeof((type *)0)->field, size))

#if UINTPTR_MAX == UINT64_MAX
TEST(structs_keep_their_layout) {
    CHECK_FIELD(oxpool_stats_t, state, 0, 4);
    CHECK_FIELD(oxpool_stats_t, core_workers, 8, 8);
    CHECK_FIELD(oxpool_stats_t, max_workers, 16, 8);
    CHECK_FIELD(oxpool_stats_t, queue_capacity, 24, 8);
    CHECK_FIELD(oxpool_stats_t, workers, 32, 8);
    CHECK_FIELD(oxpool_stats_t, largest_workers, 40, 8);
    CHECK_FIELD(oxpool_stats_t, active, 48, 8);
    CHECK_FIELD(oxpool_stats_t, queued, 56, 8);
    CHECK_FIELD(oxpool_stats_t, timers, 64, 8);
    CHECK_FIELD(oxpool_stats_t, accepted, 72, 8);
    CHECK_FIELD(oxpool_stats_t, completed, 80, 8);
    CHECK_FIELD(oxpool_stats_t, failed, 88, 8);
    CHECK_FIELD(oxpool_stats_t, cancelled, 96, 8);
    CHECK_FIELD(oxpool_stats_t, discarded, 104, 8);
    CHECK_FIELD(oxpool_stats_t, expired, 112, 8);
    CHECK_FIELD(oxpool_stats_t, rejected, 120, 8);
    CHECK_FIELD(oxpool_stats_t, ran_on_caller, 128, 8);
    CHECK_FIELD(oxpool_stats_t, steals, 136, 8);
    CHECK_FIELD(oxpool_stats_t, queue_wait, 144, 48);
    CHECK_FIELD(oxpool_stats_t, run_time, 192, 48);
    CHECK_FIELD(oxpool_stats_t, recommended_workers, 240, 8);

    CHECK_FIELD(oxpool_percentiles_t, count, 0, 8);
    CHECK_FIELD(oxpool_percentiles_t, mean_ns, 8, 8);
    CHECK_FIELD(oxpool_percentiles_t, p50_ns, 16, 8);
    CHECK_FIELD(oxpool_percentiles_t, p90_ns, 24, 8);
    CHECK_FIELD(oxpool_percentiles_t, p99_ns, 32, 8);
    CHECK_FIELD(oxpool_percentiles_t, max_ns, 40, 8);
    CHECK_EQ(sizeof(oxpool_percentiles_t), 48);

    CHECK_FIELD(oxpool_task_info_t, task, 0, 8);
    CHECK_FIELD(oxpool_task_info_t, call, 8, 8);
    CHECK_FIELD(oxpool_task_info_t, arg, 16, 8);
    CHECK_EQ(sizeof(oxpool_task_info_t), 24);

    CHECK_FIELD(oxpool_stuck_task_t, task, 0, 24);
    CHECK_FIELD(oxpool_stuck_task_t, worker, 24, 8);
    CHECK_FIELD(oxpool_stuck_task_t, running_for_ns, 32, 8);

    CHECK_FIELD(oxpool_failure_t, message, 0, 8);
    CHECK_FIELD(oxpool_failure_t, payload, 8, 8);
    CHECK_FIELD(oxpool_failure_t, release, 16, 8);
    CHECK_EQ(sizeof(oxpool_failure_t), 24);

    CHECK_FIELD(oxpool_thread_handle_t, context, 0, 8);
    CHECK_FIELD(oxpool_thread_handle_t, join, 8, 8);
    CHECK_FIELD(oxpool_thread_handle_t, release, 16, 8);
    CHECK_EQ(sizeof(oxpool_thread_handle_t), 24);

    CHECK_FIELD(oxpool_call_t, call, 0, 8);
    CHECK_FIELD(oxpool_call_t, arg, 8, 8);
    CHECK_FIELD(oxpool_call_t, done, 16, 8);
    CHECK_EQ(sizeof(oxpool_call_t), 24);

    CHECK_FIELD(oxpool_result_t, status, 0, 4);
    CHECK_FIELD(oxpool_result_t, value, 8, 8);
    CHECK_EQ(sizeof(oxpool_result_t), 16);
}
#endif

TEST(a_caller_with_another_size_of_statistics_works) {
    oxpool_t *pool = create(oxpool_config_fixed(3));
    struct {
        oxpool_stats_t stats;
        uint64_t later_field;
    } newer;
    memset(&newer, 0xff, sizeof newer);
    CHECK_OK(oxpool_stats(pool, offsetof(oxpool_stats_t, max_workers), &newer.stats));
    CHECK(newer.stats.core_workers == 3 && newer.stats.max_workers == SIZE_MAX);
    CHECK_OK(oxpool_stats(pool, sizeof newer, &newer.stats));
    CHECK(newer.stats.max_workers == 3 && newer.later_field == 0);
    CHECK_INVALID(oxpool_stats(pool, 0, &newer.stats), "stats_size");
    oxpool_destroy(pool);
}

TEST(the_library_reports_the_version_of_its_header) {
    CHECK(strcmp(oxpool_version(), OXPOOL_VERSION) == 0);
}
