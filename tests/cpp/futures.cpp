// Any callable, any result, and where exceptions go.
#include "support.hpp"

static int seven() { return 7; }

struct immovable {
    explicit immovable(int number) : value(number) {}
    immovable(immovable &&) = delete;
    int value;
};

static_assert(!std::is_copy_constructible_v<thread_pool> &&
              std::is_nothrow_move_constructible_v<thread_pool>);
static_assert(!std::is_copy_constructible_v<oxpool::future<int>> &&
              std::is_nothrow_move_assignable_v<oxpool::future<int>>);

TEST(any_callable_gives_any_result) {
    thread_pool pool(config::fixed(2));
    int target = 0;
    CHECK_EQ(pool.submit(seven).get(), 7);
    CHECK_EQ(pool.submit(std::function<int()>(seven)).get(), 7);
    CHECK_EQ(*pool.submit([owned = std::make_unique<int>(3)]() mutable { return std::move(owned); })
                  .get(),
             3);
    CHECK(&pool.submit([&]() -> int & { return target; }).get() == &target);
    CHECK_EQ(pool.submit([] { return immovable(5); }).value().value, 5);

    auto small = pool.submit([wide = std::string("x")] { return -0.5 * double(wide.size()); });
    CHECK(small.value() == -0.5 && small.get() == -0.5);
    CHECK_EQ(pool.submit([] { return 'x'; }).get(), 'x');
    auto large = pool.submit([] { return std::string("kept"); });
    CHECK(&large.value() == &large.value() && large.get() == "kept");

    auto nothing = pool.submit([&] { target = 1; });
    nothing.get();
    CHECK(target == 1 && !nothing.valid());
    CHECK_THROWS_STATUS(OXPOOL_INVALID_ARGUMENT, nothing.get());

    pool.execute(seven);
    pool.execute([&target] { target = 2; });
    CHECK(pool.wait_idle() && target == 2);
}

TEST(an_exception_arrives_at_get_or_else_at_the_error_handler) {
    std::atomic<int> reported{0};
    thread_pool pool(config::fixed(1).error_handler(sum_codes(reported)));
    CHECK_THROWS_CODE(1, pool.submit([] { throw custom_error{1}; }).get());
    CHECK_THROWS_STATUS(OXPOOL_FAILED, pool.submit([] { oxpool_fail_current("from C"); }).get());
    CHECK_EQ(reported, 0);

    pool.execute([] { throw custom_error{2}; });
    pool.execute([large = std::string("x")] { throw custom_error{4}; });
    pool.submit([] { throw custom_error{8}; }).wait();
    pool.submit([] { throw custom_error{16}; });
    pool.wait_idle();
    CHECK_EQ(reported, 30);
}

TEST(a_refused_callable_comes_back) {
    thread_pool pool(config::fixed(1));
    pool.shutdown();
    auto task = [owned = std::make_unique<int>(9)] { return *owned; };
    using refused = oxpool::refused<decltype(task)>;
    refused first = caught<refused>([&] { pool.submit(std::move(task)); });
    refused second = caught<refused>([&] { pool.execute(std::move(first.task())); });
    CHECK(second.status() == OXPOOL_SHUT_DOWN && second.task()() == 9);
    CHECK_THROWS_STATUS(OXPOOL_SHUT_DOWN, pool.execute([] {}));
    CHECK_EQ(pool.try_execute([] {}), OXPOOL_SHUT_DOWN);
}

TEST(captures_are_released_however_the_task_ends) {
    counter_t gate{};
    auto token = std::make_shared<int>();
    thread_pool pool(config(1, 1, 2).rejection(oxpool::policy::discard));
    pool.submit([token] { return token; }).wait();
    CHECK_EQ(token.use_count(), 1);

    occupy_worker(pool.native_handle(), &gate);
    auto cancelled = pool.submit([token] {});
    pool.execute([token] {});
    auto discarded = pool.submit([token] {});
    CHECK(!cancelled.wait_for(-1s) && cancelled.cancel() && pool.shutdown_now() == 1);
    CHECK_EQ(token.use_count(), 1);
    CHECK_THROWS_STATUS(OXPOOL_CANCELLED, cancelled.get());
    CHECK_THROWS_STATUS(OXPOOL_DISCARDED, discarded.get());
    bump(&gate);
}

TEST(a_running_task_sees_its_cancellation) {
    counter_t started{}, callbacks{};
    oxpool::future<bool> stopped;
    {
        thread_pool pool(config::cached());
        stopped = pool.submit([&] {
            bump(&started);
            return !oxpool::sleep(std::chrono::hours::max()) && oxpool::stop_requested();
        });
        stopped.on_settled([&] { bump(&callbacks); });
        pass_gate(&started);
        CHECK(stopped.is_running() && !stopped.cancel());
    }
    stopped.on_settled([&] { bump(&callbacks); });
    CHECK(count_of(&callbacks) == 2 && stopped.get());
}

TEST(timers_take_any_duration) {
    std::atomic<int> reported{0};
    thread_pool pool(
        config::scheduled(1).catch_up(oxpool::catch_up::skip).error_handler(sum_codes(reported)));
    CHECK_EQ(pool.schedule(0.5ms, seven).get(), 7);
    CHECK_EQ(pool.schedule(-1h, seven).get(), 7);
    auto far = pool.schedule(std::chrono::hours::max(), seven);
    CHECK(far.time_left() > 1000000h && pool.cancel_timers() == 1);
    CHECK_THROWS_STATUS(OXPOOL_INVALID_ARGUMENT, pool.schedule(NAN * 1s, seven));
    CHECK_CONTAINS(
        caught<oxpool::error>([&] { pool.schedule_at_fixed_rate(0s, -1s, seven); }).what(),
        "period");

    auto ending = pool.schedule_at_fixed_rate(0s, 1us, [runs = 0]() mutable {
        if (++runs == 3) oxpool::cancel_current();
    });
    CHECK_THROWS_STATUS(OXPOOL_CANCELLED, ending.get());
    auto failing = pool.schedule_with_fixed_delay(0s, 1us, [runs = 0]() mutable {
        if (++runs == 3) throw custom_error{runs};
    });
    CHECK_THROWS_CODE(3, failing.get());
    CHECK_EQ(reported, 3);
}

TEST(bulk_forms_deliver_results_and_exceptions) {
    thread_pool pool(config::fixed(2));
    std::vector<std::function<std::string()>> tasks{[]() -> std::string { throw custom_error{1}; },
                                                    [] { return "won"; }};
    auto outcomes = pool.run_all(tasks);
    CHECK_THROWS_CODE(1, outcomes[0].get());
    CHECK(outcomes[1].status() == OXPOOL_OK && outcomes[1].get() == "won");
    CHECK_THROWS_STATUS(OXPOOL_TIMED_OUT, pool.run_all(tasks, 0s)[1].get());
    // On one worker, so that the loser has ended before the winner.
    thread_pool single(config::single());
    CHECK(single.run_any(tasks) == "won");
    tasks.pop_back();
    CHECK_THROWS_CODE(1, single.run_any(tasks));
    tasks.clear();
    CHECK_THROWS_STATUS(OXPOOL_INVALID_ARGUMENT, pool.run_any(tasks));
}

TEST(a_completion_queue_keeps_results_with_their_tags) {
    counter_t gate{};
    thread_pool pool(config::fixed(2));
    oxpool::completion_queue<int, std::string> queue;
    queue.push(pool.submit([&] { return pass_gate(&gate), 1; }), "slow");
    CHECK(queue.fd() >= 0 && !queue.try_pop());
    queue.push(pool.submit(seven), "quick");
    auto first = queue.pop();
    CHECK(first.tag == "quick" && first.future.get() == 7 && queue.size() == 1);
    CHECK_THROWS_STATUS(OXPOOL_INVALID_ARGUMENT, queue.push({}));
    bump(&gate);
}

TEST(a_second_get_says_that_the_result_has_been_taken) {
    thread_pool pool(config::fixed(1));
    auto future = pool.submit([] { return 1; });
    CHECK_EQ(future.get(), 1);
    std::string complaint;
    try {
        future.get();
    } catch (const oxpool::error &error) {
        complaint = error.what();
    }
    CHECK_CONTAINS(complaint.c_str(), "get() has taken");
}
