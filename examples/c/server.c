/* A small HTTP server. One epoll thread does all socket work, and hands each request to an
 * elastic, bounded pool. It answers 503 when the pool is full, and drains on SIGTERM.
 *
 *   server PORT           listens on loopback; port 0 picks a free one
 *   GET /work/MS          stands in for a backend call that blocks for MS milliseconds
 */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "expect.h"

enum { CORE_WORKERS = 2, MAX_WORKERS = 8, QUEUE_CAPACITY = 16 };
/* How long a draining server waits for clients that have connected and not yet asked. */
enum { GRACE_MS = 2000 };

typedef struct {
    int socket;
    size_t length;
    char request[2048];
} client_t;

/* The address of each descriptor is its tag in epoll. Any other tag is a client. */
static int loop, listener, signals, completions;
static oxpool_t *pool;
static oxpool_completion_queue_t *finished;
static size_t clients;

static int expect_call(int result, const char *name) {
    if (result < 0) {
        perror(name);
        exit(1);
    }
    return result;
}

static void watch(int fd, void *tag) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = tag};
    expect_call(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

/* The only function that runs on a worker. It returns the status line. */
static void *handle(void *arg) {
    const client_t *client = arg;
    unsigned milliseconds;
    if (sscanf(client->request, "GET /work/%4u", &milliseconds) != 1) return "404 Not Found";
    oxpool_sleep(OXPOOL_MS(milliseconds));
    return "200 OK";
}

/* The answer is so short that it always fits in the socket's buffer. */
static void answer(client_t *client, const char *status) {
    dprintf(client->socket, "HTTP/1.0 %s\r\nContent-Length: 0\r\n\r\n", status);
    close(client->socket);
    free(client);
    clients--;
}

static void dispatch(client_t *client) {
    expect_call(epoll_ctl(loop, EPOLL_CTL_DEL, client->socket, NULL), "epoll_ctl");
    oxpool_future_t *future;
    if (oxpool_submit(pool, handle, client, NULL, &future) == OXPOOL_OK) {
        expect_ok(oxpool_completion_queue_push(finished, future, client));
    } else {
        answer(client, "503 Service Unavailable");
    }
}

static void read_request(client_t *client) {
    size_t room = sizeof client->request - 1 - client->length;
    ssize_t length = read(client->socket, client->request + client->length, room);
    if (length < 0 && errno == EAGAIN) return;
    if (length > 0) client->length += (size_t)length;
    if (strstr(client->request, "\r\n\r\n")) {
        dispatch(client);
    } else if (length <= 0 || (size_t)length == room) {
        answer(client, "400 Bad Request");
    }
}

static void answer_finished(void) {
    oxpool_future_t *future;
    void *client, *status;
    while (oxpool_completion_queue_pop(finished, 0, &future, &client) == OXPOOL_OK) {
        bool has_run = oxpool_future_wait(future, 0, &status) == OXPOOL_OK;
        answer(client, has_run ? status : "500 Internal Server Error");
        oxpool_future_free(future);
    }
}

static void accept_clients(void) {
    for (int socket; (socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0; clients++) {
        client_t *client = expect_memory(calloc(1, sizeof *client));
        client->socket = socket;
        watch(socket, client);
    }
}

/* Accepted tasks still finish. Requests that are read from now on get a 503. */
static void begin_draining(void) {
    accept_clients();
    close(listener);
    close(signals);
    listener = -1;
    expect_ok(oxpool_shutdown(pool));
}

static void serve(void) {
    while (listener >= 0 || clients > 0) {
        bool only_silent_clients = listener < 0 && oxpool_completion_queue_size(finished) == 0;
        struct epoll_event events[64];
        int count = epoll_wait(loop, events, 64, only_silent_clients ? GRACE_MS : -1);
        if (count == 0) return;
        if (count < 0 && errno != EINTR) expect_call(count, "epoll_wait");
        for (int i = 0; i < count; i++) {
            void *tag = events[i].data.ptr;
            if (tag == &listener) accept_clients();
            else if (tag == &signals) begin_draining();
            else if (tag == &completions) answer_finished();
            else read_request(tag);
        }
    }
}

/* Before the pool is made, so that its workers block them too. */
static void watch_signals(void) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    watch(signals = expect_call(signalfd(-1, &stops, 0), "signalfd"), &signals);
}

static void start_pool(void) {
    oxpool_config_t *config = oxpool_config_new(CORE_WORKERS, MAX_WORKERS, QUEUE_CAPACITY);
    expect_ok(oxpool_config_set_growth(config, OXPOOL_GROWTH_EAGER));
    expect_ok(oxpool_create(config, &pool));
    oxpool_config_free(config);
    expect_ok(oxpool_completion_queue_new(NULL, &finished));
    expect_ok(oxpool_completion_queue_fd(finished, &completions));
    watch(completions, &completions);
}

static void listen_on(uint16_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    listener = expect_call(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    expect_call(bind(listener, (struct sockaddr *)&address, size), "bind");
    expect_call(listen(listener, SOMAXCONN), "listen");
    expect_call(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    watch(listener, &listener);
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
}

int main(int argc, char **argv) {
    char *end;
    unsigned long port = argc == 2 ? strtoul(argv[1], &end, 10) : 0;
    if (argc != 2 || end == argv[1] || *end || port > UINT16_MAX) {
        fprintf(stderr, "usage: server PORT\n");
        return 2;
    }
    loop = expect_call(epoll_create1(0), "epoll_create1");
    watch_signals();
    start_pool();
    listen_on((uint16_t)port);
    serve();

    oxpool_stats_t stats;
    expect_ok(oxpool_stats(pool, sizeof stats, &stats));
    printf("completed %" PRIu64 ", rejected %" PRIu64 ", largest %zu workers\n", stats.completed,
           stats.rejected, stats.largest_workers);
    oxpool_destroy(pool);
    oxpool_completion_queue_free(finished);
    return 0;
}
