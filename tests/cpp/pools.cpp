// Options, hooks, groups and the life of a pool.
#include <cstdlib>

#include "support.hpp"

using oxpool::policy;
using oxpool::task_info;
using oxpool::task_options;

TEST(a_bad_option_throws_an_error_that_names_it) {
    CHECK_CONTAINS(caught<oxpool::error>([] { thread_pool pool(config(3, 2, 0)); }).what(),
                   "max_workers");
    CHECK_CONTAINS(caught<oxpool::error>([] { config::cached().keep_alive(-1ns); }).what(),
                   "keep_alive");
    CHECK_CONTAINS(
        caught<oxpool::error>([] { config::cached().name(std::string("a\0b", 3)); }).what(), "NUL");
    config original = config::fixed(1).core_timeout(true), copy = original;
    CHECK(copy.keep_alive(0s).check() && !original.check());

    auto token = std::make_shared<int>();
    thread_pool single(config::single());
    CHECK_THROWS_STATUS(OXPOOL_INVALID_ARGUMENT, single.set_rejection_handler([token](auto &&...) {
        return policy::abort;
    }));
    CHECK_EQ(token.use_count(), 1);
}

TEST(an_exception_from_any_hook_goes_to_the_error_handler) {
    std::atomic<int> reported{0};
    counter_t gate{};
    auto token = std::make_shared<int>();
    auto throws = [&](int code) {
        return [code, token](auto &&...) -> policy { throw custom_error{code}; };
    };
    {
        thread_pool pool(config(1, 1, 0)
                             .error_handler(sum_codes(reported))
                             .on_worker_start(throws(1))
                             .before_task(throws(2))
                             .after_task(throws(4))
                             .rejection_handler(throws(8))
                             .on_worker_stop(throws(16))
                             .on_terminated(throws(32)));
        occupy_worker(pool.native_handle(), &gate);
        CHECK_EQ(pool.try_execute([] {}), OXPOOL_REJECTED);
        bump(&gate);
    }
    CHECK_EQ(reported, 63);
    CHECK_EQ(token.use_count(), 1);
}

TEST(an_error_handler_that_throws_costs_no_worker) {
    counter_t calls{};
    thread_pool pool(
        config::fixed(1).error_handler([&](std::exception_ptr error, const task_info &task) {
            CHECK(task.task);
            bump(&calls);
            std::rethrow_exception(error);
        }));
    pool.execute([] { throw std::runtime_error("a failure that this test expects"); });
    CHECK_EQ(pool.submit([&] { return count_of(&calls); }).get(), 1);
}

TEST(a_factory_makes_threads_or_throws) {
    static thread_local bool is_mine;
    std::atomic<int> reported{0};
    thread_pool pool(config::fixed(1)
                         .error_handler(sum_codes(reported))
                         .thread_factory([&](oxpool::pool_thread work) {
                             CHECK(work.is_worker() && work.name().find("oxpool-") == 0 &&
                                   work.stack_size() > 0);
                             if (reported == 0) throw custom_error{1};
                             return std::thread([own = std::move(work)]() mutable {
                                 is_mine = true;
                                 own.run();
                             });
                         }));
    CHECK_THROWS_STATUS(OXPOOL_NO_THREAD, pool.execute([] {}));
    CHECK(pool.submit([] { return is_mine; }).get());
}

TEST(a_pool_changes_live_and_moves) {
    counter_t gate{}, room{};
    thread_pool pool(config::cached());
    pool = thread_pool(config(1, 1, 0).growth(oxpool::growth::eager));
    CHECK_EQ(pool.prestart(), 1);
    occupy_worker(pool.native_handle(), &gate);
    pool.set_rejection_handler(
        [](const task_info &, const oxpool::stats &) { return policy::caller_runs; });
    CHECK(pool.submit([] { return std::this_thread::get_id(); }).get() ==
          std::this_thread::get_id());
    pool.set_rejection(policy::block, 1ms);
    CHECK_EQ(pool.try_execute([] {}), OXPOOL_REJECTED);
    CHECK_EQ(pool.with_options(task_options().never_wait()).try_execute([] {}), OXPOOL_TIMED_OUT);

    pool.notify_when_room([&] { bump(&room); });
    pool.set_queue_capacity(3);
    for (int i = 0; i < 3; i++) pool.execute([] {});
    CHECK_EQ(pool.cancel_oldest_with([&](const task_info &) { bump(&room); }), 1);
    CHECK(count_of(&room) == 2 && pool.cancel_queued() == 2 && !pool.wait_idle(0s));
    pool.resize(0, 4);
    pool.set_keep_alive(1ms);
    bump(&gate);
    AWAIT(pool.stats().workers == 0);
    CHECK_EQ(pool.shutdown_now_with([](const task_info &) {}), 0);
    CHECK(pool.await_termination() && pool.stats().state == OXPOOL_STATE_TERMINATED);
}

TEST(a_static_pool_drains_at_exit_and_its_tasks_can_still_use_it) {
    static bool drained;
    std::atexit([] { CHECK(drained); });
    static thread_pool pool(config::fixed(1));
    pool.execute([] {
        AWAIT(pool.stats().state == OXPOOL_STATE_SHUTDOWN);
        drained = pool.is_own_thread();
    });
}

TEST(priorities_keys_and_expiry_come_through_views) {
    counter_t gate{};
    std::string order;
    thread_pool pool(config::fixed(1));
    occupy_worker(pool.native_handle(), &gate);
    pool.with_options(task_options().key("k")).execute([&] { order += 'b'; });
    pool.with_options(task_options().key("k").priority(9)).execute([&] { order += 'c'; });
    pool.with_options(task_options().key(1).priority(1)).execute([&] { order += 'a'; });
    auto late = pool.with_options(task_options().expires_after(1ns)).submit([] {});
    int64_t submitted = now_ns();
    AWAIT(now_ns() > submitted + OXPOOL_MS(1));
    bump(&gate);
    CHECK_THROWS_STATUS(OXPOOL_EXPIRED, late.get());
    CHECK(pool.wait_idle() && order == "abc");
}

TEST(a_group_waits_at_the_end_of_its_scope_and_cancels_on_an_exception) {
    thread_pool pool(config::fixed(2));
    bool ended = false;
    {
        oxpool::group request(pool);
        request.schedule(1ms, [&] { ended = true; });
    }
    CHECK(ended);

    oxpool::future<void> timer;
    CHECK_THROWS_CODE(1, {
        oxpool::group request(pool);
        timer = request.schedule(1h, [] {});
        CHECK(request.unfinished() == 1 && !request.wait(0s));
        throw custom_error{1};
    });
    CHECK_THROWS_STATUS(OXPOOL_CANCELLED, timer.get());

    oxpool::group closed(pool);
    CHECK_EQ(closed.cancel(), 0);
    CHECK_THROWS_STATUS(OXPOOL_GROUP_CANCELLED, closed.execute([] {}));
}

TEST(timing_metrics_the_alarm_and_advice_are_there) {
    counter_t gate{};
    thread_pool pool(config::fixed(1).name("db").timing(true).on_stuck(
        2ms, [&](const oxpool::stuck_task &stuck) {
            CHECK_CONTAINS(stuck.worker, "oxpool-1");
            bump(&gate);
        }));
    pool.execute([&gate] { pass_gate(&gate); });
    CHECK(pool.wait_idle() && pool.name() == "db" && pool.stats().run_time.max_ns >= OXPOOL_MS(1));
    CHECK_CONTAINS(oxpool::prometheus_text(pool).c_str(),
                   "oxpool_tasks_completed_total{pool=\"db\"} 1\n");
    CHECK_EQ(oxpool::recommended_workers(9ms, 1ms, 4), 40);
    CHECK_CONTAINS(oxpool::version(), OXPOOL_VERSION);
}

TEST(a_blocked_submitter_gives_up_after_the_timeout_of_its_config) {
    auto choose_block = [](const task_info &, const oxpool::stats &) { return policy::block; };
    const std::chrono::milliseconds moment(1);
    for (const config &options : {config(1, 1, 0).rejection(policy::block, moment),
                                  config(1, 1, 0).rejection_handler(choose_block, moment)}) {
        counter_t gate{};
        thread_pool pool(options);
        occupy_worker(pool.native_handle(), &gate);
        CHECK_EQ(pool.try_execute([] {}), OXPOOL_REJECTED);
        bump(&gate);
    }
}
