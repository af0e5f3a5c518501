/* Merge sort by fork-join. Both halves live on their parent's stack, so nothing is allocated. */
#include <inttypes.h>
#include <string.h>

#include "expect.h"

enum { KEYS = 2000000, SEQUENTIAL_BELOW = 4096 };

typedef struct {
    oxpool_t *pool;
    uint32_t *keys, *scratch;
    size_t length;
} slice_t;

static void merge(const slice_t *slice, size_t middle) {
    uint32_t *keys = slice->keys, *left = memcpy(slice->scratch, keys, middle * sizeof *keys);
    for (size_t out = 0, l = 0, r = middle; l < middle; out++)
        keys[out] = r < slice->length && keys[r] < left[l] ? keys[r++] : left[l++];
}

static void sort(void *arg) {
    const slice_t *all = arg;
    if (all->length < 2) return;
    size_t middle = all->length / 2;
    slice_t left = {all->pool, all->keys, all->scratch, middle};
    slice_t right = {all->pool, all->keys + middle, all->scratch + middle, all->length - middle};
    if (all->length < SEQUENTIAL_BELOW) {
        sort(&left);
        sort(&right);
    } else {
        expect_ok(oxpool_join(all->pool, sort, &left, sort, &right));
    }
    merge(all, middle);
}

int main(void) {
    slice_t all = {.length = KEYS};
    all.keys = expect_memory(malloc(KEYS * sizeof *all.keys));
    all.scratch = expect_memory(malloc(KEYS * sizeof *all.scratch));
    /* A permutation of 0 to KEYS - 1, since the factor is a prime that does not divide KEYS. */
    for (uint64_t i = 0; i < KEYS; i++) all.keys[i] = (uint32_t)(i * 1000003 % KEYS);

    oxpool_config_t *config = oxpool_config_fork_join(oxpool_cpu_count());
    expect_ok(oxpool_create(config, &all.pool));
    oxpool_config_free(config);
    sort(&all);
    oxpool_stats_t stats;
    expect_ok(oxpool_stats(all.pool, sizeof stats, &stats));
    oxpool_destroy(all.pool);

    size_t in_place = 0;
    for (size_t i = 0; i < KEYS; i++) in_place += all.keys[i] == i;
    printf("%zu of %d keys in place, %" PRIu64 " forks stolen\n", in_place, KEYS, stats.steals);
    free(all.keys);
    free(all.scratch);
    return in_place != KEYS;
}
