#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

static oxpool_t *pool;

typedef struct {
    int n;
    long value;
} fib_t;

static void fib(void *arg) {
    fib_t *self = arg, a = {self->n - 1, 0}, b = {self->n - 2, 0};
    self->value = self->n;
    if (self->n < 2) return;
    CHECK_OK(oxpool_join(pool, fib, &a, fib, &b));
    self->value = a.value + b.value;
}

static void descend(void *levels) {
    counter_t other_side = {0};
    if (--*(int *)levels == 0) return;
    CHECK_OK(oxpool_join(pool, descend, levels, bump, &other_side));
    CHECK_EQ(count_of(&other_side), 1);
}

TEST(joins_nest_widely_and_deeply) {
    pool = create(oxpool_config_fork_join(4));
    fib_t root = {22, 0};
    fib(&root);
    CHECK_EQ(root.value, 17711);
    int levels = 2000;
    descend(&levels);
    CHECK_EQ(levels, 0);
    oxpool_destroy(pool);
}

static void meet(void *arrivals) {
    bump(arrivals);
    AWAIT(count_of(arrivals) >= 2);
}

TEST(two_sides_that_wait_for_each_other_finish) {
    pool = create(oxpool_config_fork_join(2));
    counter_t arrivals = {0};
    CHECK_OK(oxpool_join(pool, meet, &arrivals, meet, &arrivals));
    CHECK_EQ(stats_of(pool).steals, 1);
    oxpool_destroy(pool);
}

TEST(a_failure_reaches_the_joiner_and_a_refused_join_runs_nothing) {
    pool = create(oxpool_config_fork_join(2));
    probe_t good = {0}, bad = {.failure = "bad side"};
    CHECK_EQ(oxpool_join(pool, probe_task, &bad, probe_task, &good), OXPOOL_FAILED);
    CHECK_EQ(oxpool_join(pool, probe_task, &good, probe_task, &bad), OXPOOL_FAILED);
    oxpool_failure_t failure;
    CHECK(oxpool_last_failure(&failure));
    CHECK_CONTAINS(failure.message, "bad side");
    CHECK_OK(oxpool_shutdown(pool));
    CHECK_EQ(oxpool_join(pool, probe_task, &good, probe_task, &bad), OXPOOL_SHUT_DOWN);
    CHECK(count_of(&good.runs) == 2 && count_of(&bad.runs) == 2);
    oxpool_destroy(pool);
}

static void *identity(void *value) { return value; }

static void fork_many(void *unused) {
    enum { FORKS = 100000 };
    oxpool_future_t **futures = malloc(FORKS * sizeof *futures);
    for (int i = 0; i < FORKS; i++)
        CHECK_OK(oxpool_fork(pool, identity, futures + i, NULL, futures + i));
    for (int i = 0; i < FORKS; i++) {
        void *result = unused;
        CHECK_OK(oxpool_future_wait(futures[i], OXPOOL_FOREVER, &result));
        CHECK(result == futures + i);
        oxpool_future_free(futures[i]);
    }
    free(futures);
}

TEST(forks_bypass_the_queue) {
    for (size_t workers = 1; workers <= 2; workers++) {
        pool = create(oxpool_config_new(workers, workers, 0));
        run_on(pool, fork_many, NULL);
        oxpool_destroy(pool);
    }
}

static void visit(void *visits, size_t begin, size_t end) {
    CHECK(begin < end);
    while (begin < end) ((char *)visits)[begin++]++;
}

TEST(parallel_for_covers_its_range_exactly) {
    enum { LENGTH = 100000 };
    static char visits[LENGTH];
    pool = create(oxpool_config_fork_join(3));
    CHECK_OK(oxpool_parallel_for(pool, 7, LENGTH - 1, visit, visits));
    CHECK_OK(oxpool_parallel_for(pool, 3, 3, visit, visits));
    CHECK_INVALID(oxpool_parallel_for(pool, 3, 2, visit, visits), "end");
    for (int i = 0; i < LENGTH; i++) CHECK_EQ(visits[i], i >= 7 && i < LENGTH - 1);
    oxpool_destroy(pool);
}

static const char ALPHABET[] = "abcdefghijklmnopqrstuvwxyz";
static counter_t discarded_values;

static void *letters(void *failure, size_t begin, size_t end) {
    if (failure && begin == 0) oxpool_fail_current(failure);
    return strndup(ALPHABET + begin, end - begin);
}

static void *concatenate(void *unused, void *left, void *right) {
    char *both;
    (void)unused;
    CHECK(asprintf(&both, "%s%s", (char *)left, (char *)right) > 0);
    free(left);
    free(right);
    return both;
}

static void discard(void *value) {
    free(value);
    bump(&discarded_values);
}

TEST(map_reduce_keeps_index_order_and_releases_a_failed_value) {
    pool = create(oxpool_config_fork_join(3));
    void *result;
    CHECK_OK(oxpool_map_reduce(pool, 0, 26, letters, concatenate, discard, NULL, &result));
    CHECK(strcmp(result, ALPHABET) == 0);
    free(result);
    CHECK_OK(oxpool_map_reduce(pool, 4, 4, letters, concatenate, discard, NULL, &result));
    CHECK_EQ(oxpool_map_reduce(pool, 0, 26, letters, concatenate, discard, "no a", &result),
             OXPOOL_FAILED);
    CHECK(result == NULL && count_of(&discarded_values) == 1);
    oxpool_destroy(pool);
}

static void meet_while_blocked(void *arrivals) { CHECK_OK(oxpool_blocking(meet, arrivals)); }

TEST(a_blocking_region_lets_a_spare_stand_in) {
    pool = create(oxpool_config_fork_join(1));
    counter_t arrivals = {0};
    CHECK_OK(oxpool_execute(pool, meet_while_blocked, &arrivals, NULL));
    run_on(pool, meet, &arrivals);
    CHECK_EQ(stats_of(pool).largest_workers, 2);
    oxpool_destroy(pool);
}
