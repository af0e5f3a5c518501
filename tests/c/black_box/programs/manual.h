/* What the manual's fragments take for granted. */
#include <oxpool.h>
#include <stdlib.h>

#ifdef __cplusplus
#include <oxpool.hpp>
using namespace std::chrono_literals;

static int a = 1, b = 2, id = 42;
static int sum(int part) { return part; }
static void send_heartbeat() {}
static void handle(int) {}
static void debit() {}
static void notify() {}
static void log(std::exception_ptr) { abort(); }
static void warn(const char *, int64_t) { abort(); }
static void begin() {}
static int end() { return 0; }
#else
static oxpool_t *pool, *view;
static oxpool_completion_queue_t *queue;
static oxpool_future_t *future;
static void *request, *tag, *result;
static uint64_t account_id = 42;

static void die(const char *why) { (void)why, abort(); }
static void refuse(void *refused) { (void)refused, abort(); }
static void handle_request(void *handled) { (void)handled; }
static void free_request(void *freed, oxpool_status_t outcome) {
    if (outcome != OXPOOL_OK || freed != request) abort();
}
static void *echo(void *value) { return value; }
static void answer(void *asked, oxpool_status_t status, void *value) {
    if (status != OXPOOL_OK || value != asked) abort();
}

/* A pool, and a queue with one settled future in it. */
static void begin(void) {
    if (oxpool_create(oxpool_config_fixed(1), &pool) || oxpool_completion_queue_new(NULL, &queue) ||
        oxpool_submit(pool, echo, &account_id, NULL, &future) ||
        oxpool_completion_queue_push(queue, future, &account_id) ||
        oxpool_wait_idle(pool, OXPOOL_FOREVER))
        abort();
}

/* Fails if a fragment has given the library a bad argument. */
static int end(void) { return oxpool_last_error()[0] != '\0'; }
#endif
