/* Two tasks write one variable: in turn, or with any argument at the same time. */
#include <oxpool.h>

static long shared;
static int arrivals, expected = 1;

static void *write_shared(void *unused) {
    /* Relaxed, so that the meeting itself orders nothing. */
    __atomic_add_fetch(&arrivals, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrivals, __ATOMIC_RELAXED) < expected) {}
    shared++;
    __atomic_add_fetch(&arrivals, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrivals, __ATOMIC_RELAXED) < 2 * expected) {}
    return unused;
}

int main(int argc, char **argv) {
    oxpool_t *pool;
    oxpool_future_t *futures[2];
    oxpool_config_t *config = oxpool_config_fixed(2);
    if (argc > 1 && argv[1]) expected = 2;
    if (oxpool_create(config, &pool) != OXPOOL_OK) return 1;
    for (int i = 0; i < 2; i++) {
        if (oxpool_submit(pool, write_shared, NULL, NULL, futures + i) != OXPOOL_OK) return 1;
        if (expected == 1) oxpool_future_wait(futures[i], OXPOOL_FOREVER, NULL);
    }
    oxpool_destroy(pool);
    oxpool_config_free(config);
    for (int i = 0; i < 2; i++) oxpool_future_free(futures[i]);
    return shared != 2;
}
