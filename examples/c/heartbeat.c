/* A heartbeat at a fixed rate, and a one-shot timer that retries with a growing delay.
 *
 * The pool is a single one, so its timers never overlap and share `link` without a lock. */
#include "expect.h"

enum { BEATS = 6, OUTAGE_AT_BEAT = 3, OUTAGE_ATTEMPTS = 3 };

typedef struct {
    oxpool_t *pool;
    int beats;
    int refusals_left;  /* Stands in for a peer that is down for a while. */
    int retry_delay_ms; /* Zero while the link is up. */
} link_t;

static void *retry(void *arg);

static void send_beat(link_t *link) {
    if (link->refusals_left == 0) {
        printf("beat %d sent\n", link->beats);
        link->retry_delay_ms = 0;
        return;
    }
    link->refusals_left--;
    link->retry_delay_ms = link->retry_delay_ms ? 2 * link->retry_delay_ms : 5;
    printf("beat %d failed, retrying in %d ms\n", link->beats, link->retry_delay_ms);
    expect_ok(
        oxpool_schedule(link->pool, OXPOOL_MS(link->retry_delay_ms), retry, link, NULL, NULL));
}

static void *retry(void *link) {
    send_beat(link);
    return NULL;
}

static void beat(void *arg) {
    link_t *link = arg;
    if (link->retry_delay_ms > 0) return;
    if (++link->beats == OUTAGE_AT_BEAT) link->refusals_left = OUTAGE_ATTEMPTS;
    send_beat(link);
    if (link->beats == BEATS) oxpool_cancel_current();
}

int main(void) {
    link_t link = {0};
    oxpool_config_t *config = oxpool_config_single_scheduled();
    expect_ok(oxpool_config_set_catch_up(config, OXPOOL_CATCH_UP_SKIP));
    expect_ok(oxpool_create(config, &link.pool));
    oxpool_config_free(config);

    oxpool_future_t *heartbeat;
    expect_ok(
        oxpool_schedule_at_fixed_rate(link.pool, 0, OXPOOL_MS(50), beat, &link, NULL, &heartbeat));
    oxpool_status_t ending = oxpool_future_wait(heartbeat, OXPOOL_FOREVER, NULL);
    oxpool_future_free(heartbeat);
    oxpool_destroy(link.pool);
    return ending != OXPOOL_CANCELLED;
}
