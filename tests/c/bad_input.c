/* Bad input gets an error that names the cause, and loses nothing. */
#include <string.h>

#include "harness.h"

static void check_refused(oxpool_config_t *config, const char *cause) {
    oxpool_t *pool = NULL;
    CHECK_CONTAINS(oxpool_config_check(config), cause);
    CHECK_INVALID(oxpool_create(config, &pool), cause);
    CHECK(pool == NULL);
    oxpool_config_free(config);
}

TEST(create_names_the_option_that_is_wrong) {
    check_refused(NULL, "config");
    check_refused(oxpool_config_new(4, 2, 8), "max_workers");
    check_refused(oxpool_config_fixed(0), "max_workers");
    check_refused(oxpool_config_fork_join(0), "max_workers");

    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK(oxpool_config_check(config) == NULL);
    CHECK_OK(oxpool_config_set_core_timeout(config, true));
    CHECK_OK(oxpool_config_set_keep_alive(config, 0));
    check_refused(config, "keep_alive");

    config = oxpool_config_cached();
    CHECK_OK(oxpool_config_set_stack_size(config, 1));
    check_refused(config, "stack_size");

    size_t cpu = SIZE_MAX;
    config = oxpool_config_single_scheduled();
    CHECK_OK(oxpool_config_set_cpu_affinity(config, &cpu, 1));
    check_refused(config, "cpu_affinity");
}

TEST(a_setter_that_fails_changes_and_releases_nothing) {
    counter_t released = {0};
    oxpool_config_t *config = oxpool_config_new(1, 1, 0);
    CHECK_INVALID(oxpool_config_set_keep_alive(config, -1), "keep_alive");
    CHECK_INVALID(oxpool_config_set_block_timeout(config, -1), "timeout");
    CHECK_INVALID(oxpool_config_set_rejection(config, 5), "policy");
    CHECK_INVALID(oxpool_config_set_growth(config, 2), "growth");
    CHECK_INVALID(oxpool_config_set_catch_up(config, UINT32_MAX), "rule");
    CHECK_INVALID(oxpool_config_set_thread_name(config, NULL), "name");
    CHECK_INVALID(oxpool_config_set_thread_name(config, "\xff"), "UTF-8");
    CHECK_INVALID(oxpool_config_set_cpu_affinity(config, NULL, 1), "cpus");
    CHECK_INVALID(oxpool_config_set_keep_alive(NULL, 1), "config");
    CHECK_INVALID(oxpool_config_set_on_terminated(NULL, bump, &released, bump), "config");
    CHECK_INVALID(oxpool_config_set_on_worker_start(NULL, bump, &released, bump), "config");
    CHECK_INVALID(oxpool_config_set_before_task(config, NULL, &released, bump), "hook");
    CHECK_INVALID(oxpool_config_set_after_task(config, NULL, &released, bump), "hook");
    CHECK_INVALID(oxpool_config_set_error_handler(config, NULL, &released, bump), "handler");
    CHECK_INVALID(oxpool_config_set_rejection_handler(config, NULL, &released, bump), "handler");
    CHECK_INVALID(oxpool_config_set_thread_factory(config, NULL, &released, bump), "factory");
    CHECK_INVALID(oxpool_create(config, NULL), "pool");
    oxpool_destroy(create(config));
    CHECK_EQ(count_of(&released), 0);
}

TEST(a_bad_submission_leaves_the_task_with_its_caller) {
    oxpool_t *pool = create(oxpool_config_fixed(1));
    probe_t probe = {0};
    oxpool_future_t *const untouched = (oxpool_future_t *)&probe, *future = untouched;
    CHECK_INVALID(oxpool_execute(NULL, probe_task, &probe, probe_done), "pool");
    CHECK_INVALID(oxpool_execute(pool, NULL, &probe, probe_done), "task");
    CHECK_INVALID(oxpool_submit(NULL, probe_call, &probe, probe_done, &future), "pool");
    CHECK_INVALID(oxpool_submit(pool, NULL, &probe, probe_done, &future), "call");
    CHECK_INVALID(oxpool_submit(pool, probe_call, &probe, probe_done, NULL), "future");
    CHECK_INVALID(oxpool_fork(pool, probe_call, &probe, probe_done, NULL), "future");
    CHECK_INVALID(oxpool_schedule(NULL, 0, probe_call, &probe, probe_done, &future), "pool");
    CHECK_INVALID(oxpool_schedule(pool, 0, NULL, &probe, probe_done, &future), "call");
    for (int64_t period = -1; period <= 0; period++) {
        CHECK_INVALID(
            oxpool_schedule_at_fixed_rate(pool, 0, period, probe_task, &probe, probe_done, &future),
            "period");
        CHECK_INVALID(oxpool_schedule_with_fixed_delay(pool, 0, period, probe_task, &probe,
                                                       probe_done, &future),
                      "period");
    }
    CHECK_INVALID(oxpool_join(pool, probe_task, &probe, NULL, NULL), "b must");
    CHECK_INVALID(oxpool_parallel_for(pool, 0, 1, NULL, NULL), "body");
    CHECK_INVALID(oxpool_map_reduce(pool, 0, 1, NULL, NULL, NULL, NULL, NULL), "result");

    oxpool_call_t calls[] = {{probe_call, &probe, probe_done}, {NULL, NULL, NULL}};
    oxpool_result_t results[2];
    CHECK_INVALID(oxpool_run_all(pool, calls, 2, OXPOOL_FOREVER, results), "calls");
    CHECK_INVALID(oxpool_run_all(pool, calls, 1, -1, results), "timeout");
    CHECK_INVALID(oxpool_run_all(pool, calls, 1, OXPOOL_FOREVER, NULL), "results");
    CHECK_INVALID(oxpool_run_any(pool, NULL, 1, OXPOOL_FOREVER, NULL), "calls");
    CHECK_INVALID(oxpool_run_any(pool, calls, 0, OXPOOL_FOREVER, NULL), "empty");

    CHECK_EQ(stats_of(pool).accepted, 0);
    oxpool_destroy(pool);
    CHECK(future == untouched);
    CHECK_EQ(count_of(&probe.runs) + count_of(&probe.dones), 0);
}

TEST(a_bad_live_change_leaves_the_pool_as_it_was) {
    oxpool_t *pool = create(oxpool_config_new(1, 2, 3)), *single = create(oxpool_config_single());
    CHECK_INVALID(oxpool_resize(pool, 3, 2), "max_workers");
    CHECK_INVALID(oxpool_set_keep_alive(pool, -1), "keep_alive");
    CHECK_INVALID(oxpool_set_rejection(pool, 99, 0), "policy");
    CHECK_INVALID(oxpool_resize(single, 2, 2), "single");
    CHECK_INVALID(oxpool_set_queue_capacity(single, 1), "single");
    CHECK_OK(oxpool_set_keep_alive(pool, 0));
    CHECK_INVALID(oxpool_set_core_timeout(pool, true), "keep_alive");
    CHECK_EQ(stats_of(pool).core_workers, 1);
    oxpool_destroy(pool);
    oxpool_destroy(single);
}

TEST(a_negative_timeout_is_an_error) {
    oxpool_t *pool = create(oxpool_config_fixed(1));
    probe_t probe = {0};
    oxpool_future_t *future = submit_probe(pool, &probe);
    CHECK_INVALID(oxpool_future_wait(future, -1, NULL), "timeout_ns");
    CHECK_INVALID(oxpool_wait_idle(pool, INT64_MIN), "timeout_ns");
    CHECK_INVALID(oxpool_await_termination(pool, -1), "timeout_ns");
    CHECK_INVALID(oxpool_sleep(-1), "time_ns");
    CHECK_OK(oxpool_future_wait(future, OXPOOL_FOREVER - 1, NULL));
    oxpool_future_free(future);
    oxpool_destroy(pool);
}

TEST(null_handles_are_errors_and_freeing_null_does_nothing) {
    oxpool_stats_t stats;
    int64_t left;
    int fd;
    CHECK_INVALID(oxpool_shutdown(NULL), "pool");
    CHECK_INVALID(oxpool_shutdown_now(NULL, NULL), "pool");
    CHECK_INVALID(oxpool_prestart(NULL, NULL), "pool");
    CHECK_INVALID(oxpool_stats(NULL, sizeof stats, &stats), "pool");
    CHECK_INVALID(oxpool_with_options(NULL, NULL, NULL), "pool");
    CHECK_INVALID(oxpool_future_wait(NULL, 0, NULL), "future");
    CHECK_INVALID(oxpool_future_time_left(NULL, &left), "future");
    CHECK_INVALID(oxpool_completion_queue_new(NULL, NULL), "queue");
    CHECK_INVALID(oxpool_completion_queue_push(NULL, NULL, NULL), "queue");
    CHECK_INVALID(oxpool_completion_queue_fd(NULL, &fd), "queue");
    CHECK_INVALID(oxpool_blocking(NULL, NULL), "task");
    CHECK_INVALID(oxpool_thread_run(NULL), "thread");
    CHECK(!oxpool_future_cancel(NULL) && !oxpool_future_is_settled(NULL));
    CHECK(!oxpool_future_failure_message(NULL) && !oxpool_is_own_thread(NULL));
    oxpool_destroy(NULL);
    oxpool_config_free(NULL);
    oxpool_future_free(NULL);
    oxpool_thread_free(NULL);
    oxpool_task_options_free(NULL);
    oxpool_completion_queue_free(NULL);
    oxpool_clear_last_error();
    CHECK_EQ(strlen(oxpool_last_error()), 0);
}

TEST(every_status_has_its_own_text) {
    CHECK_CONTAINS(oxpool_strerror(-7), "unknown");
    for (oxpool_status_t a = -1; a <= OXPOOL_INTERNAL_ERROR; a++) {
        for (oxpool_status_t b = -1; b < a; b++)
            CHECK(strcmp(oxpool_strerror(a), oxpool_strerror(b)));
    }
}
