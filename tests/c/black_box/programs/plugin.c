/* A plugin that leaves a worker and a thread-local destructor of the library behind. */
#include <oxpool.h>

static void fail(void *unused) {
    (void)unused;
    oxpool_fail_current("kept as this thread's last error");
}

int use_pool(void) {
    oxpool_t *pool;
    oxpool_config_t *config = oxpool_config_cached();
    oxpool_config_set_keep_alive(config, OXPOOL_MS(100));
    oxpool_status_t status = oxpool_create(config, &pool);
    oxpool_config_free(config);
    return status == OXPOOL_OK && oxpool_join(pool, fail, NULL, fail, NULL) == OXPOOL_FAILED;
}
