#include "harness.h"

static void *note_time(void *time) {
    *(int64_t *)time = now_ns();
    return time;
}

TEST(a_one_shot_gives_its_result_and_never_starts_early) {
    oxpool_t *pool = create(oxpool_config_scheduled(1));
    oxpool_future_t *future;
    int64_t start = now_ns(), ran_at = 0, left;
    void *result;
    CHECK_OK(oxpool_schedule(pool, OXPOOL_MS(5), note_time, &ran_at, NULL, &future));
    CHECK_OK(oxpool_future_wait(future, OXPOOL_FOREVER, &result));
    CHECK(result == &ran_at && ran_at >= start + OXPOOL_MS(5));
    CHECK_OK(oxpool_future_time_left(future, &left));
    CHECK_EQ(left, 0);
    oxpool_future_free(future);

    probe_t overdue = {0};
    CHECK_OK(oxpool_schedule(pool, INT64_MIN, probe_call, &overdue, probe_done, NULL));
    future = submit_probe(pool, &(probe_t){0});
    CHECK_INVALID(oxpool_future_time_left(future, &left), "timer");
    CHECK_OK(finish(future));
    oxpool_destroy(pool);
    CHECK_ENDED(overdue, 1, OXPOOL_OK);
}

TEST(a_far_timer_tells_its_time_left_and_goes_when_cancelled) {
    const int64_t delays[] = {AN_HOUR, INT64_MAX - 1, INT64_MAX};
    oxpool_t *pool = create(oxpool_config_single_scheduled());
    for (int i = 0; i < 3; i++) {
        probe_t probe = {0};
        oxpool_future_t *future;
        int64_t left;
        CHECK_OK(oxpool_schedule(pool, delays[i], probe_call, &probe, probe_done, &future));
        CHECK_OK(oxpool_future_time_left(future, &left));
        CHECK(left <= delays[i] && left > delays[i] / 2);
        CHECK_OK(oxpool_wait_idle(pool, OXPOOL_FOREVER));
        CHECK_EQ(stats_of(pool).timers, 1);
        CHECK(oxpool_future_cancel(future));
        CHECK_ENDED(probe, 0, OXPOOL_CANCELLED);
        CHECK_EQ(stats_of(pool).timers, 0);
        oxpool_future_free(future);
    }
    oxpool_destroy(pool);
}

static void stop_at_third_run(void *arg) {
    probe_t *probe = arg;
    probe_task(probe);
    if (count_of(&probe->runs) == 3) oxpool_cancel_current();
}

static void count_error(void *errors, const oxpool_failure_t *failure,
                        const oxpool_task_info_t *task) {
    CHECK_CONTAINS(failure->message, "flaky");
    CHECK(task->task == stop_at_third_run);
    bump(errors);
}

TEST(a_failing_run_is_reported_and_ends_its_series_by_option) {
    for (int goes_on = 0; goes_on <= 1; goes_on++) {
        counter_t errors = {0};
        probe_t probe = {.failure = "flaky"};
        oxpool_config_t *config = oxpool_config_scheduled(2);
        CHECK_OK(oxpool_config_set_continue_after_failure(config, goes_on));
        CHECK_OK(oxpool_config_set_error_handler(config, count_error, &errors, NULL));
        oxpool_t *pool = create(config);
        oxpool_future_t *future;
        CHECK_OK(oxpool_schedule_with_fixed_delay(pool, 0, 1000, stop_at_third_run, &probe,
                                                  probe_done, &future));
        oxpool_status_t outcome = goes_on ? OXPOOL_CANCELLED : OXPOOL_FAILED;
        CHECK_EQ(finish(future), outcome);
        CHECK_ENDED(probe, goes_on ? 3 : 1, outcome);
        CHECK_EQ(count_of(&errors), count_of(&probe.runs));
        oxpool_destroy(pool);
    }
}

TEST(cancelling_during_a_run_ends_the_series_after_it) {
    counter_t gate = {0};
    probe_t probe = {.gate = &gate};
    oxpool_t *pool = create(oxpool_config_scheduled(2));
    oxpool_future_t *future;
    CHECK_OK(oxpool_schedule_at_fixed_rate(pool, 0, 1, probe_task, &probe, probe_done, &future));
    pass_gate(&probe.runs);
    CHECK(!oxpool_future_cancel(future) && !oxpool_future_is_settled(future));
    bump(&gate);
    CHECK_EQ(finish(future), OXPOOL_CANCELLED);
    CHECK_ENDED(probe, 1, OXPOOL_CANCELLED);
    oxpool_destroy(pool);
}

enum { PERIOD_MS = 10, STALLED_PERIODS = 3 };

typedef struct {
    int runs;
    int64_t stall_ended, second_run;
} stall_t;

static void stall_once(void *arg) {
    stall_t *stall = arg;
    if (stall->runs++ == 0) {
        CHECK_OK(oxpool_sleep(OXPOOL_MS(STALLED_PERIODS * PERIOD_MS)));
        stall->stall_ended = now_ns();
    } else {
        stall->second_run = now_ns();
        oxpool_cancel_current();
    }
}

/* Only lower bounds, which no load can break: neither rule makes up for the missed runs. */
TEST(skip_and_shift_drop_the_runs_that_a_stall_missed) {
    for (uint32_t rule = OXPOOL_CATCH_UP_SKIP; rule <= OXPOOL_CATCH_UP_SHIFT; rule++) {
        stall_t stall = {0};
        oxpool_config_t *config = oxpool_config_scheduled(1);
        CHECK_OK(oxpool_config_set_catch_up(config, rule));
        oxpool_t *pool = create(config);
        oxpool_future_t *future;
        int64_t start = now_ns(), period = OXPOOL_MS(PERIOD_MS);
        CHECK_OK(oxpool_schedule_at_fixed_rate(pool, 0, period, stall_once, &stall, NULL, &future));
        CHECK_EQ(finish(future), OXPOOL_CANCELLED);
        CHECK(stall.second_run >= start + (STALLED_PERIODS + 1) * period);
        if (rule == OXPOOL_CATCH_UP_SHIFT) CHECK(stall.second_run >= stall.stall_ended + period);
        oxpool_destroy(pool);
    }
}

TEST(shutdown_keeps_one_shots_and_ends_series_unless_inverted) {
    for (int inverted = 0; inverted <= 1; inverted++) {
        probe_t once = {0}, series = {0};
        oxpool_config_t *config = oxpool_config_scheduled(1);
        if (inverted) {
            CHECK_OK(oxpool_config_set_one_shots_after_shutdown(config, false));
            CHECK_OK(oxpool_config_set_periodic_after_shutdown(config, true));
        }
        oxpool_t *pool = create(config);
        CHECK_OK(oxpool_schedule(pool, AN_HOUR, probe_call, &once, probe_done, NULL));
        CHECK_OK(
            oxpool_schedule_at_fixed_rate(pool, AN_HOUR, 1, probe_task, &series, probe_done, NULL));
        CHECK_OK(oxpool_shutdown(pool));
        CHECK(count_of(&once.dones) == inverted && count_of(&series.dones) == !inverted);
        CHECK_OK(oxpool_shutdown_now(pool, NULL));
        oxpool_destroy(pool);
        CHECK_ENDED(once, 0, OXPOOL_CANCELLED);
        CHECK_ENDED(series, 0, OXPOOL_CANCELLED);
    }
}
