/* Replays what the JDK's ThreadPoolExecutor did. The trace file describes its own format. */
#include <stdio.h>
#include <string.h>

#include "harness.h"

enum { MOST_TASKS = 256, LINE = 512 };

typedef struct {
    counter_t started, gate, ended;
    bool ran_on_caller;
    oxpool_status_t outcome;
} task_t;

static task_t tasks[MOST_TASKS];
static __thread bool is_caller;

static void hold_worker(void *arg) {
    task_t *task = arg;
    if (is_caller) {
        task->ran_on_caller = true;
        return;
    }
    bump(&task->started);
    pass_gate(&task->gate);
}

static void note_end(void *arg, oxpool_status_t outcome) {
    task_t *task = arg;
    task->outcome = outcome;
    bump(&task->ended);
}

static oxpool_t *begin_scenario(const char *line) {
    static const char *const policies[] = {
        [OXPOOL_POLICY_ABORT] = "abort",
        [OXPOOL_POLICY_CALLER_RUNS] = "caller_runs",
        [OXPOOL_POLICY_DISCARD] = "discard",
        [OXPOOL_POLICY_DISCARD_OLDEST] = "discard_oldest",
    };
    size_t core, max, capacity;
    char queue[32], name[32];
    CHECK_EQ(sscanf(line, "pool core=%zu max=%zu queue=%31s policy=%31s", &core, &max, queue, name),
             4);
    if (sscanf(queue, "%zu", &capacity) != 1) capacity = OXPOOL_UNBOUNDED;
    uint32_t policy = 0;
    while (strcmp(policies[policy], name) != 0)
        CHECK(++policy < sizeof policies / sizeof *policies);

    oxpool_config_t *config = oxpool_config_new(core, max, capacity);
    CHECK_OK(oxpool_config_set_rejection(config, policy));
    CHECK_OK(oxpool_config_set_keep_alive(config, AN_HOUR));
    memset(tasks, 0, sizeof tasks);
    return create(config);
}

static void end_scenario(oxpool_t *pool) {
    for (int i = 0; i < MOST_TASKS; i++) bump(&tasks[i].gate);
    oxpool_destroy(pool);
}

static const char *execute(oxpool_t *pool, task_t *task) {
    oxpool_status_t status = oxpool_execute(pool, hold_worker, task, note_end);
    if (status == OXPOOL_REJECTED) return "rejected";
    if (status == OXPOOL_SHUT_DOWN) return "shut_down";
    CHECK_OK(status);
    if (task->ran_on_caller) return "ran_on_caller";
    return count_of(&task->ended) && task->outcome == OXPOOL_DISCARDED ? "discarded" : "accepted";
}

static void take_step(oxpool_t *pool, const char *step, char *result) {
    size_t first, second;
    strcpy(result, "ok");
    if (sscanf(step, "execute %zu", &first) == 1) {
        CHECK(first < MOST_TASKS);
        strcpy(result, execute(pool, &tasks[first]));
    } else if (sscanf(step, "finish %zu", &first) == 1) {
        CHECK(first < MOST_TASKS);
        bump(&tasks[first].gate);
        pass_gate(&tasks[first].ended);
    } else if (sscanf(step, "resize %zu %zu", &first, &second) == 2) {
        CHECK_OK(oxpool_resize(pool, first, second));
    } else if (strcmp(step, "prestart") == 0) {
        CHECK_OK(oxpool_prestart(pool, &first));
        sprintf(result, "started:%zu", first);
    } else if (strcmp(step, "shutdown_now") == 0) {
        CHECK_OK(oxpool_shutdown_now(pool, &first));
        sprintf(result, "dropped:%zu", first);
    } else {
        CHECK(strcmp(step, "shutdown") == 0);
        CHECK_OK(oxpool_shutdown(pool));
    }
}

/* Appends the pool to the text. Returns whether every active task is held at its gate. */
static bool describe(const oxpool_t *pool, char *text) {
    static const char *const states[] = {"running", "shutdown", "stop", "tidying", "terminated"};
    size_t running = 0;
    text += strlen(text);
    text += sprintf(text, " running=");
    for (int i = 0; i < MOST_TASKS; i++) {
        if (count_of(&tasks[i].started) && !count_of(&tasks[i].ended))
            text += sprintf(text, running++ ? ",%d" : "%d", i);
    }
    oxpool_stats_t stats = stats_of(pool);
    sprintf(text, "%s queued=%zu workers=%zu state=%s", running ? "" : "-", stats.queued,
            stats.workers, states[stats.state]);
    return stats.active == running;
}

static void replay(oxpool_t *pool, char *line, int number) {
    char *arrow = strstr(line, " => "), result[32], seen[4 * LINE];
    CHECK(arrow);
    *arrow = '\0';
    const char *recorded = arrow + strlen(" => ");
    take_step(pool, line, result);
    for (int64_t give_up = now_ns() + OXPOOL_SECONDS(30);; pause_briefly()) {
        strcpy(seen, result);
        if (describe(pool, seen) && strcmp(seen, recorded) == 0) return;
        if (now_ns() > give_up) fail_test("tests/jdk.traces", number, "oxpool gave: %s", seen);
    }
}

TEST(the_jdk_traces_replay_with_no_difference) {
    FILE *file = fopen("tests/jdk.traces", "r");
    CHECK(file);
    is_caller = true;
    oxpool_t *pool = NULL;
    char line[LINE];
    for (int number = 1; fgets(line, sizeof line, file); number++) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "pool ", 5) == 0) {
            end_scenario(pool);
            pool = begin_scenario(line);
        } else if (line[0] != '\0' && line[0] != '#') {
            replay(pool, line, number);
        }
    }
    CHECK(pool);
    end_scenario(pool);
    fclose(file);
}
