#include "harness.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TESTS = 256, WATCHDOG_SECONDS = 120 };

static struct {
    const char *name;
    void (*body)(void);
} tests[MOST_TESTS];
static int test_count;

void register_test(const char *name, void (*body)(void)) {
    CHECK(test_count < MOST_TESTS);
    tests[test_count].name = name;
    tests[test_count++].body = body;
}

void fail_test(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

void check_equal(const char *file, int line, const char *code, long long got, long long wanted) {
    if (got != wanted) fail_test(file, line, "%s is %lld, not %lld", code, got, wanted);
}

void check_contains(const char *file, int line, const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_test(file, line, "\"%s\" lacks \"%s\"", text ? text : "(null)", part);
}

void pause_briefly(void) { usleep(100); }

int count_of(const counter_t *counter) {
    return __atomic_load_n(&counter->value, __ATOMIC_ACQUIRE);
}

void bump(void *counter) {
    __atomic_add_fetch(&((counter_t *)counter)->value, 1, __ATOMIC_ACQ_REL);
}

void pass_gate(void *gate) { AWAIT(count_of(gate) > 0); }

void probe_task(void *arg) {
    probe_t *probe = arg;
    bump(&probe->runs);
    if (probe->gate) pass_gate(probe->gate);
    if (probe->failure) oxpool_fail_current(probe->failure);
}

void *probe_call(void *probe) {
    probe_task(probe);
    return probe;
}

void probe_done(void *arg, oxpool_status_t outcome) {
    probe_t *probe = arg;
    probe->outcome = outcome;
    bump(&probe->dones);
}

oxpool_t *create(oxpool_config_t *config) {
    oxpool_t *pool;
    CHECK_OK(oxpool_create(config, &pool));
    oxpool_config_free(config);
    return pool;
}

oxpool_stats_t stats_of(const oxpool_t *pool) {
    oxpool_stats_t stats;
    CHECK_OK(oxpool_stats(pool, sizeof stats, &stats));
    return stats;
}

oxpool_future_t *submit_probe(oxpool_t *pool, probe_t *probe) {
    oxpool_future_t *future;
    CHECK_OK(oxpool_submit(pool, probe_call, probe, probe_done, &future));
    return future;
}

oxpool_status_t finish(oxpool_future_t *future) {
    oxpool_status_t status = oxpool_future_wait(future, OXPOOL_FOREVER, NULL);
    oxpool_future_free(future);
    return status;
}

void run_on(oxpool_t *pool, oxpool_task_fn task, void *arg) {
    CHECK_OK(oxpool_execute(pool, task, arg, NULL));
    CHECK_OK(oxpool_wait_idle(pool, OXPOOL_FOREVER));
}

typedef struct {
    counter_t *gate, arrived;
} occupant_t;

static void occupy(void *arg) {
    occupant_t *occupant = arg;
    counter_t *gate = occupant->gate;
    bump(&occupant->arrived);
    pass_gate(gate);
}

void occupy_worker(oxpool_t *pool, counter_t *gate) {
    occupant_t occupant = {.gate = gate};
    CHECK_OK(oxpool_execute(pool, occupy, &occupant, NULL));
    pass_gate(&occupant.arrived);
}

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return OXPOOL_SECONDS(now.tv_sec) + now.tv_nsec;
}

static bool passes(const char *name, void (*body)(void)) {
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(WATCHDOG_SECONDS);
        body();
        exit(0);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status)) {
        int number = WTERMSIG(status);
        printf("FAILED %s: %s\n", name, number == SIGALRM ? "it hung" : strsignal(number));
    } else {
        printf("%s %s\n", status == 0 ? "ok" : "FAILED", name);
    }
    return status == 0;
}

/* An argument picks the tests whose names contain it. */
int main(int argc, char **argv) {
    int passed = 0, failed = 0;
    for (int i = 0; i < test_count; i++) {
        if (argc > 1 && !strstr(tests[i].name, argv[1])) continue;
        if (passes(tests[i].name, tests[i].body)) passed++;
        else failed++;
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0 || passed == 0;
}
