/* What the pool allocates, and what it does when the system has no more. */
#include <glob.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../harness.h"

static size_t bytes_in_statm(const char *field_format) {
    size_t pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, field_format, &pages) == 1);
    fclose(statm);
    return pages * (size_t)getpagesize();
}

/* Without the pages of files, since the library's code comes in as it is first used. */
static size_t resident_bytes(void) {
    malloc_trim(0);
    size_t of_files = bytes_in_statm("%*u %*u %zu");
    return bytes_in_statm("%*u %zu") - of_files;
}

static void *never_runs(void *unused) {
    fail_test(__FILE__, __LINE__, "a far timer ran");
    return unused;
}

static long context_switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

TEST(a_million_timers_are_small_and_quiet_and_give_their_memory_back) {
    enum { TIMERS = 1000000 };
    static oxpool_future_t *futures[TIMERS];
    oxpool_t *pool = create(oxpool_config_scheduled(1));
    memset(futures, 1, sizeof futures);
    size_t before = resident_bytes();
    for (int64_t i = 0; i < TIMERS; i++)
        CHECK_OK(oxpool_schedule(pool, AN_HOUR + i * 7919 % TIMERS * 1000, never_runs, NULL, NULL,
                                 futures + i));
    size_t pending = resident_bytes() - before;
    printf("  %zu bytes for each pending timer\n", pending / TIMERS);
    CHECK(pending <= 150 * TIMERS);
    CHECK_EQ(stats_of(pool).timers, TIMERS);

    /* This sleep is the thing observed: the process comes to a state in which nothing else wakes.
     */
    for (bool is_quiet = false; !is_quiet;) {
        long switches = context_switches();
        usleep(200000);
        is_quiet = context_switches() - switches <= 1;
    }

    /* A few futures that are kept must not hold on to the memory around them. */
    enum { KEPT_APART = 10000 };
    size_t mapped = bytes_in_statm("%zu");
    for (int i = 0; i < TIMERS; i++) {
        CHECK(oxpool_future_cancel(futures[i]));
        if (i % KEPT_APART) oxpool_future_free(futures[i]);
    }
    CHECK(resident_bytes() < before + pending / 25);
    for (int i = 0; i < TIMERS; i += KEPT_APART) CHECK_EQ(finish(futures[i]), OXPOOL_CANCELLED);
    CHECK(bytes_in_statm("%zu") < mapped - pending / 2);
    oxpool_destroy(pool);
}

TEST(a_forked_child_gives_the_memory_of_its_futures_back) {
    /* From the first pool on, the library notices forks. */
    oxpool_destroy(create(oxpool_config_fixed(1)));
    if (fork() == 0) {
        oxpool_t *pool = create(oxpool_config_scheduled(1));
        size_t before = resident_bytes();
        for (int i = 0; i < 100000; i++) {
            oxpool_future_t *future;
            CHECK_OK(oxpool_schedule(pool, AN_HOUR, never_runs, NULL, NULL, &future));
            CHECK(oxpool_future_cancel(future));
            oxpool_future_free(future);
        }
        _exit(resident_bytes() > before + (4 << 20));
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

/* Allows the address space that is in use now, and `spare` bytes more. */
static void limit_address_space(rlim_t spare) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    if (spare != RLIM_INFINITY) limit.rlim_cur = bytes_in_statm("%zu") + spare;
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static counter_t ended;

static void count_end(void *probe, oxpool_status_t outcome) {
    (void)probe;
    CHECK(outcome == OXPOOL_OK || outcome == OXPOOL_CANCELLED);
    bump(&ended);
}

static oxpool_status_t by_execute(oxpool_t *pool, probe_t *probe) {
    return oxpool_execute(pool, probe_task, probe, count_end);
}

static oxpool_status_t by_submit(oxpool_t *pool, probe_t *probe) {
    oxpool_future_t *future = NULL;
    oxpool_status_t status = oxpool_submit(pool, probe_call, probe, count_end, &future);
    oxpool_future_free(future);
    return status;
}

static oxpool_status_t by_schedule(oxpool_t *pool, probe_t *probe) {
    return oxpool_schedule(pool, AN_HOUR, probe_call, probe, count_end, NULL);
}

static oxpool_status_t by_near_timer(oxpool_t *pool, probe_t *probe) {
    static int64_t due;
    if (!due) due = now_ns() + OXPOOL_SECONDS(1) / 5;
    return oxpool_schedule(pool, due - now_ns(), probe_call, probe, count_end, NULL);
}

static int threads_awake(void) {
    glob_t threads;
    int awake = 0;
    CHECK_EQ(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char state;
        FILE *stat = fopen(threads.gl_pathv[i], "r");
        CHECK(stat && fscanf(stat, "%*d %*s %c", &state) == 1);
        fclose(stat);
        awake += state != 'S';
    }
    globfree(&threads);
    return awake;
}

/* Rust's standard library allocates on a new thread before the pool can check that it may. */
static void await_started_threads(void) { AWAIT(threads_awake() == 1); }

/* Takes whatever malloc has left, and returns it as a list. */
static void **hoard(void) {
    void **list = NULL;
    for (size_t size = 1 << 20; size >= sizeof *list; size -= size > 2048 ? size / 2 : 8)
        for (void **piece; (piece = malloc(size)); list = piece) *piece = list;
    return list;
}

enum { VIEWS = 12 };
enum { PLAIN, KEYS = 1, PRIORITIES = 2 };

static void make_views(oxpool_t *pool, int kinds, oxpool_t **views) {
    for (int i = 0; i < VIEWS; i++) {
        oxpool_task_options_t *options = oxpool_task_options_new();
        if (kinds & KEYS) CHECK_OK(oxpool_task_options_set_key(options, i % 2));
        if (kinds & PRIORITIES) CHECK_OK(oxpool_task_options_set_priority(options, i - 3));
        CHECK_OK(oxpool_with_options(pool, options, views + i));
        oxpool_task_options_free(options);
    }
}

/* Fills memory with tasks behind a busy worker, and then has them all run or be cancelled. */
static void run_out_of_memory(oxpool_status_t (*offer)(oxpool_t *, probe_t *), int kinds,
                              bool cancels) {
    counter_t gate = {0};
    probe_t probe = {0};
    oxpool_t *pool = create(oxpool_config_fixed(1)), *views[VIEWS], *other;
    oxpool_config_t *config = oxpool_config_fixed(1);
    make_views(pool, kinds, views);
    occupy_worker(pool, &gate);
    CHECK_OK(offer(pool, &probe));

    int accepted = 1;
    await_started_threads();
    limit_address_space(8 << 20);
    while (offer(views[accepted % VIEWS], &probe) == OXPOOL_OK) accepted++;
    void **hoarded = hoard();
    oxpool_status_t status;
    while ((status = offer(views[accepted % VIEWS], &probe)) == OXPOOL_OK) accepted++;
    CHECK_EQ(status, OXPOOL_NO_MEMORY);
    CHECK_EQ(oxpool_create(config, &other), OXPOOL_NO_MEMORY);
    if (cancels) CHECK_OK(oxpool_shutdown_now(pool, NULL));
    bump(&gate);
    AWAIT(count_of(&ended) == accepted);
    CHECK_OK(oxpool_wait_idle(pool, OXPOOL_FOREVER));

    if (!cancels) CHECK_OK(finish(submit_probe(pool, &probe)));
    for (int i = 0; i < VIEWS; i++) oxpool_destroy(views[i]);
    oxpool_destroy(pool);
    limit_address_space(RLIM_INFINITY);
    for (void **next; hoarded; hoarded = next) next = *hoarded, free(hoarded);
    oxpool_config_free(config);
}

#define TEST_NO_MEMORY(name, offer, kinds, cancels)                                                \
    TEST(with_no_memory_##name) {                                                                  \
        /* One arena, since the others reserve their address space in advance. */                  \
        mallopt(M_ARENA_MAX, 1);                                                                   \
        run_out_of_memory(offer, kinds, cancels);                                                  \
    }

TEST_NO_MEMORY(tasks_run, by_execute, PLAIN, false)
TEST_NO_MEMORY(tasks_are_cancelled, by_execute, PLAIN, true)
TEST_NO_MEMORY(futures_settle, by_submit, PLAIN, false)
TEST_NO_MEMORY(keys_are_passed_on, by_execute, KEYS, false)
TEST_NO_MEMORY(keys_are_passed_between_levels, by_submit, KEYS | PRIORITIES, false)
TEST_NO_MEMORY(keyed_tasks_are_cancelled, by_submit, KEYS, true)
TEST_NO_MEMORY(levels_are_cancelled, by_execute, PRIORITIES, true)
TEST_NO_MEMORY(timers_fire, by_near_timer, PLAIN, false)
TEST_NO_MEMORY(timers_with_options_fire, by_near_timer, KEYS | PRIORITIES, false)
TEST_NO_MEMORY(timers_are_cancelled, by_schedule, PLAIN, true)

/* Leaves nothing but the reserve, for as long as the test's process lasts. */
static void use_up_memory(void) {
    await_started_threads();
    limit_address_space(1 << 20);
    hoard();
}

static uint32_t choose_abort(void *context, const oxpool_task_info_t *task,
                             const oxpool_stats_t *stats) {
    (void)context, (void)task, (void)stats;
    return OXPOOL_POLICY_ABORT;
}

TEST(with_no_memory_whatever_would_need_some_is_refused) {
    mallopt(M_ARENA_MAX, 1);
    counter_t gate = {0}, calls = {0};
    probe_t held = {.gate = &gate}, batched = {0};
    oxpool_t *pool = create(oxpool_config_fixed(1)), *view;
    oxpool_config_t *config = oxpool_config_fixed(1);
    oxpool_task_options_t *options = oxpool_task_options_new();
    oxpool_future_t *future = submit_probe(pool, &held);
    oxpool_completion_queue_t *queue, *other_queue;
    CHECK_OK(oxpool_completion_queue_new(NULL, &queue));
    pass_gate(&held.runs);
    use_up_memory();

    CHECK(!oxpool_config_fixed(1) && !oxpool_config_copy(config));
    CHECK(!oxpool_task_options_new() && !oxpool_task_options_copy(options));
    const oxpool_call_t call = {probe_call, &batched, probe_done};
    const oxpool_t *pools[] = {pool};
    oxpool_result_t result;
    char *text;
    int fd;
    const oxpool_status_t statuses[] = {
        oxpool_config_set_name(config, "a name"),
        oxpool_config_set_on_worker_start(config, bump, &calls, bump),
        oxpool_config_set_on_terminated(config, bump, &calls, bump),
        oxpool_config_set_rejection_handler(config, choose_abort, &calls, bump),
        oxpool_task_options_set_key_bytes(options, "a key", 5),
        oxpool_with_options(pool, options, &view),
        oxpool_group_new(pool, &view),
        oxpool_set_rejection_handler(pool, choose_abort, &calls, bump, 0),
        oxpool_notify_when_room(pool, bump, &calls, bump),
        oxpool_name(pool, &text),
        oxpool_prometheus_text(pools, 1, &text),
        oxpool_future_on_settled(future, bump, &calls),
        oxpool_completion_queue_new(NULL, &other_queue),
        oxpool_completion_queue_fd(queue, &fd),
        oxpool_completion_queue_push(queue, future, NULL),
        oxpool_run_all(pool, &call, 1, OXPOOL_FOREVER, &result),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        if (statuses[i] != OXPOOL_NO_MEMORY) fail_test(__FILE__, __LINE__, "call %zu", i);
    CHECK_EQ(count_of(&calls), 0);
    CHECK_ENDED(batched, 0, OXPOOL_CANCELLED);
    CHECK_INVALID(oxpool_wait_idle(pool, -1), "timeout");
    bump(&gate);
    CHECK_OK(finish(future));
    oxpool_destroy(pool);
}

/* Each of these has the pool accept something that needs memory only later, when there is none. */
static struct {
    oxpool_t *pool;
    counter_t gate, arrived, calls;
    probe_t probe;
} later;

static void start(oxpool_config_t *config) {
    mallopt(M_ARENA_MAX, 1);
    later.pool = create(config);
    occupy_worker(later.pool, &later.gate);
}

static void go_on_without_memory(int calls) {
    use_up_memory();
    bump(&later.gate);
    AWAIT(count_of(&later.calls) >= calls);
    oxpool_destroy(later.pool);
}

TEST(with_no_memory_a_worker_falls_asleep_for_the_first_time) {
    start(oxpool_config_fixed(1));
    CHECK_OK(oxpool_set_keep_alive(later.pool, OXPOOL_MS(1)));
    CHECK_OK(oxpool_set_core_timeout(later.pool, true));
    use_up_memory();
    bump(&later.gate);
    AWAIT(stats_of(later.pool).workers == 0);
}

TEST(with_no_memory_callbacks_and_completions_are_told) {
    oxpool_completion_queue_t *queue;
    start(oxpool_config_fixed(1));
    CHECK_OK(oxpool_completion_queue_new(NULL, &queue));
    oxpool_future_t *future = submit_probe(later.pool, &later.probe);
    for (int i = 0; i < 3; i++) CHECK_OK(oxpool_future_on_settled(future, bump, &later.calls));
    CHECK_OK(oxpool_completion_queue_push(queue, future, NULL));
    go_on_without_memory(3);
    CHECK_OK(oxpool_completion_queue_pop(queue, 0, &future, NULL));
}

static void meet(void *unused) {
    (void)unused;
    bump(&later.arrived);
    AWAIT(count_of(&later.arrived) == 2);
    bump(&later.calls);
}

static void join_two_that_meet(void *unused) {
    CHECK_OK(oxpool_join(later.pool, meet, unused, meet, unused));
}

TEST(with_no_memory_a_side_of_a_join_is_stolen) {
    start(oxpool_config_fixed(2));
    occupy_worker(later.pool, &later.gate);
    CHECK_OK(oxpool_execute(later.pool, join_two_that_meet, NULL, NULL));
    go_on_without_memory(2);
}

static void *wait_for_future(void *future) {
    CHECK_OK(finish(*(oxpool_future_t **)future));
    bump(&later.calls);
    return NULL;
}

TEST(with_no_memory_a_worker_runs_the_task_that_it_waits_for) {
    oxpool_future_t *waiter, *awaited;
    start(oxpool_config_fixed(1));
    CHECK_OK(oxpool_submit(later.pool, wait_for_future, &awaited, NULL, &waiter));
    awaited = submit_probe(later.pool, &later.probe);
    go_on_without_memory(1);
}

static void note_stuck(void *calls, const oxpool_stuck_task_t *stuck) {
    bump(stuck->task.arg == calls ? calls : &later.arrived);
}

TEST(with_no_memory_tasks_are_timed_and_watched) {
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_timing(config, true));
    CHECK_OK(oxpool_config_set_on_stuck(config, OXPOOL_MS(3), note_stuck, &later.calls, NULL));
    start(config);
    CHECK_OK(oxpool_execute(later.pool, pass_gate, &later.calls, NULL));
    /* An alarm during the hoarding would free the reserve, only to have it hoarded too. */
    pass_gate(&later.arrived);
    go_on_without_memory(1);
}

TEST(with_no_memory_a_periodic_timer_goes_on) {
    start(oxpool_config_fixed(1));
    CHECK_OK(oxpool_schedule_with_fixed_delay(later.pool, 0, OXPOOL_MS(1), bump, &later.calls, NULL,
                                              NULL));
    /* These fill the list to which it returns. */
    for (int i = 0; i < 64; i++) CHECK_OK(by_schedule(later.pool, &later.probe));
    use_up_memory();
    bump(&later.gate);
    AWAIT(count_of(&later.calls) >= 3);
}

static void survive_a_thread_limit(void (*impose)(bool)) {
    counter_t gate = {0};
    probe_t refused = {0}, queued = {0};
    oxpool_t *pool = create(oxpool_config_fixed(2));
    impose(true);
    CHECK_EQ(oxpool_execute(pool, probe_task, &refused, probe_done), OXPOOL_NO_THREAD);
    CHECK_EQ(stats_of(pool).queued, 0);
    impose(false);
    occupy_worker(pool, &gate);
    impose(true);
    CHECK_OK(oxpool_execute(pool, probe_task, &queued, probe_done));
    CHECK_EQ(stats_of(pool).workers, 1);
    impose(false);
    CHECK_OK(finish(submit_probe(pool, &(probe_t){0})));
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_ENDED(queued, 1, OXPOOL_OK);
    CHECK_EQ(count_of(&refused.dones), 0);
}

static void leave_no_room_for_a_stack(bool on) {
    limit_address_space(on ? 1 << 20 : RLIM_INFINITY);
}

static void allow_no_process(bool on) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NPROC, &limit), 0);
    limit.rlim_cur = on ? 0 : limit.rlim_max;
    CHECK_EQ(setrlimit(RLIMIT_NPROC, &limit), 0);
}

TEST(the_pool_recovers_from_an_address_space_limit) {
    survive_a_thread_limit(leave_no_room_for_a_stack);
}

TEST(the_pool_recovers_from_a_process_limit) {
    enum { NOBODY = 65534 };
    /* The limit does not apply to root. */
    if (getuid() == 0) CHECK_EQ(setuid(NOBODY), 0);
    survive_a_thread_limit(allow_no_process);
}

static void *hoard_and_fail(void *hoarded) {
    *(void ***)hoarded = hoard();
    oxpool_fail_current("malloc failed");
    return NULL;
}

TEST(with_no_memory_a_task_can_say_so) {
    static void **hoarded;
    mallopt(M_ARENA_MAX, 1);
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_future_t *future;
    CHECK_OK(finish(submit_probe(pool, &(probe_t){0})));
    limit_address_space(1 << 20);
    CHECK_OK(oxpool_submit(pool, hoard_and_fail, &hoarded, NULL, &future));
    AWAIT(oxpool_future_is_settled(future));
    CHECK_CONTAINS(oxpool_future_failure_message(future), "malloc failed");
    oxpool_future_free(future);
    oxpool_destroy(pool);
}

static void *destroy_own_pool(void *pool) {
    oxpool_destroy(pool);
    return NULL;
}

TEST(threads_that_nobody_joins_give_their_stacks_back) {
    enum { POOLS = 100, STACK = 8 << 20 };
    mallopt(M_ARENA_MAX, 1);
    size_t before = bytes_in_statm("%zu");
    for (int i = 0; i < POOLS; i++) {
        oxpool_t *pool = create(oxpool_config_fixed(1));
        counter_t gate = {0};
        occupy_worker(pool, &gate);
        oxpool_future_t *future;
        CHECK_OK(oxpool_submit(pool, destroy_own_pool, pool, NULL, &future));
        bump(&gate);
        CHECK_OK(finish(future));
    }
    AWAIT(bytes_in_statm("%zu") < before + POOLS / 2 * (size_t)STACK);
}
