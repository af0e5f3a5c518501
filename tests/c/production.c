/* Task options, groups, timing, metrics and the stuck-task alarm. */
#include <string.h>

#include "harness.h"

/* Frees the options. */
static oxpool_t *view_of(oxpool_t *pool, oxpool_task_options_t *options) {
    oxpool_t *view;
    CHECK_OK(oxpool_with_options(pool, options, &view));
    oxpool_task_options_free(options);
    return view;
}

static char order[8];
static void append(void *letter) { strcat(order, letter); }

TEST(higher_priorities_run_first) {
    static const int priorities[] = {0, -1, 5, 0, 5};
    static char *const letters[] = {"c", "e", "a", "d", "b"};
    counter_t gate = {0};
    oxpool_t *pool = create(oxpool_config_fixed(1));
    occupy_worker(pool, &gate);
    for (int i = 0; i < 5; i++) {
        oxpool_task_options_t *options = oxpool_task_options_new();
        CHECK_OK(oxpool_task_options_set_priority(options, priorities[i]));
        oxpool_t *view = view_of(pool, options);
        CHECK_OK(oxpool_execute(view, append, letters[i], NULL));
        oxpool_destroy(view);
    }
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_CONTAINS(order, "abcde");
}

TEST(a_task_that_waits_too_long_expires) {
    counter_t gate = {0};
    probe_t probe = {0};
    oxpool_task_options_t *options = oxpool_task_options_new();
    CHECK_INVALID(oxpool_task_options_set_expires_after(options, -1), "expires_after");
    CHECK_OK(oxpool_task_options_set_expires_after(options, OXPOOL_MS(1)));
    oxpool_t *pool = create(oxpool_config_fixed(1)), *view = view_of(pool, options);
    occupy_worker(pool, &gate);
    oxpool_future_t *future = submit_probe(view, &probe);
    int64_t submitted = now_ns();
    AWAIT(now_ns() > submitted + OXPOOL_MS(2));
    bump(&gate);
    CHECK_EQ(finish(future), OXPOOL_EXPIRED);
    CHECK_ENDED(probe, 0, OXPOOL_EXPIRED);
    CHECK_EQ(stats_of(pool).expired, 1);
    oxpool_destroy(view);
    oxpool_destroy(pool);
}

TEST(a_key_holds_back_its_own_tasks_and_no_others) {
    oxpool_task_options_t *number = oxpool_task_options_new(), *bytes = oxpool_task_options_new();
    CHECK_OK(oxpool_task_options_set_key(number, 7));
    CHECK_INVALID(oxpool_task_options_set_key_bytes(bytes, NULL, 1), "key");
    CHECK_OK(oxpool_task_options_set_key_bytes(bytes, "7", 1));
    oxpool_t *pool = create(oxpool_config_fixed(2));
    oxpool_t *views[] = {view_of(pool, number), view_of(pool, bytes)};
    for (int busy = 0; busy < 2; busy++) {
        counter_t gate = {0};
        probe_t same = {0}, other = {0};
        occupy_worker(views[busy], &gate);
        oxpool_future_t *waiting = submit_probe(views[busy], &same);
        CHECK_OK(finish(submit_probe(views[!busy], &other)));
        CHECK_EQ(count_of(&same.runs), 0);
        bump(&gate);
        CHECK_OK(finish(waiting));
    }
    oxpool_destroy(views[0]);
    oxpool_destroy(views[1]);
    oxpool_destroy(pool);
}

TEST(a_view_can_refuse_to_wait_and_to_be_discarded) {
    counter_t gate = {0};
    probe_t kept = {0}, dropped = {0};
    oxpool_task_options_t *options = oxpool_task_options_new();
    CHECK_OK(oxpool_task_options_set_never_wait(options));
    CHECK_OK(oxpool_task_options_set_never_discard(options));
    oxpool_t *pool = create(oxpool_config_new(1, 1, 1)), *view = view_of(pool, options);
    CHECK_OK(oxpool_set_rejection(pool, OXPOOL_POLICY_DISCARD_OLDEST, 0));
    occupy_worker(pool, &gate);
    CHECK_OK(oxpool_execute(view, probe_task, &kept, probe_done));
    CHECK_EQ(oxpool_execute(view, probe_task, &dropped, probe_done), OXPOOL_TIMED_OUT);
    CHECK_OK(oxpool_execute(pool, probe_task, &dropped, probe_done));
    bump(&gate);
    oxpool_destroy(view);
    oxpool_destroy(pool);
    CHECK_ENDED(kept, 1, OXPOOL_OK);
    CHECK_ENDED(dropped, 0, OXPOOL_DISCARDED);
}

TEST(a_group_is_cancelled_and_awaited_apart_from_its_pool) {
    counter_t gate = {0};
    probe_t member = {0}, timer = {0}, outsider = {0};
    size_t count;
    oxpool_t *pool = create(oxpool_config_fixed(1)), *group;
    CHECK_INVALID(oxpool_group_wait(pool, 0), "group");
    CHECK_OK(oxpool_group_new(pool, &group));
    occupy_worker(group, &gate);
    CHECK_OK(oxpool_execute(group, probe_task, &member, probe_done));
    CHECK_OK(oxpool_schedule(group, AN_HOUR, probe_call, &timer, probe_done, NULL));
    CHECK_OK(oxpool_execute(pool, probe_task, &outsider, probe_done));
    CHECK(oxpool_group_unfinished(group, &count) == OXPOOL_OK && count == 3);
    CHECK(oxpool_group_cancel(group, &count) == OXPOOL_OK && count == 2);
    CHECK_EQ(oxpool_execute(group, probe_task, &member, probe_done), OXPOOL_GROUP_CANCELLED);
    CHECK_EQ(oxpool_group_wait(group, 0), OXPOOL_TIMED_OUT);
    bump(&gate);
    CHECK_OK(oxpool_group_wait(group, OXPOOL_FOREVER));
    oxpool_destroy(group);
    oxpool_destroy(pool);
    CHECK_ENDED(member, 0, OXPOOL_CANCELLED);
    CHECK_ENDED(timer, 0, OXPOOL_CANCELLED);
    CHECK_ENDED(outsider, 1, OXPOOL_OK);
}

static void compute_for_a_millisecond(void *unused) {
    (void)unused;
    for (int64_t end = now_ns() + OXPOOL_MS(1); now_ns() < end;) {}
}

TEST(timing_fills_the_statistics_and_the_metrics) {
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_timing(config, true));
    CHECK_OK(oxpool_config_set_name(config, "say \"hi\""));
    oxpool_t *pool = create(config), *plain = create(oxpool_config_fixed(1));
    uint64_t runs = 0;
    for (; stats_of(pool).recommended_workers == 0; runs++)
        run_on(pool, compute_for_a_millisecond, NULL);
    oxpool_stats_t stats = stats_of(pool);
    CHECK(stats.run_time.count == runs && stats.queue_wait.count == runs);
    CHECK(stats.run_time.p50_ns >= OXPOOL_MS(1) * 9 / 10 &&
          stats.run_time.max_ns >= stats.run_time.mean_ns);
    run_on(plain, compute_for_a_millisecond, NULL);
    CHECK_EQ(stats_of(plain).run_time.count, 0);

    const oxpool_t *pools[] = {pool, plain, plain, NULL};
    char *text;
    CHECK_OK(oxpool_prometheus_text(pools, 2, &text));
    CHECK_CONTAINS(text, "oxpool_workers{pool=\"say \\\"hi\\\"\"} 1\n");
    CHECK_CONTAINS(text, "oxpool_workers{pool=\"pool-");
    oxpool_text_free(text);
    CHECK_INVALID(oxpool_prometheus_text(pools, 3, &text), "name");
    CHECK_INVALID(oxpool_prometheus_text(pools, 4, &text), "NULL");
    oxpool_destroy(pool);
    oxpool_destroy(plain);
}

static void free_the_stuck_task(void *gate, const oxpool_stuck_task_t *stuck) {
    CHECK(stuck->task.task == pass_gate && stuck->task.arg == gate);
    CHECK(stuck->running_for_ns >= OXPOOL_MS(5));
    CHECK_CONTAINS(stuck->worker, "oxpool-1");
    bump(gate);
}

TEST(the_alarm_names_a_stuck_task_and_its_worker) {
    counter_t gate = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_on_stuck(config, OXPOOL_MS(5), free_the_stuck_task, &gate, NULL));
    oxpool_t *pool = create(config);
    run_on(pool, pass_gate, &gate);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&gate), 1);
}

TEST(sizing_advice_follows_the_rule_of_thumb) {
    size_t workers;
    CHECK_OK(oxpool_recommended_workers(OXPOOL_MS(9), OXPOOL_MS(1), 4, &workers));
    CHECK_EQ(workers, 40);
    CHECK_INVALID(oxpool_recommended_workers(1, 0, 4, &workers), "work");
    CHECK_INVALID(oxpool_recommended_workers(-1, 1, 4, &workers), "wait");
}
