/* The handle's life, live changes and views. */
#include <dirent.h>

#include "harness.h"

static int thread_count(void) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    while (readdir(threads)) count++;
    closedir(threads);
    return count;
}

static void refuse_to_wait_for_own_pool(void *pool) {
    CHECK(oxpool_is_own_thread(pool));
    CHECK_EQ(oxpool_wait_idle(pool, OXPOOL_FOREVER), OXPOOL_WOULD_DEADLOCK);
    CHECK_EQ(oxpool_await_termination(pool, OXPOOL_FOREVER), OXPOOL_WOULD_DEADLOCK);
}

TEST(a_task_cannot_wait_for_its_own_pool) {
    oxpool_t *pool = create(oxpool_config_fixed(1));
    CHECK(!oxpool_is_own_thread(pool));
    run_on(pool, refuse_to_wait_for_own_pool, pool);
    CHECK_EQ(oxpool_await_termination(pool, 0), OXPOOL_TIMED_OUT);
    oxpool_destroy(pool);
}

static void destroy_pool(void *pool) { oxpool_destroy(pool); }

static void use_destroyed_pool(void *pool) {
    CHECK_EQ(stats_of(pool).state, OXPOOL_STATE_SHUTDOWN);
    CHECK_EQ(oxpool_execute(pool, destroy_pool, pool, NULL), OXPOOL_SHUT_DOWN);
}

TEST(tasks_may_use_a_handle_that_one_of_them_destroyed) {
    counter_t gate = {0}, freed = {0}, starts = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_on_worker_start(config, bump, &starts, NULL));
    CHECK_OK(oxpool_config_set_on_worker_stop(config, bump, &freed, bump));
    oxpool_t *pool = create(config);
    occupy_worker(pool, &gate);
    int with_worker = thread_count();
    CHECK_OK(oxpool_execute(pool, destroy_pool, pool, NULL));
    CHECK_OK(oxpool_execute(pool, use_destroyed_pool, pool, NULL));
    bump(&gate);
    AWAIT(count_of(&freed) == 2 && thread_count() < with_worker);
    CHECK_EQ(count_of(&starts), 1);
}

static oxpool_t *doomed;
static void destroy_doomed(void *calls) {
    oxpool_destroy(doomed);
    bump(calls);
}

TEST(the_terminated_hook_may_destroy_the_pool) {
    counter_t calls = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_on_terminated(config, destroy_doomed, &calls, NULL));
    doomed = create(config);
    CHECK_OK(oxpool_shutdown(doomed));
    CHECK_EQ(count_of(&calls), 1);
}

static void destroy_and_outlast_the_worker(void *gate) {
    int with_worker = thread_count();
    oxpool_destroy(doomed);
    bump(gate);
    AWAIT(thread_count() < with_worker);
    use_destroyed_pool(doomed);
}

TEST(a_task_on_its_caller_may_destroy_the_pool) {
    counter_t gate = {0}, terminated = {0};
    oxpool_config_t *config = oxpool_config_new(1, 1, 0);
    CHECK_OK(oxpool_config_set_rejection(config, OXPOOL_POLICY_CALLER_RUNS));
    CHECK_OK(oxpool_config_set_on_terminated(config, bump, &terminated, NULL));
    doomed = create(config);
    occupy_worker(doomed, &gate);
    CHECK_OK(oxpool_execute(doomed, destroy_and_outlast_the_worker, &gate, NULL));
    CHECK_EQ(count_of(&terminated), 1);
}

TEST(an_eager_pool_grows_before_it_queues_and_shrinks_after_a_live_change) {
    counter_t gate = {0};
    oxpool_config_t *config = oxpool_config_new(1, 3, 10);
    CHECK_OK(oxpool_config_set_growth(config, OXPOOL_GROWTH_EAGER));
    oxpool_t *pool = create(config);
    for (int i = 0; i < 3; i++) occupy_worker(pool, &gate);
    CHECK_EQ(stats_of(pool).largest_workers, 3);
    bump(&gate);
    CHECK_OK(oxpool_set_keep_alive(pool, OXPOOL_MS(1)));
    AWAIT(stats_of(pool).workers == 1);
    CHECK_OK(oxpool_set_core_timeout(pool, true));
    AWAIT(stats_of(pool).workers == 0);
    oxpool_destroy(pool);
}

TEST(capacity_and_policy_change_live_and_room_is_announced) {
    counter_t gate = {0}, room = {0}, runs = {0};
    oxpool_t *pool = create(oxpool_config_new(1, 1, 0));
    occupy_worker(pool, &gate);
    CHECK_EQ(oxpool_execute(pool, bump, &runs, NULL), OXPOOL_REJECTED);
    CHECK_OK(oxpool_set_rejection(pool, OXPOOL_POLICY_CALLER_RUNS, 0));
    CHECK_OK(oxpool_execute(pool, bump, &runs, NULL));
    CHECK_OK(oxpool_notify_when_room(pool, bump, &room, bump));
    CHECK_EQ(count_of(&room), 0);
    CHECK_OK(oxpool_set_queue_capacity(pool, 5));
    CHECK_EQ(count_of(&room), 2);
    CHECK_OK(oxpool_execute(pool, bump, &runs, NULL));
    oxpool_stats_t stats = stats_of(pool);
    CHECK(stats.queue_capacity == 5 && stats.queued == 1 && stats.active == 1);
    CHECK(stats.rejected == 1 && stats.ran_on_caller == 1 && stats.max_workers == 1);
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&runs), 2);
}

TEST(a_view_has_its_own_policy_and_its_own_life) {
    counter_t gate = {0}, runs = {0};
    oxpool_t *pool = create(oxpool_config_new(1, 1, 0)), *view, *survivor;
    oxpool_task_options_t *options = oxpool_task_options_new();
    CHECK_INVALID(oxpool_task_options_set_rejection(options, 9, 0), "policy");
    CHECK_OK(oxpool_task_options_set_rejection(options, OXPOOL_POLICY_CALLER_RUNS, 0));
    CHECK_OK(oxpool_with_options(pool, options, &view));
    CHECK_OK(oxpool_with_options(view, options, &survivor));
    oxpool_task_options_free(options);

    occupy_worker(pool, &gate);
    CHECK_EQ(oxpool_execute(pool, bump, &runs, NULL), OXPOOL_REJECTED);
    CHECK_OK(oxpool_execute(view, bump, &runs, NULL));
    CHECK_EQ(count_of(&runs), 1);
    oxpool_destroy(view);
    CHECK_EQ(stats_of(pool).state, OXPOOL_STATE_RUNNING);
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_EQ(oxpool_execute(survivor, bump, &runs, NULL), OXPOOL_SHUT_DOWN);
    oxpool_destroy(survivor);
}
