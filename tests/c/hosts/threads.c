/* Workers behave as the host's own threads would. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../harness.h"

typedef struct {
    size_t stack;
    cpu_set_t cpus;
    sigset_t blocked;
    int nice;
    char name[16];
} settings_t;

static void read_settings(void *arg) {
    settings_t *settings = arg;
    pthread_attr_t attributes;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstacksize(&attributes, &settings->stack);
    pthread_attr_destroy(&attributes);
    sched_getaffinity(0, sizeof settings->cpus, &settings->cpus);
    pthread_sigmask(SIG_BLOCK, NULL, &settings->blocked);
    settings->nice = getpriority(PRIO_PROCESS, 0);
    pthread_getname_np(pthread_self(), settings->name, sizeof settings->name);
}

/* Destroys the pool. */
static settings_t settings_of_worker(oxpool_t *pool) {
    settings_t settings;
    run_on(pool, read_settings, &settings);
    oxpool_destroy(pool);
    return settings;
}

static sigset_t mask_signal(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(how, &set, NULL);
    return set;
}

TEST(a_worker_has_the_stack_of_a_c_thread) {
    setenv("RUST_MIN_STACK", "70000", 1);
    CHECK(settings_of_worker(create(oxpool_config_fixed(1))).stack >= 8 << 20);

    pthread_attr_t larger;
    pthread_attr_init(&larger);
    pthread_attr_setstacksize(&larger, 64 << 20);
    CHECK_EQ(pthread_setattr_default_np(&larger), 0);
    CHECK(settings_of_worker(create(oxpool_config_fixed(1))).stack >= 64 << 20);
}

TEST(a_worker_has_that_stack_where_the_default_is_small) {
    pthread_attr_t smaller;
    pthread_attr_init(&smaller);
    pthread_attr_setstacksize(&smaller, 128 << 10);
    CHECK_EQ(pthread_setattr_default_np(&smaller), 0);
    CHECK(settings_of_worker(create(oxpool_config_fixed(1))).stack >= 8 << 20);
}

TEST(thread_options_reach_the_worker) {
    size_t cpu = (size_t)sched_getcpu();
    oxpool_config_t *config = oxpool_config_fixed(1);
    CHECK_OK(oxpool_config_set_stack_size(config, 256 << 10));
    CHECK_OK(oxpool_config_set_thread_name(config, "billing"));
    CHECK_OK(oxpool_config_set_cpu_affinity(config, &cpu, 1));
    settings_t worker = settings_of_worker(create(config));
    CHECK(worker.stack >= 256 << 10 && worker.stack < 1 << 20);
    CHECK(strcmp(worker.name, "billing-1") == 0);
    CHECK(CPU_COUNT(&worker.cpus) == 1 && CPU_ISSET(cpu, &worker.cpus));
}

typedef struct {
    counter_t go;
    oxpool_t *pool;
    settings_t worker;
} handoff_t;

static void *submit_with_other_settings(void *arg) {
    handoff_t *handoff = arg;
    pass_gate(&handoff->go);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK_EQ(oxpool_cpu_count(), 1);
    mask_signal(SIG_BLOCK, SIGUSR2);
    handoff->worker = settings_of_worker(handoff->pool);
    return NULL;
}

TEST(a_worker_takes_after_the_creator_and_not_the_submitter) {
    handoff_t handoff = {0};
    pthread_t submitter;
    CHECK_EQ(pthread_create(&submitter, NULL, submit_with_other_settings, &handoff), 0);
    /* The creator is the nicer of the two, since anyone may raise that value. */
    CHECK_EQ(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 1), 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    settings_t creator;
    read_settings(&creator);
    handoff.pool = create(oxpool_config_fixed(1));
    bump(&handoff.go);
    pthread_join(submitter, NULL);

    CHECK(CPU_EQUAL(&handoff.worker.cpus, &creator.cpus));
    CHECK_EQ(handoff.worker.nice, creator.nice);
    CHECK(sigismember(&handoff.worker.blocked, SIGUSR1) &&
          !sigismember(&handoff.worker.blocked, SIGUSR2));
}

/* SIGUSR1 would end the process if any of the pool's threads took it. */
static void expect_signals_to_reach_sigwait(oxpool_t *pool) {
    probe_t timer = {0};
    CHECK_OK(oxpool_prestart(pool, NULL));
    CHECK_OK(oxpool_schedule(pool, AN_HOUR, probe_call, &timer, NULL, NULL));
    sigset_t awaited = mask_signal(SIG_BLOCK, SIGUSR1);
    for (int i = 0; i < 200; i++) {
        int number;
        kill(getpid(), SIGUSR1);
        CHECK_EQ(sigwait(&awaited, &number), 0);
    }
    CHECK_OK(oxpool_shutdown_now(pool, NULL));
    oxpool_destroy(pool);
}

TEST(a_signal_that_the_creator_blocks_never_lands_on_a_worker) {
    mask_signal(SIG_BLOCK, SIGUSR1);
    oxpool_t *pool = create(oxpool_config_fixed(4));
    mask_signal(SIG_UNBLOCK, SIGUSR1);
    expect_signals_to_reach_sigwait(pool);
}

TEST(an_option_blocks_all_asynchronous_signals) {
    oxpool_config_t *config = oxpool_config_fixed(4);
    oxpool_t *blocking;
    CHECK_OK(oxpool_config_set_block_signals(config, true));
    CHECK_OK(oxpool_create(config, &blocking));
    settings_t worker = settings_of_worker(blocking);
    CHECK(sigismember(&worker.blocked, SIGTERM) && !sigismember(&worker.blocked, SIGSEGV));
    expect_signals_to_reach_sigwait(create(config));
}

static void *be_cancelled(void *unused) {
    CHECK_EQ(pthread_cancel(pthread_self()), 0);
    pthread_testcancel();
    return unused;
}

TEST(a_worker_survives_pthread_cancel) {
    oxpool_t *pool = create(oxpool_config_fixed(1));
    oxpool_future_t *future;
    CHECK_OK(oxpool_submit(pool, be_cancelled, NULL, NULL, &future));
    CHECK_OK(finish(future));
    CHECK_OK(finish(submit_probe(pool, &(probe_t){0})));
    oxpool_destroy(pool);
}

static void *use_a_pool_while_cancelled(void *finished) {
    CHECK_EQ(pthread_cancel(pthread_self()), 0);
    oxpool_t *pool = create(oxpool_config_fixed(oxpool_cpu_count()));
    CHECK_OK(finish(submit_probe(pool, &(probe_t){0})));
    CHECK_OK(oxpool_sleep(1000));
    oxpool_destroy(pool);
    bump(finished);
    pthread_testcancel();
    return NULL;
}

TEST(a_cancelled_host_thread_is_not_unwound_inside_the_library) {
    counter_t finished = {0};
    pthread_t thread;
    void *result;
    CHECK_EQ(pthread_create(&thread, NULL, use_a_pool_while_cancelled, &finished), 0);
    pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED && count_of(&finished) == 1);
}
