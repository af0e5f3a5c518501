/* oxpool: a thread pool with the semantics of Java's executors.
 * Generated from src/capi by `make header`. Do not edit.
 *
 * These rules hold unless a declaration says otherwise.
 *
 * Threads    Any thread may make any call, also from a task or a callback. A config and task
 *            options are changed by one thread at a time. A handle is freed once, with no outside
 *            call on it in progress.
 * Ownership  Arguments are borrowed for the call. The pool never reads or frees an `arg`, a
 *            `context` or a result. Freeing or destroying NULL does nothing.
 * Returns    OXPOOL_OK, or why the call changed nothing. Outputs come last, and are written only
 *            on success. A NULL that is not called optional, an unknown option number and a
 *            negative timeout give OXPOOL_INVALID_ARGUMENT, and oxpool_last_error() names it.
 * Memory     A call that needs memory and gets none gives OXPOOL_NO_MEMORY, or NULL in place of a
 *            config or task options.
 * Callbacks  run with no pool lock held, and must return: no longjmp, pthread_exit, cancellation
 *            or C++ exception may leave one.
 * Times      are nanoseconds on the monotonic clock. A timeout of zero is a poll.
 * fork()     In the child, calls on inherited objects give OXPOOL_WRONG_PROCESS, and freeing them
 *            is safe. New pools work.
 */

#ifndef OXPOOL_H
#define OXPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** The version of this header. oxpool_version() gives that of the library. */
#define OXPOOL_VERSION "0.1.0"
#define OXPOOL_VERSION_MAJOR 0
#define OXPOOL_VERSION_MINOR 1
#define OXPOOL_VERSION_PATCH 0

/* Calls skip the procedure linkage table where the compiler can, which is a quarter of a join. */
#ifdef __has_attribute
#if __has_attribute(noplt)
#define OXPOOL_API __attribute__((noplt))
#endif
#endif
#ifndef OXPOOL_API
#define OXPOOL_API
#endif

/** No limit, for a queue capacity or a number of workers. */
#define OXPOOL_UNBOUNDED SIZE_MAX

/** A timeout that never ends. */
#define OXPOOL_FOREVER INT64_MAX

/** Milliseconds and seconds as nanoseconds, up to 292 years. */
#define OXPOOL_MS(n) ((int64_t)((n) * INT64_C(1000000)))
#define OXPOOL_SECONDS(n) ((int64_t)((n) * INT64_C(1000000000)))

/**
 * The submission fails as OXPOOL_REJECTED. The default.
 */
#define OXPOOL_POLICY_ABORT 0

/**
 * The submitter runs the task now.
 */
#define OXPOOL_POLICY_CALLER_RUNS 1

/**
 * The task is accepted, and ends as OXPOOL_DISCARDED.
 */
#define OXPOOL_POLICY_DISCARD 2

/**
 * The oldest queued task is discarded, and this one is queued. With none queued, this one is.
 */
#define OXPOOL_POLICY_DISCARD_OLDEST 3

/**
 * The submitter waits for room. If it is one of the pool's own threads, it runs the task itself.
 */
#define OXPOOL_POLICY_BLOCK 4

/**
 * Grow to core, then queue, then grow to max, as Java does. The default.
 */
#define OXPOOL_GROWTH_QUEUE_FIRST 0

/**
 * Use an idle worker, else grow to max, else queue.
 */
#define OXPOOL_GROWTH_EAGER 1

/**
 * A fixed-rate timer makes all the runs that it missed, as Java does. The default.
 */
#define OXPOOL_CATCH_UP_BURST 0

/**
 * It drops them, and keeps its original schedule.
 */
#define OXPOOL_CATCH_UP_SKIP 1

/**
 * It drops them, and starts its schedule anew.
 */
#define OXPOOL_CATCH_UP_SHIFT 2

/**
 * The pool accepts work.
 */
#define OXPOOL_STATE_RUNNING 0

/**
 * It accepts no work, and finishes what it has.
 */
#define OXPOOL_STATE_SHUTDOWN 1

/**
 * Its queue was emptied, and running tasks were asked to stop.
 */
#define OXPOOL_STATE_STOP 2

/**
 * No work and no worker is left; the terminated hook is running.
 */
#define OXPOOL_STATE_TIDYING 3

/**
 * The terminated hook has returned.
 */
#define OXPOOL_STATE_TERMINATED 4

/**
 * Hands out futures, from any pools, as they settle.
 */
typedef struct oxpool_completion_queue_t oxpool_completion_queue_t;

/**
 * Describes a pool. One config may make many pools, and may be freed while they run.
 */
typedef struct oxpool_config_t oxpool_config_t;

/**
 * The result of a task. It settles once, after the task's `done`, and may outlive its pool.
 */
typedef struct oxpool_future_t oxpool_future_t;

/**
 * A pool, or a view of one from oxpool_with_options() or oxpool_group_new().
 */
typedef struct oxpool_t oxpool_t;

/**
 * Options for the tasks that are submitted through one view of a pool. They apply to timers too,
 * and not to forks.
 */
typedef struct oxpool_task_options_t oxpool_task_options_t;

/**
 * The work of one of a pool's threads.
 */
typedef struct oxpool_thread_t oxpool_thread_t;

/**
 * What a call did, or how a task ended. Later versions may add values.
 */
typedef int32_t oxpool_status_t;

/**
 * Optional. Called once, on any thread, when the library has no more use for the pointer that it
 * came with. Never called if the call that was given both failed.
 */
typedef void (*oxpool_release_fn)(void *pointer);

/**
 * Why a task or hook failed. The pool owns all that it points to.
 */
typedef struct oxpool_failure_t {
    /**
     * Never NULL.
     */
    const char *message;
    /**
     * As given to oxpool_fail_current_with(), or NULL.
     */
    void *payload;
    /**
     * The payload's release function, which tells what kind of payload it is.
     */
    oxpool_release_fn release;
} oxpool_failure_t;

/**
 * A callback that is told nothing but its context. Whoever takes it says where it runs.
 */
typedef void (*oxpool_hook_fn)(void *context);

/**
 * A task with no result. It runs on a worker, or on its submitter under some policies.
 */
typedef void (*oxpool_task_fn)(void *arg);

/**
 * A task with a result. The pool never owns that pointer, so a result that needs freeing is best
 * kept in `arg`.
 */
typedef void *(*oxpool_call_fn)(void *arg);

/**
 * Tells a hook or handler which task it is about. All fields are NULL for a join or loop that
 * enters the pool, and for a failure that has no task.
 */
typedef struct oxpool_task_info_t {
    /**
     * The function, if the task has no result.
     */
    oxpool_task_fn task;
    /**
     * The function, if it has one.
     */
    oxpool_call_fn call;
    void *arg;
} oxpool_task_info_t;

/**
 * Is shown a task, which it borrows for the call. Whoever takes it says where it runs.
 */
typedef void (*oxpool_task_hook_fn)(void *context, const struct oxpool_task_info_t *task);

/**
 * Runs after a task's body, on its thread, with OXPOOL_OK or OXPOOL_FAILED. It borrows `task`.
 */
typedef void (*oxpool_after_task_fn)(void *context,
                                     const struct oxpool_task_info_t *task,
                                     oxpool_status_t outcome);

/**
 * A summary of durations. A percentile is never too low, and at most an eighth too high.
 */
typedef struct oxpool_percentiles_t {
    uint64_t count;
    int64_t mean_ns;
    int64_t p50_ns;
    int64_t p90_ns;
    int64_t p99_ns;
    int64_t max_ns;
} oxpool_percentiles_t;

/**
 * A snapshot of a pool. `accepted` is the sum of `completed`, `failed`, `cancelled`, `discarded`,
 * `expired`, `queued`, `active` and `timers`. The struct only grows at its end.
 */
typedef struct oxpool_stats_t {
    /**
     * One of OXPOOL_STATE_*.
     */
    uint32_t state;
    size_t core_workers;
    size_t max_workers;
    size_t queue_capacity;
    size_t workers;
    /**
     * The most workers that the pool has had at once.
     */
    size_t largest_workers;
    /**
     * Tasks that have a worker, or are running on their callers.
     */
    size_t active;
    /**
     * Tasks that wait for a worker or a key.
     */
    size_t queued;
    /**
     * Timers that wait for their next run.
     */
    size_t timers;
    /**
     * Tasks accepted, and forks stolen. A periodic timer counts once.
     */
    uint64_t accepted;
    uint64_t completed;
    uint64_t failed;
    uint64_t cancelled;
    uint64_t discarded;
    uint64_t expired;
    /**
     * Submissions that failed as OXPOOL_REJECTED.
     */
    uint64_t rejected;
    /**
     * Accepted tasks that ran on their submitter.
     */
    uint64_t ran_on_caller;
    /**
     * Forks that another worker took.
     */
    uint64_t steals;
    /**
     * From the submission, or a timer's due time, to the start. This and the next two fields are
     * zero unless the pool has timing on.
     */
    struct oxpool_percentiles_t queue_wait;
    /**
     * The body, with its hooks and `done`.
     */
    struct oxpool_percentiles_t run_time;
    /**
     * oxpool_recommended_workers() for the pool's own tasks; zero until they have run a while.
     */
    size_t recommended_workers;
} oxpool_stats_t;

/**
 * Runs on a submitter that finds the pool full, and returns one of OXPOOL_POLICY_* for its task.
 * Another number is reported, and counts as abort. It borrows `task` and `stats`.
 */
typedef uint32_t (*oxpool_rejection_fn)(void *context,
                                        const struct oxpool_task_info_t *task,
                                        const struct oxpool_stats_t *stats);

/**
 * Receives a failure that no future delivers: on the thread where it happened, or on the one that
 * frees a future unread. It borrows `failure` and `task`, which are never NULL.
 */
typedef void (*oxpool_error_fn)(void *context,
                                const struct oxpool_failure_t *failure,
                                const struct oxpool_task_info_t *task);

/**
 * A task that has run for too long. It may end at any moment, so its `arg` only names it.
 */
typedef struct oxpool_stuck_task_t {
    struct oxpool_task_info_t task;
    /**
     * The name of its worker, or NULL if it runs on its caller.
     */
    const char *worker;
    int64_t running_for_ns;
} oxpool_stuck_task_t;

/**
 * Runs on a thread that the pool keeps for it, and borrows `stuck`.
 */
typedef void (*oxpool_stuck_fn)(void *context, const struct oxpool_stuck_task_t *stuck);

/**
 * Waits up to `timeout_ns` for a thread to exit, and returns whether it has. Any thread may call
 * it, but only once oxpool_thread_run() is returning, and never again after it returned true.
 */
typedef bool (*oxpool_thread_join_fn)(void *context, int64_t timeout_ns);

/**
 * Lets the pool wait for a thread that a factory made. Every field is optional.
 */
typedef struct oxpool_thread_handle_t {
    void *context;
    /**
     * Without it, termination waits only until the thread is leaving oxpool_thread_run().
     */
    oxpool_thread_join_fn join;
    /**
     * Called last, perhaps on the thread itself. It detaches a thread that was not joined.
     */
    oxpool_release_fn release;
} oxpool_thread_handle_t;

/**
 * Runs on whichever thread needs a new one. If it returns true, it owns `thread` and must have a
 * new thread pass it to oxpool_thread_run(); it may fill the zeroed `handle`. If it returns false,
 * the pool keeps `thread` and goes on as when the system refuses one.
 */
typedef bool (*oxpool_thread_factory_fn)(void *context,
                                         struct oxpool_thread_t *thread,
                                         struct oxpool_thread_handle_t *handle);

/**
 * Optional. If the submission returned OXPOOL_OK, it is called exactly once, before the task's
 * future settles: with OXPOOL_OK or OXPOOL_FAILED if the task ran, or else with why it did not.
 * Otherwise it is never called and `arg` is still the caller's. It runs on whichever thread ends
 * the task: a worker, or the one that submits, cancels, evicts or shuts down. A discard, or a
 * cancel that succeeds, calls it before returning.
 */
typedef void (*oxpool_done_fn)(void *arg, oxpool_status_t outcome);

/**
 * Handles the indices from `begin` up to but not including `end`, of which there is at least one.
 * Workers call it at the same time.
 */
typedef void (*oxpool_range_fn)(void *arg, size_t begin, size_t end);

/**
 * As oxpool_range_fn, and returns the value of those indices.
 */
typedef void *(*oxpool_map_fn)(void *arg, size_t begin, size_t end);

/**
 * Takes over the values of two adjacent ranges, and returns the value of both. It must be
 * associative, and need not commute. Workers call it at the same time.
 */
typedef void *(*oxpool_reduce_fn)(void *arg, void *left, void *right);

/**
 * One task of a batch.
 */
typedef struct oxpool_call_t {
    oxpool_call_fn call;
    void *arg;
    /**
     * Optional.
     */
    oxpool_done_fn done;
} oxpool_call_t;

/**
 * How one task of a batch ended.
 */
typedef struct oxpool_result_t {
    oxpool_status_t status;
    /**
     * What the task returned, or NULL if its status is not OXPOOL_OK.
     */
    void *value;
} oxpool_result_t;

/**
 * The call succeeded, or the task ran to its end.
 */
#define OXPOOL_OK 0

/**
 * An argument or option is wrong. oxpool_last_error() says which.
 */
#define OXPOOL_INVALID_ARGUMENT 1

/**
 * The pool is full, and its policy refused the task.
 */
#define OXPOOL_REJECTED 2

/**
 * The pool accepts no more work.
 */
#define OXPOOL_SHUT_DOWN 3

/**
 * The timeout passed.
 */
#define OXPOOL_TIMED_OUT 4

/**
 * The task called oxpool_fail_current(). oxpool_last_error() has its message.
 */
#define OXPOOL_FAILED 5

/**
 * The task was cancelled, or a stop request cut oxpool_sleep() short.
 */
#define OXPOOL_CANCELLED 6

/**
 * A rejection policy discarded the task.
 */
#define OXPOOL_DISCARDED 7

/**
 * The task did not start in time.
 */
#define OXPOOL_EXPIRED 8

/**
 * The wait could never end.
 */
#define OXPOOL_WOULD_DEADLOCK 9

/**
 * No worker exists, and none could be started.
 */
#define OXPOOL_NO_THREAD 10

/**
 * An allocation failed.
 */
#define OXPOOL_NO_MEMORY 11

/**
 * The object was inherited through fork().
 */
#define OXPOOL_WRONG_PROCESS 12

/**
 * A worker's start hook failed, and the pool is configured to break on that.
 */
#define OXPOOL_BROKEN 13

/**
 * The system gave no file descriptor.
 */
#define OXPOOL_NO_DESCRIPTOR 14

/**
 * The group has been cancelled, and takes no new members.
 */
#define OXPOOL_GROUP_CANCELLED 15

/**
 * A bug in oxpool, which has been described on stderr.
 */
#define OXPOOL_INTERNAL_ERROR 16

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Returns static text for any status, known or not. Never NULL.
 */
OXPOOL_API const char *oxpool_strerror(oxpool_status_t status);

/**
 * Returns the library's version as static text, such as "1.2.3".
 */
OXPOOL_API const char *oxpool_version(void);

/**
 * Returns the cause of this thread's latest OXPOOL_INVALID_ARGUMENT or OXPOOL_FAILED, or "". The
 * library owns the text, which lasts until the next such status on this thread.
 */
OXPOOL_API const char *oxpool_last_error(void);

/**
 * Returns whether this thread's last error is an OXPOOL_FAILED, and if so fills the optional
 * `failure`, which lasts as long as the text of oxpool_last_error().
 */
OXPOOL_API bool oxpool_last_failure(struct oxpool_failure_t *failure);

/**
 * Forgets this thread's last error, and so lets go of its payload.
 */
OXPOOL_API void oxpool_clear_last_error(void);

/**
 * Returns a config, which the caller frees, for a pool that grows from `core_workers` to
 * `max_workers` and queues up to `queue_capacity` tasks: 0 is a hand-off, and OXPOOL_UNBOUNDED is
 * no limit. oxpool_create() judges the sizes.
 */
OXPOOL_API
struct oxpool_config_t *oxpool_config_new(size_t core_workers,
                                          size_t max_workers,
                                          size_t queue_capacity);

/**
 * Returns a config, which the caller frees: a fixed number of workers and an unbounded queue.
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_fixed(size_t workers);

/**
 * Returns a config, which the caller frees: a worker for every task that finds none free.
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_cached(void);

/**
 * Returns a config, which the caller frees: one task at a time, in order. The pool's
 * sizes, capacity and policy cannot be changed.
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_single(void);

/**
 * Returns a config, which the caller frees: oxpool_config_fixed() under Java's name.
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_scheduled(size_t workers);

/**
 * Returns a config, which the caller frees: oxpool_config_single() under Java's name.
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_single_scheduled(void);

/**
 * Returns a config, which the caller frees: `parallelism` workers that time out when idle,
 * and spares for oxpool_blocking().
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_fork_join(size_t parallelism);

/**
 * Returns a copy, which the caller frees, or NULL for NULL. The two share their hooks.
 */
OXPOOL_API struct oxpool_config_t *oxpool_config_copy(const struct oxpool_config_t *config);

/**
 * Returns NULL, or static text that says why oxpool_create() would refuse the config.
 */
OXPOOL_API const char *oxpool_config_check(const struct oxpool_config_t *config);

/**
 * Frees a config. Pools made from it are not affected.
 */
OXPOOL_API void oxpool_config_free(struct oxpool_config_t *config);

/**
 * Sets how long a worker that may retire stays idle first. The default is a minute.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_keep_alive(struct oxpool_config_t *config,
                                             int64_t keep_alive_ns);

/**
 * Sets whether idle workers retire below core too. By default they do not.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_core_timeout(struct oxpool_config_t *config,
                                               bool enabled);

/**
 * Sets whether to queue or to grow first: one of OXPOOL_GROWTH_*.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_growth(struct oxpool_config_t *config,
                                         uint32_t growth);

/**
 * Sets what happens when the pool is full: one of OXPOOL_POLICY_*. It replaces a handler.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_rejection(struct oxpool_config_t *config,
                                            uint32_t policy);

/**
 * Sets when OXPOOL_POLICY_BLOCK gives up as OXPOOL_REJECTED. The default is OXPOOL_FOREVER.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_block_timeout(struct oxpool_config_t *config,
                                                int64_t timeout_ns);

/**
 * Sets what a fixed-rate timer does after a stall: one of OXPOOL_CATCH_UP_*.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_catch_up(struct oxpool_config_t *config,
                                           uint32_t rule);

/**
 * Sets whether a periodic timer goes on after a run that failed. By default it does not.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_continue_after_failure(struct oxpool_config_t *config,
                                                         bool enabled);

/**
 * Sets whether pending one-shot timers still run after a shutdown. By default they do.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_one_shots_after_shutdown(struct oxpool_config_t *config,
                                                           bool enabled);

/**
 * Sets whether periodic timers go on after a shutdown. By default they are cancelled.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_periodic_after_shutdown(struct oxpool_config_t *config,
                                                          bool enabled);

/**
 * Sets whether a failed start hook makes waiting and later tasks fail as OXPOOL_BROKEN. By default
 * it is only reported.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_break_on_start_failure(struct oxpool_config_t *config,
                                                         bool enabled);

/**
 * Names workers `name-1`, `name-2` and so on. The UTF-8 text is copied. The default is "oxpool".
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_thread_name(struct oxpool_config_t *config,
                                              const char *name);

/**
 * Sets each worker's stack, to at least 64 KiB. The default is 8 MiB, or the platform's if that is
 * larger.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_stack_size(struct oxpool_config_t *config,
                                             size_t bytes);

/**
 * Sets the CPUs that workers may run on. The array is copied. The default is those of the thread
 * that calls oxpool_create().
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_cpu_affinity(struct oxpool_config_t *config,
                                               const size_t *cpus,
                                               size_t count);

/**
 * Sets whether workers block all asynchronous signals. Processes that tasks spawn inherit that, so
 * by default workers get the mask of the thread that calls oxpool_create().
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_block_signals(struct oxpool_config_t *config,
                                                bool enabled);

/**
 * Sets the label of the pool's metrics. The UTF-8 text is copied. The default is "pool-1", "pool-2"
 * and so on.
 */
OXPOOL_API oxpool_status_t oxpool_config_set_name(struct oxpool_config_t *config, const char *name);

/**
 * Sets whether the statistics measure how long tasks wait and run. By default they do not.
 */
OXPOOL_API oxpool_status_t oxpool_config_set_timing(struct oxpool_config_t *config, bool enabled);

/**
 * Sets a hook that runs on each new worker before its first task. It may fail through
 * oxpool_fail_current(). `context` is released when no config and no pool uses the hook.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_on_worker_start(struct oxpool_config_t *config,
                                                  oxpool_hook_fn hook,
                                                  void *context,
                                                  oxpool_release_fn release);

/**
 * Sets a hook that runs on each worker after it has left the pool. `context` is as above.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_on_worker_stop(struct oxpool_config_t *config,
                                                 oxpool_hook_fn hook,
                                                 void *context,
                                                 oxpool_release_fn release);

/**
 * Sets a hook that runs once, when a pool that is shut down has no work and no worker left, on
 * the thread that made it so. `context` is as above.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_on_terminated(struct oxpool_config_t *config,
                                                oxpool_hook_fn hook,
                                                void *context,
                                                oxpool_release_fn release);

/**
 * Sets a hook that runs before each task, on its thread. `context` is as above.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_before_task(struct oxpool_config_t *config,
                                              oxpool_task_hook_fn hook,
                                              void *context,
                                              oxpool_release_fn release);

/**
 * Sets a hook that runs after each task that ran, before its `done`. `context` is as above.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_after_task(struct oxpool_config_t *config,
                                             oxpool_after_task_fn hook,
                                             void *context,
                                             oxpool_release_fn release);

/**
 * Sets a handler that picks a policy for each task that finds the pool full. It replaces the
 * policy. `context` is as above.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_rejection_handler(struct oxpool_config_t *config,
                                                    oxpool_rejection_fn handler,
                                                    void *context,
                                                    oxpool_release_fn release);

/**
 * Sets where failures go that no future delivers. The default writes to stderr. `context` is as
 * above, and a failed future that outlives its pool uses it until it is freed.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_error_handler(struct oxpool_config_t *config,
                                                oxpool_error_fn handler,
                                                void *context,
                                                oxpool_release_fn release);

/**
 * Sets an alarm that is called once for each task that has run for longer than the threshold, which
 * must be above zero. `context` is as above.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_on_stuck(struct oxpool_config_t *config,
                                           int64_t threshold_ns,
                                           oxpool_stuck_fn alarm,
                                           void *context,
                                           oxpool_release_fn release);

/**
 * Sets who makes the pool's threads. `context` is released when no config and no pool uses it.
 */
OXPOOL_API
oxpool_status_t oxpool_config_set_thread_factory(struct oxpool_config_t *config,
                                                 oxpool_thread_factory_fn factory,
                                                 void *context,
                                                 oxpool_release_fn release);

/**
 * Returns the name that the pool would give the thread, owned by `thread`; NULL for NULL.
 */
OXPOOL_API const char *oxpool_thread_name(const struct oxpool_thread_t *thread);

/**
 * Returns the stack that the pool would give the thread, in bytes; 0 for NULL.
 */
OXPOOL_API size_t oxpool_thread_stack_size(const struct oxpool_thread_t *thread);

/**
 * Returns false for the threads that serve timers and the stuck-task alarm, and for NULL.
 */
OXPOOL_API bool oxpool_thread_is_worker(const struct oxpool_thread_t *thread);

/**
 * Frees `thread` and serves its pool. Call it on the new thread, which should exit on its return.
 */
OXPOOL_API oxpool_status_t oxpool_thread_run(struct oxpool_thread_t *thread);

/**
 * Frees a `thread` that a factory took and cannot run after all. The pool does without it.
 */
OXPOOL_API void oxpool_thread_free(struct oxpool_thread_t *thread);

/**
 * Makes a pool with no threads yet, which the caller destroys. Its workers will have the CPU
 * affinity, nice value and signal mask of this thread. Returns OXPOOL_INVALID_ARGUMENT for what
 * oxpool_config_check() finds.
 */
OXPOOL_API
oxpool_status_t oxpool_create(const struct oxpool_config_t *config,
                              struct oxpool_t **pool);

/**
 * Shuts the pool down, waits until it has terminated, and frees it. Inside one of the pool's own
 * tasks or callbacks it does not wait, and they may go on using the handle until termination.
 * Destroying a view only frees the view.
 */
OXPOOL_API void oxpool_destroy(struct oxpool_t *pool);

/**
 * Stops accepting work, and returns at once. Queued and running tasks finish.
 */
OXPOOL_API oxpool_status_t oxpool_shutdown(struct oxpool_t *pool);

/**
 * Shuts down, cancels all queued tasks and timers, and asks running tasks to stop. The `done`
 * functions run on this thread. The optional `cancelled` gets their number.
 */
OXPOOL_API oxpool_status_t oxpool_shutdown_now(struct oxpool_t *pool, size_t *cancelled);

/**
 * As oxpool_shutdown_now(), and shows `visit` each task before its `done`, on this thread.
 */
OXPOOL_API
oxpool_status_t oxpool_shutdown_now_with(struct oxpool_t *pool,
                                         oxpool_task_hook_fn visit,
                                         void *context,
                                         size_t *cancelled);

/**
 * Cancels the queued tasks and does nothing else. The `done` functions run on this thread. The
 * optional `cancelled` gets their number.
 */
OXPOOL_API oxpool_status_t oxpool_cancel_queued(struct oxpool_t *pool, size_t *cancelled);

/**
 * As oxpool_cancel_queued(), for the timers that wait for a run.
 */
OXPOOL_API oxpool_status_t oxpool_cancel_timers(struct oxpool_t *pool, size_t *cancelled);

/**
 * As oxpool_cancel_queued(), for only the task that is next to run, which `visit` is shown first.
 */
OXPOOL_API
oxpool_status_t oxpool_cancel_oldest_with(struct oxpool_t *pool,
                                          oxpool_task_hook_fn visit,
                                          void *context,
                                          size_t *cancelled);

/**
 * Waits until the pool has terminated and all its threads have exited. It does not begin a
 * shutdown. Returns OXPOOL_TIMED_OUT, or OXPOOL_WOULD_DEADLOCK on one of the pool's own threads.
 */
OXPOOL_API oxpool_status_t oxpool_await_termination(struct oxpool_t *pool, int64_t timeout_ns);

/**
 * Waits until every accepted task has ended, timers that are not due aside. Returns
 * OXPOOL_TIMED_OUT, or OXPOOL_WOULD_DEADLOCK on one of the pool's own threads.
 */
OXPOOL_API oxpool_status_t oxpool_wait_idle(struct oxpool_t *pool, int64_t timeout_ns);

/**
 * Returns whether this thread is a worker of the pool, or inside one of its tasks or callbacks;
 * false for NULL.
 */
OXPOOL_API bool oxpool_is_own_thread(const struct oxpool_t *pool);

/**
 * Starts every missing core worker. The optional `started` gets their number. Returns
 * OXPOOL_NO_THREAD if one was refused; those before it stay.
 */
OXPOOL_API oxpool_status_t oxpool_prestart(struct oxpool_t *pool, size_t *started);

/**
 * Sets both sizes in one step. Raising core starts a worker for each queued task, up to core.
 * Returns OXPOOL_INVALID_ARGUMENT for bad sizes, and for a single pool.
 */
OXPOOL_API
oxpool_status_t oxpool_resize(struct oxpool_t *pool,
                              size_t core_workers,
                              size_t max_workers);

/**
 * Sets how many tasks may be queued. A lower capacity drops nothing. Returns
 * OXPOOL_INVALID_ARGUMENT for a single pool.
 */
OXPOOL_API oxpool_status_t oxpool_set_queue_capacity(struct oxpool_t *pool, size_t queue_capacity);

/**
 * Sets the keep-alive, also for workers that are idle now. Returns OXPOOL_INVALID_ARGUMENT for
 * zero while core workers may time out.
 */
OXPOOL_API oxpool_status_t oxpool_set_keep_alive(struct oxpool_t *pool, int64_t keep_alive_ns);

/**
 * Sets whether idle workers retire below core. Returns OXPOOL_INVALID_ARGUMENT for true while
 * the keep-alive is zero.
 */
OXPOOL_API oxpool_status_t oxpool_set_core_timeout(struct oxpool_t *pool, bool enabled);

/**
 * Replaces the policy or handler with one of OXPOOL_POLICY_*, also for submitters that are blocked
 * now. Only OXPOOL_POLICY_BLOCK uses the timeout. Returns OXPOOL_INVALID_ARGUMENT for a single
 * pool.
 */
OXPOOL_API
oxpool_status_t oxpool_set_rejection(struct oxpool_t *pool,
                                     uint32_t policy,
                                     int64_t block_timeout_ns);

/**
 * As oxpool_set_rejection(), with a handler. `context` is released when the pool has no more use
 * for it.
 */
OXPOOL_API
oxpool_status_t oxpool_set_rejection_handler(struct oxpool_t *pool,
                                             oxpool_rejection_fn handler,
                                             void *context,
                                             oxpool_release_fn release,
                                             int64_t block_timeout_ns);

/**
 * Calls `notify` once, as soon as a submission would not find the pool full, and then releases
 * `context`. That may be during this call, or on any thread that makes room; it must be quick and
 * must not wait.
 */
OXPOOL_API
oxpool_status_t oxpool_notify_when_room(struct oxpool_t *pool,
                                        oxpool_hook_fn notify,
                                        void *context,
                                        oxpool_release_fn release);

/**
 * Fills the caller's `stats`, whose size is `stats_size`: pass `sizeof(oxpool_stats_t)`. A smaller
 * struct from an older header gets its own fields, and a larger one gets zeros in the rest.
 */
OXPOOL_API
oxpool_status_t oxpool_stats(const struct oxpool_t *pool,
                             size_t stats_size,
                             struct oxpool_stats_t *stats);

/**
 * Runs `task(arg)` with no future and no allocation; a failure goes to the error handler. On
 * OXPOOL_OK the task has `arg` until `done`. Otherwise (OXPOOL_REJECTED, OXPOOL_SHUT_DOWN,
 * OXPOOL_NO_THREAD, OXPOOL_NO_MEMORY, OXPOOL_BROKEN) nothing is called. A full pool applies its
 * policy on this thread.
 */
OXPOOL_API
oxpool_status_t oxpool_execute(struct oxpool_t *pool,
                               oxpool_task_fn task,
                               void *arg,
                               oxpool_done_fn done);

/**
 * As oxpool_execute(), with a future of the result, which the caller frees. `*future` is written
 * before the task can start, and keeps its old value if the submission fails.
 */
OXPOOL_API
oxpool_status_t oxpool_submit(struct oxpool_t *pool,
                              oxpool_call_fn call,
                              void *arg,
                              oxpool_done_fn done,
                              struct oxpool_future_t **future);

/**
 * Inside a task of this pool, makes a fork: it bypasses the queue and the policy, any idle worker
 * may steal it, and waiting for its future joins it. Otherwise, and in all else, it is
 * oxpool_submit().
 */
OXPOOL_API
oxpool_status_t oxpool_fork(struct oxpool_t *pool,
                            oxpool_call_fn call,
                            void *arg,
                            oxpool_done_fn done,
                            struct oxpool_future_t **future);

/**
 * As oxpool_submit(), after a delay; a negative one is zero. A full queue never rejects a timer.
 * `future` is optional.
 */
OXPOOL_API
oxpool_status_t oxpool_schedule(struct oxpool_t *pool,
                                int64_t delay_ns,
                                oxpool_call_fn call,
                                void *arg,
                                oxpool_done_fn done,
                                struct oxpool_future_t **future);

/**
 * As oxpool_schedule(), and again every period, which must be above zero. Runs never overlap.
 * `done` is called once, when the series is cancelled or fails, and then the future settles.
 */
OXPOOL_API
oxpool_status_t oxpool_schedule_at_fixed_rate(struct oxpool_t *pool,
                                              int64_t delay_ns,
                                              int64_t period_ns,
                                              oxpool_task_fn task,
                                              void *arg,
                                              oxpool_done_fn done,
                                              struct oxpool_future_t **future);

/**
 * As oxpool_schedule_at_fixed_rate(), but each period counts from the end of a run.
 */
OXPOOL_API
oxpool_status_t oxpool_schedule_with_fixed_delay(struct oxpool_t *pool,
                                                 int64_t delay_ns,
                                                 int64_t period_ns,
                                                 oxpool_task_fn task,
                                                 void *arg,
                                                 oxpool_done_fn done,
                                                 struct oxpool_future_t **future);

/**
 * Returns options with nothing set, which the caller frees.
 */
OXPOOL_API struct oxpool_task_options_t *oxpool_task_options_new(void);

/**
 * Returns a copy, which the caller frees, or NULL for NULL.
 */
OXPOOL_API
struct oxpool_task_options_t *oxpool_task_options_copy(const struct oxpool_task_options_t *options);

/**
 * Frees options. Views made from them are not affected.
 */
OXPOOL_API void oxpool_task_options_free(struct oxpool_task_options_t *options);

/**
 * Sets the priority. Higher ones leave the queue first, and equal ones in order. The default is 0.
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_priority(struct oxpool_task_options_t *options,
                                                 int32_t priority);

/**
 * Sets a key. Tasks with equal keys run one at a time, in the order of submission, and hold no
 * worker while they wait.
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_key(struct oxpool_task_options_t *options,
                                            uint64_t key);

/**
 * Sets a key of `length` bytes, which are copied. It never equals a number.
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_key_bytes(struct oxpool_task_options_t *options,
                                                  const char *key,
                                                  size_t length);

/**
 * Makes a task that has not started within this time end as OXPOOL_EXPIRED. For a timer it counts
 * from the due time, and a periodic one only skips that run.
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_expires_after(struct oxpool_task_options_t *options,
                                                      int64_t expires_after_ns);

/**
 * Makes a submission return OXPOOL_TIMED_OUT where the policy would have the submitter wait or run
 * the task. It is for event loops, together with oxpool_notify_when_room().
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_never_wait(struct oxpool_task_options_t *options);

/**
 * Makes tasks wait for room under every policy but abort. They are never evicted.
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_never_discard(struct oxpool_task_options_t *options);

/**
 * Replaces the pool's policy or handler with one of OXPOOL_POLICY_*. Abort makes a try-submit,
 * and block a timed one. Only block uses the timeout.
 */
OXPOOL_API
oxpool_status_t oxpool_task_options_set_rejection(struct oxpool_task_options_t *options,
                                                  uint32_t policy,
                                                  int64_t block_timeout_ns);

/**
 * Makes a view, which works in every call that takes a pool and gives its tasks these options on
 * top of those of `pool`. The caller frees it with oxpool_destroy(), which leaves the pool
 * running. It may outlive the pool.
 */
OXPOOL_API
oxpool_status_t oxpool_with_options(struct oxpool_t *pool,
                                    const struct oxpool_task_options_t *options,
                                    struct oxpool_t **view);

/**
 * Waits until the future has settled, and returns how its task ended; the optional `result` gets
 * what it returned. Any number of threads may wait, any number of times. Inside a task this joins
 * a fork. The wait itself may end as OXPOOL_TIMED_OUT or OXPOOL_WOULD_DEADLOCK.
 */
OXPOOL_API
oxpool_status_t oxpool_future_wait(struct oxpool_future_t *future,
                                   int64_t timeout_ns,
                                   void **result);

/**
 * As oxpool_future_wait(), but returns OXPOOL_OK however the task ended, and leaves a failure
 * unread.
 */
OXPOOL_API
oxpool_status_t oxpool_future_wait_settled(struct oxpool_future_t *future,
                                           int64_t timeout_ns);

/**
 * Returns true if the task had not started; its `done` has then run, on this thread. A running
 * task gets a stop request instead, and a periodic series ends either way. False for NULL.
 */
OXPOOL_API bool oxpool_future_cancel(struct oxpool_future_t *future);

/**
 * Frees the future, and does not cancel its task. A failure that nobody has read goes to the
 * error handler.
 */
OXPOOL_API void oxpool_future_free(struct oxpool_future_t *future);

/**
 * Returns whether the task has ended; false for NULL.
 */
OXPOOL_API bool oxpool_future_is_settled(const struct oxpool_future_t *future);

/**
 * Returns whether a thread has taken the task and not yet ended it; false for NULL.
 */
OXPOOL_API bool oxpool_future_is_running(const struct oxpool_future_t *future);

/**
 * Returns the message of a task that has ended as OXPOOL_FAILED, and otherwise NULL. The future
 * owns the text. The failure then counts as read.
 */
OXPOOL_API const char *oxpool_future_failure_message(const struct oxpool_future_t *future);

/**
 * Gives the time until a timer's next run is due: zero if it is due, running or settled. Returns
 * OXPOOL_INVALID_ARGUMENT if the task is not a timer.
 */
OXPOOL_API
oxpool_status_t oxpool_future_time_left(const struct oxpool_future_t *future,
                                        int64_t *left_ns);

/**
 * Calls `callback(context)` exactly once when the future has settled: on the thread that ends the
 * task, or here and now if it has ended. The callback may free the future.
 */
OXPOOL_API
oxpool_status_t oxpool_future_on_settled(struct oxpool_future_t *future,
                                         oxpool_hook_fn callback,
                                         void *context);

/**
 * Returns whether this thread's task has been cancelled, or its pool stopped. A long task should
 * poll it. False outside a task.
 */
OXPOOL_API bool oxpool_stop_requested(void);

/**
 * Sleeps, also outside a task. Returns OXPOOL_CANCELLED as soon as there is a stop request.
 */
OXPOOL_API oxpool_status_t oxpool_sleep(int64_t time_ns);

/**
 * Makes this thread's task, fork or hook end as OXPOOL_FAILED when it returns. The optional
 * `message` is copied. The first failure counts. Outside a task it does nothing.
 */
OXPOOL_API void oxpool_fail_current(const char *message);

/**
 * As oxpool_fail_current(), with a payload that travels in the oxpool_failure_t. The pool releases
 * it in every case.
 */
OXPOOL_API
void oxpool_fail_current_with(const char *message,
                              void *payload,
                              oxpool_release_fn release);

/**
 * Makes this thread's run the last of its periodic series, which ends as OXPOOL_CANCELLED.
 * Anywhere else it does nothing.
 */
OXPOOL_API void oxpool_cancel_current(void);

/**
 * Calls `task(arg)` on this thread, declaring that it blocks. Meanwhile this worker's pool may add
 * a spare, up to its maximum. Regions nest, and outside a pool this is a plain call.
 */
OXPOOL_API oxpool_status_t oxpool_blocking(oxpool_task_fn task, void *arg);

/**
 * Returns how many CPUs this thread may use, given its affinity and the cgroup quota. At least 1.
 */
OXPOOL_API size_t oxpool_cpu_count(void);

/**
 * Runs `a(a_arg)` and `b(b_arg)`, in parallel if a worker is free, and returns when both have
 * ended, so both may use the caller's stack. From outside the pool it enters as one task, which
 * waits for room under every policy but abort. Returns OXPOOL_FAILED if either side failed. After
 * any other error nothing has run.
 */
OXPOOL_API
oxpool_status_t oxpool_join(struct oxpool_t *pool,
                            oxpool_task_fn a,
                            void *a_arg,
                            oxpool_task_fn b,
                            void *b_arg);

/**
 * Calls `body` for chunks that cover the range exactly, in parallel. The pool picks their sizes.
 * It waits and returns as oxpool_join() does.
 */
OXPOOL_API
oxpool_status_t oxpool_parallel_for(struct oxpool_t *pool,
                                    size_t begin,
                                    size_t end,
                                    oxpool_range_fn body,
                                    void *arg);

/**
 * As oxpool_parallel_for(), and reduces the chunks' values to one `result`, which the caller owns.
 * An empty range gives NULL. After a failure all chunks are still mapped and reduced, and the
 * final value goes to the optional `release` instead.
 */
OXPOOL_API
oxpool_status_t oxpool_map_reduce(struct oxpool_t *pool,
                                  size_t begin,
                                  size_t end,
                                  oxpool_map_fn map,
                                  oxpool_reduce_fn reduce,
                                  oxpool_release_fn release,
                                  void *arg,
                                  void **result);

/**
 * Runs `count` tasks, waits, and fills `count` results in input order. When the timeout passes,
 * the tasks that have not ended are cancelled and get OXPOOL_TIMED_OUT, and the call still returns
 * OXPOOL_OK. If the pool refuses a task, all are cancelled and the call returns why.
 * oxpool_last_error() has the message of the last result that is OXPOOL_FAILED.
 *
 * It does not wait for a cancelled task that is running, so each `arg` must last until its `done`.
 * Every `done` is called exactly once, unless the call returns OXPOOL_INVALID_ARGUMENT.
 */
OXPOOL_API
oxpool_status_t oxpool_run_all(struct oxpool_t *pool,
                               const struct oxpool_call_t *calls,
                               size_t count,
                               int64_t timeout_ns,
                               struct oxpool_result_t *results);

/**
 * Runs `count` tasks until one succeeds, and cancels the rest. The optional `result` gets what
 * the winner returned. If all fail it returns the last failure; also OXPOOL_TIMED_OUT, or why the
 * pool refused a task. `arg` and `done` are as for oxpool_run_all().
 */
OXPOOL_API
oxpool_status_t oxpool_run_any(struct oxpool_t *pool,
                               const struct oxpool_call_t *calls,
                               size_t count,
                               int64_t timeout_ns,
                               void **result);

/**
 * Makes an empty queue, which the caller frees. The optional `release_tag` gets the tags that are
 * still in it then.
 */
OXPOOL_API
oxpool_status_t oxpool_completion_queue_new(oxpool_release_fn release_tag,
                                            struct oxpool_completion_queue_t **queue);

/**
 * Frees the queue and the futures in it, whose tasks go on, and closes its descriptor.
 */
OXPOOL_API void oxpool_completion_queue_free(struct oxpool_completion_queue_t *queue);

/**
 * Adds a future, settled or not, with any `tag`. On OXPOOL_OK the queue owns the future until it
 * is popped; the pointer stays valid meanwhile, for cancelling.
 */
OXPOOL_API
oxpool_status_t oxpool_completion_queue_push(const struct oxpool_completion_queue_t *queue,
                                             struct oxpool_future_t *future,
                                             void *tag);

/**
 * Takes the future that settled first, which the caller frees, and fills the optional `tag`. It
 * waits for one if need be, also while the queue is empty, or returns OXPOOL_TIMED_OUT.
 */
OXPOOL_API
oxpool_status_t oxpool_completion_queue_pop(const struct oxpool_completion_queue_t *queue,
                                            int64_t timeout_ns,
                                            struct oxpool_future_t **future,
                                            void **tag);

/**
 * Returns how many futures have been pushed and not popped; 0 for NULL.
 */
OXPOOL_API size_t oxpool_completion_queue_size(const struct oxpool_completion_queue_t *queue);

/**
 * Gives a descriptor that turns readable, once for a whole batch, when there is a future to pop.
 * Then pop with a timeout of zero until OXPOOL_TIMED_OUT, which resets it. It works level- and
 * edge-triggered. The queue owns it: only poll it. Returns OXPOOL_NO_DESCRIPTOR if the system has
 * none to give, as anywhere but on Linux.
 */
OXPOOL_API
oxpool_status_t oxpool_completion_queue_fd(const struct oxpool_completion_queue_t *queue,
                                           int *fd);

/**
 * Makes a view whose tasks and timers, and those of views made from it, are one group. The caller
 * frees it with oxpool_destroy(), which neither waits for its members nor cancels them. Only the
 * oxpool_group_* calls are about the members alone: oxpool_shutdown(), oxpool_cancel_queued() and
 * the like act on the whole pool, as through any view.
 */
OXPOOL_API oxpool_status_t oxpool_group_new(struct oxpool_t *pool, struct oxpool_t **group);

/**
 * Waits until every member has ended. Returns OXPOOL_TIMED_OUT, or OXPOOL_WOULD_DEADLOCK inside a
 * member.
 */
OXPOOL_API oxpool_status_t oxpool_group_wait(struct oxpool_t *group, int64_t timeout_ns);

/**
 * Cancels every member as oxpool_future_cancel() does, and returns without waiting. Later
 * submissions fail as OXPOOL_GROUP_CANCELLED. The optional `cancelled` gets how many had not
 * started.
 */
OXPOOL_API oxpool_status_t oxpool_group_cancel(struct oxpool_t *group, size_t *cancelled);

/**
 * Gives how many members have not ended.
 */
OXPOOL_API oxpool_status_t oxpool_group_unfinished(const struct oxpool_t *group, size_t *count);

/**
 * Gives a copy of the pool's name, which the caller frees with oxpool_text_free().
 */
OXPOOL_API oxpool_status_t oxpool_name(const struct oxpool_t *pool, char **name);

/**
 * Gives the statistics of `count` pools in the Prometheus text format, labelled by their names.
 * The caller frees it with oxpool_text_free(). Returns OXPOOL_INVALID_ARGUMENT if two of them
 * have the same name.
 */
OXPOOL_API
oxpool_status_t oxpool_prometheus_text(const struct oxpool_t *const *pools,
                                       size_t count,
                                       char **text);

/**
 * Frees text that the library gave to the caller.
 */
OXPOOL_API void oxpool_text_free(char *text);

/**
 * Gives `cpus * (1 + wait / work)`, rounded to nearest, for tasks that are blocked for `wait_ns`
 * and compute for `work_ns`. Returns OXPOOL_INVALID_ARGUMENT if `work_ns` or `cpus` is zero.
 */
OXPOOL_API
oxpool_status_t oxpool_recommended_workers(int64_t wait_ns,
                                           int64_t work_ns,
                                           size_t cpus,
                                           size_t *workers);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OXPOOL_H */
