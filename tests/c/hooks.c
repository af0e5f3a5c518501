/* Hooks, handlers and the thread factory. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

typedef struct {
    counter_t calls;
    oxpool_task_info_t task;
    oxpool_status_t outcome;
    void *payload;
    char message[128];
} witness_t;

static void see_task(void *context, const oxpool_task_info_t *task) {
    witness_t *witness = context;
    witness->task = *task;
    bump(&witness->calls);
}

static void see_outcome(void *witness, const oxpool_task_info_t *task, oxpool_status_t outcome) {
    ((witness_t *)witness)->outcome = outcome;
    see_task(witness, task);
}

static void see_failure(void *context, const oxpool_failure_t *failure,
                        const oxpool_task_info_t *task) {
    witness_t *witness = context;
    snprintf(witness->message, sizeof witness->message, "%s", failure->message);
    witness->payload = failure->payload;
    see_task(witness, task);
}

TEST(task_hooks_are_told_the_function_the_argument_and_the_outcome) {
    witness_t before = {0}, after = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_before_task(config, see_task, &before, NULL));
    CHECK_OK(oxpool_config_set_after_task(config, see_outcome, &after, NULL));
    oxpool_t *pool = create(config);

    probe_t plain = {0}, failing = {.failure = "no"};
    run_on(pool, probe_task, &plain);
    CHECK(before.task.task == probe_task && !before.task.call && before.task.arg == &plain);
    CHECK(after.task.arg == &plain && after.outcome == OXPOOL_OK);
    CHECK_EQ(finish(submit_probe(pool, &failing)), OXPOOL_FAILED);
    CHECK(before.task.call == probe_call && !before.task.task && before.task.arg == &failing);
    CHECK(after.task.arg == &failing && after.outcome == OXPOOL_FAILED);
    oxpool_destroy(pool);
}

static void fail_with_payload(void *counter) { oxpool_fail_current_with("loaded", counter, bump); }

TEST(a_failure_that_no_future_delivers_reaches_the_error_handler) {
    witness_t errors = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_error_handler(config, see_failure, &errors, NULL));
    oxpool_t *pool = create(config);

    counter_t released = {0};
    run_on(pool, fail_with_payload, &released);
    CHECK(errors.task.task == fail_with_payload && errors.payload == &released);
    CHECK_EQ(count_of(&released), 1);

    probe_t read = {.failure = "read"}, unread = {.failure = "unread"};
    CHECK_EQ(finish(submit_probe(pool, &read)), OXPOOL_FAILED);
    oxpool_future_t *future = submit_probe(pool, &unread);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&errors.calls), 1);
    oxpool_future_free(future);
    CHECK_EQ(count_of(&errors.calls), 2);
    CHECK_CONTAINS(errors.message, "unread");

    fail_with_payload(&released);
    CHECK_EQ(count_of(&released), 2);
}

static uint32_t choose_policy(void *choice, const oxpool_task_info_t *task,
                              const oxpool_stats_t *stats) {
    CHECK(task->task == probe_task && stats->active == 1);
    return *(uint32_t *)choice;
}

TEST(a_rejection_handler_picks_a_policy_for_each_task) {
    counter_t gate = {0};
    witness_t errors = {0};
    probe_t probe = {0};
    uint32_t choice = OXPOOL_POLICY_DISCARD;
    oxpool_config_t *config = oxpool_config_new(1, 1, 0);
    CHECK_OK(oxpool_config_set_rejection_handler(config, choose_policy, &choice, NULL));
    CHECK_OK(oxpool_config_set_block_timeout(config, OXPOOL_MS(1)));
    CHECK_OK(oxpool_config_set_error_handler(config, see_failure, &errors, NULL));
    oxpool_t *pool = create(config);
    occupy_worker(pool, &gate);

    CHECK_OK(oxpool_execute(pool, probe_task, &probe, probe_done));
    choice = OXPOOL_POLICY_BLOCK;
    CHECK_EQ(oxpool_execute(pool, probe_task, &probe, probe_done), OXPOOL_REJECTED);
    choice = 77;
    CHECK_EQ(oxpool_execute(pool, probe_task, &probe, probe_done), OXPOOL_REJECTED);
    CHECK_CONTAINS(errors.message, "77");
    CHECK_ENDED(probe, 0, OXPOOL_DISCARDED);
    bump(&gate);
    oxpool_destroy(pool);
}

static void ignore(void *context) { (void)context; }

TEST(a_context_is_released_after_its_config_and_all_its_pools) {
    counter_t replaced = {0}, released = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_on_worker_stop(config, ignore, &replaced, bump));
    CHECK_OK(oxpool_config_set_on_worker_stop(config, ignore, &released, bump));
    CHECK_OK(oxpool_config_set_on_terminated(config, ignore, &released, bump));
    CHECK_EQ(count_of(&replaced), 1);
    oxpool_t *first;
    CHECK_OK(oxpool_create(config, &first));
    oxpool_t *second = create(config);
    oxpool_destroy(first);
    CHECK_OK(oxpool_prestart(second, NULL));
    CHECK_EQ(count_of(&released), 0);
    oxpool_destroy(second);
    CHECK_EQ(count_of(&released), 2);
}

TEST(a_failed_start_hook_breaks_the_pool_by_option) {
    witness_t errors = {0};
    probe_t hook = {.failure = "no database"}, task = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_on_worker_start(config, probe_task, &hook, NULL));
    CHECK_OK(oxpool_config_set_break_on_start_failure(config, true));
    CHECK_OK(oxpool_config_set_error_handler(config, see_failure, &errors, NULL));
    oxpool_t *pool = create(config);
    CHECK_EQ(finish(submit_probe(pool, &task)), OXPOOL_BROKEN);
    CHECK_EQ(oxpool_execute(pool, probe_task, &task, probe_done), OXPOOL_BROKEN);
    oxpool_destroy(pool);
    CHECK_ENDED(task, 0, OXPOOL_BROKEN);
    CHECK_CONTAINS(errors.message, "no database");
}

static counter_t joined_threads, released_threads;

static void *serve(void *thread) {
    CHECK_OK(oxpool_thread_run(thread));
    return NULL;
}

static bool join_thread(void *thread, int64_t timeout_ns) {
    CHECK(timeout_ns >= 0);
    CHECK_EQ(pthread_join(*(pthread_t *)thread, NULL), 0);
    bump(&joined_threads);
    return true;
}

static void release_thread(void *thread) {
    free(thread);
    bump(&released_threads);
}

static bool start_thread(void *willing, oxpool_thread_t *thread, oxpool_thread_handle_t *handle) {
    CHECK_CONTAINS(oxpool_thread_name(thread), "mine-");
    CHECK(oxpool_thread_is_worker(thread) && oxpool_thread_stack_size(thread) == 1 << 20);
    if (!*(bool *)willing) return false;
    *handle = (oxpool_thread_handle_t){malloc(sizeof(pthread_t)), join_thread, release_thread};
    CHECK_EQ(pthread_create(handle->context, NULL, serve, thread), 0);
    return true;
}

TEST(a_factory_makes_the_threads_or_refuses_them) {
    bool willing = false;
    probe_t probe = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_thread_name(config, "mine"));
    CHECK_OK(oxpool_config_set_stack_size(config, 1 << 20));
    CHECK_OK(oxpool_config_set_thread_factory(config, start_thread, &willing, NULL));
    oxpool_t *pool = create(config);
    CHECK_EQ(oxpool_execute(pool, probe_task, &probe, probe_done), OXPOOL_NO_THREAD);
    willing = true;
    CHECK_OK(finish(submit_probe(pool, &probe)));
    oxpool_destroy(pool);
    CHECK_ENDED(probe, 1, OXPOOL_OK);
    CHECK(count_of(&joined_threads) == 1 && count_of(&released_threads) == 1);
}

static bool keep_thread(void *kept, oxpool_thread_t *thread, oxpool_thread_handle_t *handle) {
    (void)handle;
    *(oxpool_thread_t **)kept = thread;
    return true;
}

TEST(a_task_fails_when_its_promised_thread_never_comes) {
    oxpool_thread_t *kept = NULL;
    probe_t probe = {0};
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_thread_factory(config, keep_thread, &kept, NULL));
    oxpool_t *pool = create(config);
    oxpool_future_t *future = submit_probe(pool, &probe);
    oxpool_thread_free(kept);
    CHECK_EQ(finish(future), OXPOOL_NO_THREAD);
    CHECK_ENDED(probe, 0, OXPOOL_NO_THREAD);
    oxpool_destroy(pool);
}

TEST(by_default_a_failure_is_one_quoted_line_on_stderr) {
    int ends[2], original = dup(STDERR_FILENO);
    char written[100] = "";
    oxpool_t *pool = create(oxpool_config_fixed(1));
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    run_on(pool, probe_task, &(probe_t){.failure = "bad\nforged"});
    CHECK(dup2(original, STDERR_FILENO) >= 0 && close(ends[1]) == 0);
    CHECK(read(ends[0], written, sizeof written - 1) >= 0);
    CHECK(strcmp(written, "oxpool: unhandled failure: \"bad\\nforged\"\n") == 0);
    oxpool_destroy(pool);
}
