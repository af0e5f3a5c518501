/* Every accepted task ends exactly once, and its future says how. */
#include <pthread.h>
#include <stdlib.h>

#include "harness.h"

/* One worker, held at the gate, and room for one task. */
static oxpool_t *busy_pool(uint32_t policy, counter_t *gate) {
    oxpool_config_t *config = oxpool_config_new(1, 1, 1);
    CHECK_OK(oxpool_config_set_block_timeout(config, OXPOOL_MS(1)));
    CHECK_OK(oxpool_config_set_rejection(config, policy));
    oxpool_t *pool = create(config);
    occupy_worker(pool, gate);
    return pool;
}

TEST(each_policy_ends_the_task_that_it_names) {
    for (uint32_t policy = OXPOOL_POLICY_ABORT; policy <= OXPOOL_POLICY_BLOCK; policy++) {
        counter_t gate = {0};
        probe_t queued = {0}, extra = {0};
        oxpool_t *pool = busy_pool(policy, &gate);
        oxpool_future_t *first = submit_probe(pool, &queued), *second = first;
        oxpool_status_t status = oxpool_submit(pool, probe_call, &extra, probe_done, &second);
        bool refuses = policy == OXPOOL_POLICY_ABORT || policy == OXPOOL_POLICY_BLOCK;
        CHECK_EQ(status, refuses ? OXPOOL_REJECTED : OXPOOL_OK);
        CHECK_EQ(second == first, refuses);
        if (policy == OXPOOL_POLICY_CALLER_RUNS) CHECK_ENDED(extra, 1, OXPOOL_OK);
        if (policy == OXPOOL_POLICY_DISCARD) CHECK_ENDED(extra, 0, OXPOOL_DISCARDED);
        if (policy == OXPOOL_POLICY_DISCARD_OLDEST) CHECK_ENDED(queued, 0, OXPOOL_DISCARDED);
        bump(&gate);
        oxpool_destroy(pool);
        CHECK_EQ(finish(first), queued.outcome);
        if (!refuses) CHECK_EQ(finish(second), extra.outcome);
        CHECK_EQ(count_of(&queued.dones), 1);
        CHECK_EQ(count_of(&extra.dones), !refuses);
    }
}

TEST(a_future_gives_its_result_again_and_outlives_its_pool) {
    counter_t gate = {0};
    probe_t probe = {.gate = &gate};
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_future_t *future = submit_probe(pool, &probe);
    void *result = NULL;
    pass_gate(&probe.runs);
    CHECK(oxpool_future_is_running(future) && !oxpool_future_is_settled(future));
    CHECK_EQ(oxpool_future_wait(future, 0, &result), OXPOOL_TIMED_OUT);
    CHECK_EQ(oxpool_future_wait(future, OXPOOL_MS(1), &result), OXPOOL_TIMED_OUT);
    CHECK(result == NULL);
    bump(&gate);
    CHECK_OK(oxpool_future_wait(future, OXPOOL_FOREVER, NULL));
    CHECK_ENDED(probe, 1, OXPOOL_OK);
    oxpool_destroy(pool);
    CHECK_OK(oxpool_future_wait(future, 0, &result));
    CHECK(result == &probe && !oxpool_future_cancel(future) &&
          !oxpool_future_failure_message(future));
    oxpool_future_free(future);
}

TEST(a_failed_future_has_its_message) {
    probe_t probe = {.failure = "disk \xff full"};
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_future_t *future = submit_probe(pool, &probe);
    CHECK_EQ(oxpool_future_wait(future, OXPOOL_FOREVER, NULL), OXPOOL_FAILED);
    CHECK_ENDED(probe, 1, OXPOOL_FAILED);
    CHECK_CONTAINS(oxpool_last_error(), probe.failure);
    oxpool_clear_last_error();
    oxpool_destroy(pool);
    CHECK_CONTAINS(oxpool_future_failure_message(future), probe.failure);
    oxpool_future_free(future);
}

TEST(cancelling_a_queued_task_ends_it_and_frees_its_slot) {
    counter_t gate = {0};
    probe_t first = {0}, second = {0};
    oxpool_t *pool = busy_pool(OXPOOL_POLICY_ABORT, &gate);
    oxpool_future_t *future = submit_probe(pool, &first);
    CHECK(oxpool_future_cancel(future));
    CHECK_ENDED(first, 0, OXPOOL_CANCELLED);
    CHECK_EQ(finish(future), OXPOOL_CANCELLED);

    size_t cancelled;
    CHECK_OK(oxpool_execute(pool, probe_task, &second, probe_done));
    CHECK_OK(oxpool_cancel_queued(pool, &cancelled));
    CHECK_EQ(cancelled, 1);
    CHECK_ENDED(second, 0, OXPOOL_CANCELLED);
    CHECK_EQ(stats_of(pool).state, OXPOOL_STATE_RUNNING);
    bump(&gate);
    oxpool_destroy(pool);
}

static void *sleep_until_stopped(void *started) {
    CHECK(!oxpool_stop_requested());
    bump(started);
    CHECK_EQ(oxpool_sleep(OXPOOL_FOREVER), OXPOOL_CANCELLED);
    CHECK(oxpool_stop_requested());
    return NULL;
}

static void note_arg(void *seen, const oxpool_task_info_t *task) { *(void **)seen = task->arg; }

TEST(cancel_and_shutdown_now_ask_a_running_task_to_stop) {
    oxpool_t *pool = create(oxpool_config_fixed(1));
    counter_t started = {0};
    oxpool_future_t *future;
    CHECK_OK(oxpool_submit(pool, sleep_until_stopped, &started, NULL, &future));
    pass_gate(&started);
    CHECK(!oxpool_future_cancel(future));
    CHECK_OK(finish(future));

    probe_t queued = {0};
    void *seen = NULL;
    size_t cancelled;
    CHECK_OK(oxpool_submit(pool, sleep_until_stopped, &started, NULL, &future));
    AWAIT(count_of(&started) == 2);
    CHECK_OK(oxpool_execute(pool, probe_task, &queued, probe_done));
    CHECK_OK(oxpool_shutdown_now_with(pool, note_arg, &seen, &cancelled));
    CHECK(cancelled == 1 && seen == &queued);
    CHECK_OK(finish(future));
    CHECK_EQ(oxpool_execute(pool, probe_task, &queued, probe_done), OXPOOL_SHUT_DOWN);
    CHECK_OK(oxpool_await_termination(pool, OXPOOL_FOREVER));
    CHECK_ENDED(queued, 0, OXPOOL_CANCELLED);
    oxpool_destroy(pool);
}

static void *wait_for_own_future(void *future) {
    CHECK_EQ(oxpool_future_wait(*(oxpool_future_t **)future, OXPOOL_FOREVER, NULL),
             OXPOOL_WOULD_DEADLOCK);
    return NULL;
}

TEST(a_future_is_written_before_its_task_starts) {
    oxpool_t *pool = create(oxpool_config_fixed(2));
    for (int i = 0; i < 500; i++) {
        oxpool_future_t *future = NULL;
        CHECK_OK(oxpool_submit(pool, wait_for_own_future, &future, NULL, &future));
        CHECK_OK(finish(future));
    }
    oxpool_destroy(pool);
}

static void free_settled(void *future) {
    CHECK(oxpool_future_is_settled(future));
    oxpool_future_free(future);
}

TEST(a_callback_runs_once_the_future_has_settled_and_may_free_it) {
    counter_t gate = {0}, calls = {0};
    probe_t probe = {.gate = &gate};
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_future_t *future = submit_probe(pool, &probe);
    CHECK_OK(oxpool_future_on_settled(future, bump, &calls));
    CHECK_OK(oxpool_future_on_settled(future, free_settled, future));
    CHECK_EQ(count_of(&calls), 0);
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&calls), 1);
}

enum { SUBMITTERS = 3, TASKS_EACH = 2000 };

typedef struct {
    oxpool_t *pool;
    pthread_t thread;
    probe_t probes[TASKS_EACH];
    bool accepted[TASKS_EACH];
} submitter_t;

static void *submit_and_cancel(void *arg) {
    submitter_t *self = arg;
    for (int i = 0; i < TASKS_EACH; i++) {
        oxpool_future_t *future = NULL;
        probe_t *probe = &self->probes[i];
        oxpool_status_t status =
            i % 2 ? oxpool_execute(self->pool, probe_task, probe, probe_done)
                  : oxpool_submit(self->pool, probe_call, probe, probe_done, &future);
        self->accepted[i] = status == OXPOOL_OK;
        if (i % 4 == 0) oxpool_future_cancel(future);
        oxpool_future_free(future);
    }
    return NULL;
}

TEST(done_is_called_exactly_once_while_submit_cancel_and_shutdown_race) {
    for (uint32_t policy = OXPOOL_POLICY_ABORT; policy <= OXPOOL_POLICY_BLOCK; policy++) {
        oxpool_config_t *config = oxpool_config_new(1, 3, 4);
        CHECK_OK(oxpool_config_set_rejection(config, policy));
        oxpool_t *pool = create(config);
        submitter_t *submitters = calloc(SUBMITTERS, sizeof *submitters);
        for (submitter_t *s = submitters; s < submitters + SUBMITTERS; s++) {
            s->pool = pool;
            CHECK_EQ(pthread_create(&s->thread, NULL, submit_and_cancel, s), 0);
        }
        AWAIT(stats_of(pool).accepted + stats_of(pool).rejected >= TASKS_EACH);
        CHECK_OK(oxpool_shutdown_now(pool, NULL));
        CHECK_OK(oxpool_await_termination(pool, OXPOOL_FOREVER));

        uint64_t accepted = 0;
        for (submitter_t *s = submitters; s < submitters + SUBMITTERS; s++) {
            pthread_join(s->thread, NULL);
            for (int i = 0; i < TASKS_EACH; i++) {
                probe_t *probe = &s->probes[i];
                CHECK_EQ(count_of(&probe->dones), s->accepted[i]);
                CHECK_EQ(count_of(&probe->runs), s->accepted[i] && probe->outcome == OXPOOL_OK);
                accepted += s->accepted[i];
            }
        }
        oxpool_stats_t stats = stats_of(pool);
        CHECK_EQ(stats.accepted, accepted);
        CHECK_EQ(stats.completed + stats.cancelled + stats.discarded, accepted);
        oxpool_destroy(pool);
        free(submitters);
    }
}
