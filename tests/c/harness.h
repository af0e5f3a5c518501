/* A small test runner for C and C++. Each test runs in a process of its own, under a watchdog. */
#ifndef HARNESS_H
#define HARNESS_H

#include <oxpool.h>

#ifdef __cplusplus
extern "C" {
#endif

void register_test(const char *name, void (*body)(void));
void fail_test(const char *file, int line, const char *format, ...)
    __attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *code, long long got, long long wanted);
void check_contains(const char *file, int line, const char *text, const char *part);

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) { register_test(#name, name); } \
    static void name(void)

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail_test(__FILE__, __LINE__, "%s", #__VA_ARGS__))
#define CHECK_EQ(got, wanted)                                                                      \
    check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
#define CHECK_OK(call) CHECK_EQ(call, OXPOOL_OK)
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)
#define CHECK_INVALID(call, cause)                                                                 \
    (CHECK_EQ(call, OXPOOL_INVALID_ARGUMENT), CHECK_CONTAINS(oxpool_last_error(), cause))

/* Polls until the condition holds. The watchdog ends a wait that never does. */
#define AWAIT(...)                                                                                 \
    while (!(__VA_ARGS__)) pause_briefly()
void pause_briefly(void);

/* A counter that threads share. A gate is one that opens at its first bump. */
typedef struct {
    int value;
} counter_t;
int count_of(const counter_t *counter);
void bump(void *counter);
void pass_gate(void *gate);

/* Records what happens to one task. Its body waits for `gate`, and fails with `failure`, if set. */
typedef struct {
    counter_t *gate;
    const char *failure;
    counter_t runs, dones;
    oxpool_status_t outcome;
} probe_t;
void probe_task(void *probe);
void *probe_call(void *probe); /* Returns the probe. */
void probe_done(void *probe, oxpool_status_t outcome);
#define CHECK_ENDED(probe, run_count, status)                                                      \
    (CHECK_EQ(count_of(&(probe).dones), 1), CHECK_EQ((probe).outcome, status),                     \
     CHECK_EQ(count_of(&(probe).runs), run_count))

/* Makes a pool, and frees the config. */
oxpool_t *create(oxpool_config_t *config);
oxpool_stats_t stats_of(const oxpool_t *pool);
oxpool_future_t *submit_probe(oxpool_t *pool, probe_t *probe);
/* Waits for a future, and frees it. */
oxpool_status_t finish(oxpool_future_t *future);
/* Runs a task on a pool, and waits for it. */
void run_on(oxpool_t *pool, oxpool_task_fn task, void *arg);
/* Returns once a worker is held at the gate. */
void occupy_worker(oxpool_t *pool, counter_t *gate);
int64_t now_ns(void);

#define AN_HOUR OXPOOL_SECONDS(3600)

#ifdef __cplusplus
}
#endif
#endif
