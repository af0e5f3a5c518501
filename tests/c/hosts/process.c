/* fork() and exit() with pools in use. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../harness.h"

/* Returns the exit code of a child that runs `body`. */
static int in_child(void (*body)(void)) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(60);
        body();
        _exit(0);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static oxpool_t *pool;
static oxpool_future_t *future;
static oxpool_completion_queue_t *queue;
static probe_t held;

static void use_inherited_objects(void) {
    probe_t probe = {0};
    oxpool_stats_t stats;
    oxpool_future_t *other;
    int fd;
    CHECK_EQ(oxpool_execute(pool, probe_task, &probe, probe_done), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_submit(pool, probe_call, &probe, probe_done, &other), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_schedule(pool, 0, probe_call, &probe, probe_done, NULL), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_join(pool, probe_task, &probe, probe_task, &probe), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_notify_when_room(pool, probe_task, &probe, probe_task), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_stats(pool, sizeof stats, &stats), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_wait_idle(pool, OXPOOL_FOREVER), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_shutdown_now(pool, NULL), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_future_wait(future, OXPOOL_FOREVER, NULL), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_completion_queue_pop(queue, OXPOOL_FOREVER, &other, NULL),
             OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_completion_queue_fd(queue, &fd), OXPOOL_WRONG_PROCESS);
    CHECK_EQ(oxpool_group_new(pool, &pool), OXPOOL_WRONG_PROCESS);
    CHECK(!oxpool_future_cancel(future));
    oxpool_completion_queue_free(queue);
    oxpool_future_free(future);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&probe.runs) + count_of(&probe.dones) + count_of(&held.dones), 0);
}

TEST(a_forked_child_is_refused_by_all_that_it_inherited) {
    counter_t gate = {0};
    int fd;
    held.gate = &gate;
    pool = create(oxpool_config_fixed(1));
    future = submit_probe(pool, &held);
    CHECK_OK(oxpool_completion_queue_new(NULL, &queue));
    CHECK_OK(oxpool_completion_queue_fd(queue, &fd));
    CHECK_EQ(in_child(use_inherited_objects), 0);
    bump(&gate);
    CHECK_OK(finish(future));
}

static void *return_at_once(void *unused) { return unused; }

/* Runs on a worker, whose frame the child inherits. */
static void fork_a_task(void) {
    oxpool_future_t *forked;
    CHECK_EQ(oxpool_fork(pool, return_at_once, NULL, NULL, &forked), OXPOOL_WRONG_PROCESS);
}

static void fork_the_process(void *unused) {
    (void)unused;
    CHECK_EQ(in_child(fork_a_task), 0);
}

static void submit_to_the_group(void) {
    CHECK_EQ(oxpool_execute(pool, probe_task, &held, NULL), OXPOOL_WRONG_PROCESS);
}

TEST(a_forked_child_does_not_look_into_a_group) {
    oxpool_t *owner = create(oxpool_config_fixed(1));
    CHECK_OK(oxpool_group_new(owner, &pool));
    CHECK_OK(oxpool_group_cancel(pool, NULL));
    CHECK_EQ(in_child(submit_to_the_group), 0);
}

TEST(a_child_that_a_task_forked_cannot_fork_tasks) {
    pool = create(oxpool_config_fixed(1));
    run_on(pool, fork_the_process, NULL);
    oxpool_destroy(pool);
}

enum { FORKS = 5000, TASKS_IN_CHILD = 200, LOADERS = 2 };

static oxpool_t *contended_pool(void) {
    oxpool_config_t *config = oxpool_config_new(3, 3, 4);
    CHECK_OK(oxpool_config_set_rejection(config, OXPOOL_POLICY_BLOCK));
    CHECK_OK(oxpool_config_set_stack_size(config, 128 << 10));
    return create(config);
}

static void *load(void *stop) {
    static counter_t runs;
    while (count_of(stop) == 0) CHECK_OK(oxpool_execute(pool, bump, &runs, NULL));
    return NULL;
}

static void contend_on_a_new_pool(void) {
    counter_t runs = {0};
    oxpool_destroy(pool);
    pool = contended_pool();
    for (int i = 0; i < TASKS_IN_CHILD; i++) CHECK_OK(oxpool_execute(pool, bump, &runs, NULL));
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&runs), TASKS_IN_CHILD);
}

TEST(thousands_of_forks_under_load_never_hang) {
    counter_t stop = {0};
    pthread_t loaders[LOADERS];
    pool = contended_pool();
    for (int i = 0; i < LOADERS; i++) CHECK_EQ(pthread_create(loaders + i, NULL, load, &stop), 0);
    for (int i = 0; i < FORKS; i++) {
        /* The watchdog is for each fork, so that a slow machine passes too. */
        alarm(120);
        CHECK_EQ(in_child(contend_on_a_new_pool), 0);
    }
    bump(&stop);
    for (int i = 0; i < LOADERS; i++) pthread_join(loaders[i], NULL);
    oxpool_destroy(pool);
}

enum { EXIT_CODE = 42 };
static counter_t never_opens;

static void exit_now(void *unused) {
    (void)unused;
    exit(EXIT_CODE);
}

static void destroy_at_exit(void) { oxpool_destroy(pool); }

static void exit_with_tasks_running(void) {
    pool = create(oxpool_config_fixed(2));
    occupy_worker(pool, &never_opens);
    CHECK_OK(oxpool_schedule_at_fixed_rate(pool, 0, 1000, probe_task, &held, NULL, NULL));
    pass_gate(&held.runs);
    exit(EXIT_CODE);
}

static void exit_from_a_task(void) {
    pool = create(oxpool_config_fixed(2));
    atexit(destroy_at_exit);
    occupy_worker(pool, &never_opens);
    run_on(pool, exit_now, NULL);
}

static void use_a_pool_at_exit(void) {
    probe_t failing = {.failure = "late"};
    CHECK_EQ(finish(submit_probe(pool, &failing)), OXPOOL_FAILED);
    CHECK_INVALID(oxpool_wait_idle(pool, -1), "timeout");
    oxpool_destroy(pool);
}

static void exit_through_a_handler(void) {
    pool = create(oxpool_config_fixed(2));
    CHECK_INVALID(oxpool_resize(pool, 2, 1), "max_workers");
    atexit(use_a_pool_at_exit);
    exit(EXIT_CODE);
}

TEST(exit_neither_hangs_nor_crashes) {
    CHECK_EQ(in_child(exit_with_tasks_running), EXIT_CODE);
    CHECK_EQ(in_child(exit_from_a_task), EXIT_CODE);
    CHECK_EQ(in_child(exit_through_a_handler), EXIT_CODE);
}
