//! Timing, advice, Prometheus text and the stuck-task alarm.

use oxpool::{Config, Policy, prometheus_text, recommended_workers};

use crate::support::*;

#[test]
fn timing_is_off_by_default_and_otherwise_covers_every_run() {
    assert_eq!(pool(Config::single()).now().timing, None);
    let pool = pool(Config::fixed(1).timing(true));
    pool.execute(|| oxpool::sleep(20 * MS).unwrap()).unwrap();
    let gate = Gate::default();
    pool.wait_at(&gate).unwrap();
    (0..7).for_each(|_| pool.execute(|| ()).unwrap());
    pool.schedule(NOW, || ()).unwrap();
    oxpool::sleep(5 * MS).unwrap();
    gate.open();
    let times = pool.idle().timing.unwrap();
    assert_eq!((times.queue_wait.count, times.run_time.count), (10, 10));
    assert!(times.queue_wait.p50 >= 5 * MS && times.run_time.p99 >= 20 * MS, "{times:?}");
    assert!(times.run_time.mean >= 2 * MS && times.run_time.p50 < times.run_time.max, "{times:?}");
}

#[test]
fn the_rule_of_thumb_rounds_to_nearest_and_names_bad_input() {
    let advice = |wait, work, cpus| {
        recommended_workers(wait * MS, work * MS, cpus).map_err(|e| e.to_string())
    };
    assert_eq!(
        [advice(0, 1, 4), advice(9, 1, 2), advice(1, 3, 2), advice(1, 5, 2)],
        [4, 20, 3, 2].map(Ok)
    );
    assert!(
        advice(1, 0, 2).unwrap_err().contains("work")
            && advice(1, 1, 0).unwrap_err().contains("cpus")
    );
    assert_eq!(recommended_workers(oxpool::FOREVER, MS / 1000, 8), Ok(usize::MAX));
}

#[test]
fn the_pool_advises_more_workers_for_tasks_that_block_and_never_resizes_itself() {
    let pool = pool(Config::fixed(1).timing(true));
    assert_eq!(pool.now().timing.unwrap().recommended_workers, None);
    (0..5).for_each(|_| pool.execute(|| oxpool::sleep(20 * MS).unwrap()).unwrap());
    let stats = pool.idle();
    assert!(
        stats.timing.unwrap().recommended_workers.unwrap() > 3 * oxpool::cpu_count(),
        "{stats:?}"
    );
    assert_eq!((stats.max_workers, stats.largest_workers), (1, 1));
}

#[test]
fn prometheus_text_keeps_any_name_a_label_value() {
    let (odd, plain, other) = (
        pool(Config::fixed(1).name("é\"} 1\n\\").timing(true)),
        pool(Config::cached()),
        pool(Config::cached()),
    );
    odd.submit(|| ()).unwrap().wait().unwrap();
    let text = prometheus_text(&[&odd, &plain, &other]).unwrap();
    let lines = [
        r#"oxpool_tasks_completed_total{pool="é\"} 1\n\\"} 1"#,
        r#"oxpool_state{pool="é\"} 1\n\\",state="running"} 1"#,
        r#"oxpool_run_time_seconds_bucket{pool="é\"} 1\n\\",le="+Inf"} 1"#,
        r#"oxpool_run_time_seconds_bucket{pool="é\"} 1\n\\",le="68.719476736"} 1"#,
        &format!(
            r#"oxpool_run_time_seconds_sum{{pool="é\"}} 1\n\\"}} {}"#,
            odd.now().timing.unwrap().run_time.mean.as_secs_f64()
        ),
        "# TYPE oxpool_run_time_seconds histogram",
        &format!("oxpool_max_workers{{pool=\"{}\"}} +Inf", plain.name()),
    ];
    for line in lines {
        assert_eq!(text.lines().filter(|&written| written == line).count(), 1, "{line}");
    }
    assert!(text.lines().all(|line| line.starts_with("# ") || line.starts_with("oxpool_")));
    assert!(prometheus_text(&[&odd, &odd]).unwrap_err().to_string().contains("name"));
}

#[test]
fn the_alarm_names_each_stuck_task_and_its_worker_once() {
    let log = Log::default();
    let seen = log.clone();
    let pool =
        pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns).on_stuck(2 * MS, move |stuck| {
            let is_ours = stuck.name().unwrap().contains("the_alarm_names_each_stuck_task");
            seen.add(format!("{:?} {is_ours} {}", stuck.worker, stuck.running_for > 2 * MS));
        }));
    for round in 1..=2 {
        let (gate, seen) = (Gate::default(), log.clone());
        let held = gate.clone();
        pool.execute(move || held.pass()).unwrap();
        until(|| log.get().len() == 2 * round - 1);
        pool.execute(move || until(|| seen.get().len() == 2 * round)).unwrap();
        gate.open();
        pool.idle();
        // Long enough for the alarm to fall asleep with nothing to watch.
        oxpool::sleep(10 * MS).unwrap();
    }
    pool.terminate();
    assert_eq!(log.get(), ["Some(\"oxpool-1\") true true", "None true true"].repeat(2));
}

#[test]
fn the_alarm_is_silent_about_tasks_that_end_in_time() {
    let alarms = Counter::default();
    let count = alarms.adder();
    let pool = pool(Config::fixed(2).on_stuck(HOUR, move |_| count()));
    (0..1000).for_each(|_| pool.execute(|| ()).unwrap());
    assert_eq!((pool.terminate().completed, alarms.get()), (1000, 0));
    assert!(
        Config::single()
            .on_stuck(NOW, |_| ())
            .check()
            .unwrap_err()
            .to_string()
            .contains("threshold")
    );
}

#[test]
fn each_task_is_timed_from_its_own_submission_whatever_leaves_the_queue_before_it() {
    let pool = pool(Config::new(1, 1, 600).timing(true).rejection(oxpool::Policy::DiscardOldest));
    let gate = pool.occupy(1);
    (0..600).for_each(|_| pool.execute(|| ()).unwrap());
    let begun = std::time::Instant::now();
    until(|| begun.elapsed() > 50 * MS);
    // These evict all the others.
    let before = std::time::Instant::now();
    for n in 0..700 {
        if n % 3 == 0 { drop(pool.submit(|| ()).unwrap()) } else { pool.execute(|| ()).unwrap() }
    }
    let after = std::time::Instant::now();
    until(|| after.elapsed() > 5 * MS);
    gate.open();
    let waits = pool.idle().timing.unwrap().queue_wait;
    assert_eq!(waits.count, 601);
    assert!(waits.p50 >= 5 * MS && waits.mean >= 4 * MS, "{waits:?}");
    assert!(waits.p99 <= before.elapsed() * 9 / 8, "{waits:?}");
}

#[test]
fn times_count_from_the_task_and_not_from_the_pool_with_any_other_feature() {
    let (alarm, longest) = (Gate::default(), std::sync::Arc::new(std::sync::OnceLock::new()));
    let (ring, noted) = (alarm.clone(), longest.clone());
    let timed = Config::fixed(1).timing(true);
    let with_alarm =
        timed.clone().on_stuck(MS, move |stuck| (_ = noted.set(stuck.running_for), ring.open()).1);
    let pools = [with_alarm, timed.clone().before_task(|_| ()), timed].map(pool);
    pools.iter().for_each(|pool| _ = pool.prestart());
    oxpool::sleep(100 * MS).unwrap();
    let start = std::time::Instant::now();
    for (pool, priority) in pools.iter().flat_map(|pool| [(pool, 0), (pool, 1)]) {
        let held = alarm.clone();
        pool.with_options(oxpool::TaskOptions::new().priority(priority))
            .execute(move || held.pass())
            .unwrap();
    }
    for times in pools.map(|pool| pool.idle().timing.unwrap()) {
        assert_eq!(times.run_time.count, 2);
        assert!(times.queue_wait.max.max(*longest.get().unwrap()) <= start.elapsed(), "{times:?}");
    }
}

#[test]
fn the_alarm_forgets_a_task_that_has_ended() {
    let (alarms, ring) = (Counter::default(), Gate::default());
    let (count, held, limit) = (alarms.clone(), ring.clone(), 30 * MS);
    let pool = pool(Config::fixed(1).on_stuck(limit, move |stuck| {
        count.add();
        if stuck.name() == Some(std::any::type_name::<Probe>()) {
            return;
        }
        ring.open();
    }));
    let start = std::time::Instant::now();
    pool.execute_job(Log::default().probe("quick")).unwrap();
    pool.idle();
    let was_in_time = start.elapsed() < limit;
    pool.submit(move || held.pass()).unwrap().wait().unwrap();
    assert!(alarms.get() == 1 || !was_in_time);
}

#[test]
fn the_pool_advises_a_worker_for_each_cpu_for_tasks_that_never_block() {
    let pool = pool(Config::fixed(1).timing(true));
    let compute = || (0..20_000).for_each(|step| _ = std::hint::black_box(step));
    // Time that a hypervisor takes looks like blocking, so this waits for the sum to outweigh it.
    pool.until(|stats| {
        pool.submit(compute).unwrap().wait().unwrap();
        let advice = stats.timing.unwrap().recommended_workers;
        advice.is_some_and(|workers| workers < 2 * oxpool::cpu_count())
    });
}

#[test]
fn timing_hooks_and_the_alarm_each_see_a_queued_task_whichever_others_are_on() {
    for [timing, hooks, alarm] in (1..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
        let (mut config, hooked, rung) =
            (Config::fixed(1).timing(timing), Counter::default(), Gate::default());
        let (add, ring) = (hooked.adder(), rung.clone());
        if hooks {
            config = config.before_task(move |_| add());
        }
        if alarm {
            config = config.on_stuck(MS, move |_| ring.open());
        } else {
            rung.open();
        }
        let pool = pool(config);
        pool.prestart().unwrap();
        pool.execute(move || rung.pass()).unwrap();
        let runs = pool.idle().timing.map(|times| times.run_time.count);
        assert_eq!((runs, hooked.get()), (timing.then_some(1), hooks.into()));
    }
}

#[test]
fn what_a_thread_did_between_two_pools_does_not_count_toward_the_advice() {
    let (sender, threads) = std::sync::mpsc::channel::<oxpool::PoolThread>();
    let config = Config::fixed(1).timing(true).thread_factory(move |thread| {
        sender.send(thread).unwrap();
        Ok(Box::new(()))
    });
    std::thread::spawn(move || {
        for thread in threads {
            thread.run();
            let start = std::time::Instant::now();
            while start.elapsed() < 20 * MS {}
        }
    });
    for _ in 0..2 {
        let pool = pool(config.clone());
        pool.execute(|| oxpool::sleep(20 * MS).unwrap()).unwrap();
        let advice = pool.idle().timing.unwrap().recommended_workers.unwrap();
        assert!(advice > 3 * oxpool::cpu_count(), "{advice}");
    }
}
