/* run_all, run_any and the completion queue. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "harness.h"

#define CALL(probe)                                                                                \
    { probe_call, &(probe), probe_done }

TEST(run_all_gives_results_in_order_and_cancels_at_its_timeout) {
    counter_t gate = {0};
    probe_t good = {0}, bad = {.failure = "bad"}, stuck = {.gate = &gate}, queued = {0};
    oxpool_call_t calls[] = {CALL(good), CALL(bad), CALL(stuck), CALL(queued)};
    oxpool_result_t results[2];
    oxpool_t *pool = create(oxpool_config_fixed(1));
    CHECK_OK(oxpool_run_all(pool, NULL, 0, 0, NULL));
    CHECK_OK(oxpool_run_all(pool, calls, 2, OXPOOL_FOREVER, results));
    CHECK(results[0].status == OXPOOL_OK && results[0].value == &good);
    CHECK(results[1].status == OXPOOL_FAILED && results[1].value == NULL);
    CHECK_OK(oxpool_run_all(pool, calls + 2, 2, OXPOOL_MS(5), results));
    CHECK(results[0].status == OXPOOL_TIMED_OUT && results[1].status == OXPOOL_TIMED_OUT);
    CHECK_ENDED(queued, 0, OXPOOL_CANCELLED);
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&stuck.dones), 1);
}

TEST(run_any_gives_the_first_success_or_the_last_failure) {
    counter_t gate = {0};
    probe_t stuck = {.gate = &gate}, good = {0}, bad = {.failure = "bad"}, refused = {0};
    oxpool_call_t calls[] = {CALL(stuck), CALL(bad), CALL(good), CALL(refused)};
    oxpool_t *pool = create(oxpool_config_fixed(2));
    void *winner;
    CHECK_OK(oxpool_run_any(pool, calls, 3, OXPOOL_FOREVER, &winner));
    CHECK(winner == &good);
    CHECK_EQ(oxpool_run_any(pool, calls + 1, 1, OXPOOL_FOREVER, NULL), OXPOOL_FAILED);
    CHECK_CONTAINS(oxpool_last_error(), "bad");
    CHECK_OK(oxpool_shutdown(pool));
    CHECK_EQ(oxpool_run_any(pool, calls + 3, 1, OXPOOL_FOREVER, NULL), OXPOOL_SHUT_DOWN);
    CHECK_ENDED(refused, 0, OXPOOL_CANCELLED);
    bump(&gate);
    oxpool_destroy(pool);
    CHECK_EQ(count_of(&stuck.dones), 1);
}

static void *pop_tag(oxpool_completion_queue_t *queue, int64_t timeout_ns) {
    oxpool_future_t *future;
    void *tag;
    oxpool_status_t status = oxpool_completion_queue_pop(queue, timeout_ns, &future, &tag);
    if (status == OXPOOL_TIMED_OUT) return NULL;
    CHECK_OK(status);
    CHECK(oxpool_future_is_settled(future));
    oxpool_future_free(future);
    return tag;
}

TEST(a_completion_queue_hands_out_futures_as_they_settle) {
    counter_t gates[3] = {{0}}, abandoned = {0};
    probe_t probes[] = {{.gate = gates}, {.gate = gates + 1}, {.gate = gates + 2}};
    oxpool_t *pool = create(oxpool_config_fixed(3));
    oxpool_completion_queue_t *queue;
    CHECK_OK(oxpool_completion_queue_new(bump, &queue));
    for (int i = 0; i < 3; i++) {
        void *tag = i == 0 ? (void *)&abandoned : probes + i;
        CHECK_OK(oxpool_completion_queue_push(queue, submit_probe(pool, probes + i), tag));
    }
    CHECK(pop_tag(queue, OXPOOL_MS(1)) == NULL);
    for (int i = 2; i > 0; i--) {
        bump(gates + i);
        CHECK(pop_tag(queue, OXPOOL_FOREVER) == probes + i);
    }
    CHECK_EQ(oxpool_completion_queue_size(queue), 1);
    oxpool_completion_queue_free(queue);
    CHECK_EQ(count_of(&abandoned), 1);
    bump(gates);
    oxpool_destroy(pool);
    CHECK_ENDED(probes[0], 1, OXPOOL_OK);
}

static bool is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static int watch_edges(int fd) {
    int loop = epoll_create1(0);
    CHECK_EQ(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}),
             0);
    return loop;
}

TEST(the_descriptor_wakes_a_loop_once_for_a_batch) {
    enum { BATCH = 50 };
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_completion_queue_t *queue;
    int fd;
    CHECK_OK(oxpool_completion_queue_new(NULL, &queue));
    CHECK_OK(oxpool_completion_queue_fd(queue, &fd));
    CHECK(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    int loop = watch_edges(fd);
    struct epoll_event event;
    for (int round = 0; round < 3; round++) {
        counter_t gate = {0};
        probe_t probe = {.gate = &gate};
        for (int i = 0; i < BATCH; i++)
            CHECK_OK(oxpool_completion_queue_push(queue, submit_probe(pool, &probe), &probe));
        CHECK(!is_readable(fd));
        bump(&gate);
        CHECK_EQ(epoll_wait(loop, &event, 1, -1), 1);
        CHECK_OK(oxpool_wait_idle(pool, OXPOOL_FOREVER));
        CHECK_EQ(epoll_wait(loop, &event, 1, 0), 0);
        for (int i = 0; i < BATCH; i++) CHECK(is_readable(fd) && pop_tag(queue, 0));
        CHECK(!pop_tag(queue, 0) && !is_readable(fd));
    }
    oxpool_destroy(pool);
    oxpool_completion_queue_free(queue);
    CHECK_EQ(fcntl(fd, F_GETFD), -1);
    close(loop);
}

TEST(an_edge_triggered_loop_misses_no_future) {
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_completion_queue_t *queue;
    probe_t probe = {0};
    int fd;
    CHECK_OK(oxpool_completion_queue_new(NULL, &queue));
    CHECK_OK(oxpool_completion_queue_fd(queue, &fd));
    int loop = watch_edges(fd);
    for (int round = 0; round < 2000; round++) {
        for (int i = 0; i <= round % 4; i++)
            CHECK_OK(oxpool_completion_queue_push(queue, submit_probe(pool, &probe), &probe));
        while (oxpool_completion_queue_size(queue) > 0) {
            CHECK_EQ(epoll_wait(loop, &(struct epoll_event){0}, 1, -1), 1);
            while (pop_tag(queue, 0)) {}
        }
    }
    oxpool_destroy(pool);
    oxpool_completion_queue_free(queue);
    close(loop);
}
