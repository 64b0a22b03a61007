//! What the scheduler does in each situation that it has a rule for.

use std::collections::{BTreeMap, BTreeSet};

use coordinator::{
    Job, JobKind,
    scheduler::{Ending, Event, Finish, Policy},
};
use trial::FailureKind;

use crate::world::{SOUND, Snapshot, World, shape};

/// A world whose contexts take one step, and whose lanes behave as `lane` says.
fn world(
    changes: u32,
    repeats: u32,
    slots: &[u32],
    mut lane: impl FnMut(&Snapshot) -> (u32, Ending) + 'static,
) -> World {
    let behaviour =
        move |at: &Snapshot| if at.job.kind == JobKind::Lane { lane(at) } else { (1, SOUND) };
    World::new(shape(changes, 2, repeats), Policy::default(), behaviour).with_machines(slots)
}

fn errors(world: &World) -> usize {
    world.lanes().filter(|(_, failure)| failure.is_some()).count()
}

#[test]
fn a_few_changes_fill_a_large_fleet() {
    let mut world = world(5, 1000, &[10; 100], |_| (60, SOUND));
    (0..6).for_each(|_| world.step());
    assert!(world.machines.iter().all(|machine| machine.running.len() == 10));
    let repeats: BTreeSet<_> = world.lane_calls().map(|(.., lane)| lane.repeat).collect();
    assert_eq!(repeats, (1..=100).collect());
}

#[test]
fn a_change_stays_with_the_worker_that_holds_its_base() {
    let mut world = world(40, 10, &[2; 4], |_| (3, SOUND));
    world.run(|_| {});
    let copies: BTreeSet<_> =
        world.calls.iter().map(|&(_, machine, job)| (machine, job.change)).collect();
    assert!(copies.len() <= 60, "{} copies of 40 bases; chance would make about 150", copies.len());
}

#[test]
fn a_pair_starts_together_in_an_order_drawn_from_the_seed() {
    let mut world = world(20, 5, &[3, 3, 1], |at| (5 + (at.job.change + at.step) % 20, SOUND));
    world.run(|_| {});
    let mut starts = BTreeMap::<_, Vec<_>>::new();
    for (step, _, lane) in world.lane_calls() {
        starts.entry((lane.change, lane.repeat)).or_default().push((step, lane.arm));
    }
    let mut reference_first = 0;
    for (&(change, repeat), starts) in &starts {
        let (gap, first) = (starts[1].0 - starts[0].0, world.shape.arm_order(change, repeat)[0]);
        assert!(gap < 20 && (gap == 0 || starts[0].1 == first), "{starts:?}");
        reference_first += usize::from(first == 0);
    }
    assert!((35..=65).contains(&reference_first), "{reference_first} of 100");
}

#[test]
fn a_run_that_winds_down_leaves_whole_pairs_spread_over_the_changes() {
    let mut world = world(7, 100, &[3, 2], |at| (2 + at.step % 5, SOUND));
    let finish = world.run(|world| {
        if world.step == 60 {
            world.tell(Event::WindDown);
        }
    });
    assert_eq!(finish, Finish::WoundDown);
    let mut pairs = [0; 7];
    for (lane, _) in world.lanes() {
        assert!(world.results.contains_key(&Job { arm: 1 - lane.arm, ..lane }));
        pairs[lane.change as usize] += u32::from(lane.arm);
    }
    let (fewest, most) = (pairs.iter().min().unwrap(), pairs.iter().max().unwrap());
    assert!(*fewest > 0 && most - fewest <= 1, "{pairs:?}");
}

#[test]
fn a_silent_worker_loses_its_jobs_and_its_late_result_counts_once() {
    let mut world = world(1, 2, &[2, 2], |at| (if at.step < 10 { 20 } else { 100 }, SOUND));
    let finish = world.run(|world| world.machines[0].cut_off = (8..70).contains(&world.step));
    assert_eq!(finish, Finish::Complete);
    world.assert_complete();
    assert_eq!(world.lane_calls().count(), 6, "its two lanes were given to the other worker");
    assert!(world.step < 75, "and its own results ended them");
}

#[test]
fn a_broken_worker_is_set_aside_and_costs_no_lane() {
    for kind in
        [FailureKind::Agent, FailureKind::Setup, FailureKind::Authentication, FailureKind::Server]
    {
        let mut world = world(30, 4, &[4, 4, 4], move |at| match at.machine {
            0 => (1, Ending::Failed(kind)),
            _ => (30, SOUND),
        });
        assert_eq!(world.run(|_| {}), Finish::Complete, "{kind}");
        world.assert_complete();
        assert_eq!((errors(&world), &world.set_aside), (0, &[0].into()), "{kind}");
        let wasted = world.lane_calls().filter(|&(_, machine, _)| machine == 0).count();
        assert!(wasted < 20, "{kind}: {wasted}");
    }
}

#[test]
fn a_mended_worker_comes_back() {
    let mut world = world(30, 20, &[4, 4], |at| match (at.machine, at.step) {
        (0, ..50) => (1, Ending::Failed(FailureKind::Setup)),
        _ => (5, SOUND),
    });
    world.run(|_| {});
    assert_eq!((errors(&world), &world.set_aside), (0, &[0].into()));
    assert!(
        world.lane_calls().filter(|&(step, machine, _)| machine == 0 && step > 50).count() > 300
    );
}

#[test]
fn a_lane_that_fails_everywhere_is_an_error_and_a_timeout_is_never_run_again() {
    let mut world = world(10, 1, &[2, 2], |at| match (at.job.change, at.job.arm) {
        (3, 0) => (1, Ending::Failed(FailureKind::Server)),
        (4, 0) => (1, Ending::Failed(FailureKind::Agent)),
        (5, 0) => (1, Ending::Failed(FailureKind::Timeout)),
        _ => (1, SOUND),
    });
    let calls = |world: &World| {
        [3, 4, 5].map(|change| {
            world.lane_calls().filter(|&(.., job)| job == Job::lane(change, 0, 1)).count()
        })
    };
    assert_eq!(world.run(|_| {}), Finish::Complete);
    assert_eq!((errors(&world), calls(&world)), (3, [9, 1, 1]));
    assert!(world.step > 255, "the waits double");
    world.restart();
    world.run(|_| {});
    assert_eq!((errors(&world), calls(&world)), (3, [18, 2, 1]));
}

#[test]
fn an_hour_of_rate_limits_slows_the_fleet_and_costs_no_lane() {
    let limited = 100..3700;
    let outage = limited.clone();
    let mut world = world(50, 20, &[8; 5], move |at| {
        if outage.contains(&at.step) {
            (1, Ending::Failed(FailureKind::RateLimit))
        } else {
            (20, SOUND)
        }
    });
    assert_eq!(world.run(|_| {}), Finish::Complete);
    assert_eq!(errors(&world), 0);
    let refused = world.lane_calls().filter(|(step, ..)| limited.contains(step)).count();
    assert!(refused < 200, "{refused} calls");
    assert!(
        world.step < limited.end + 1400,
        "it recovers: the rest takes 1,000 steps at full speed"
    );
}

#[test]
fn a_run_whose_lanes_fail_alike_stops_within_a_few() {
    let cases = [
        (FailureKind::Authentication, 0, 2),
        (FailureKind::Quota, 40, 2),
        (FailureKind::Agent, 0, 2),
        (FailureKind::Setup, 0, 2),
        (FailureKind::Agent, 0, 1),
    ];
    for (kind, from_step, broken_arms) in cases {
        let mut world = world(100, 10, &[2, 2], move |at| {
            if at.step >= from_step && at.job.arm < broken_arms {
                (1, Ending::Failed(kind))
            } else {
                (3, SOUND)
            }
        });
        assert!(matches!(world.run(|_| {}), Finish::Halted(_)), "{kind}");
        let late_calls = world.lane_calls().filter(|&(step, ..)| step >= from_step).count();
        assert!(late_calls <= 16 && errors(&world) > 0, "{kind}: {late_calls}");
    }
}

#[test]
fn quick_failures_among_slow_successes_stop_nothing() {
    let mut world = world(200, 1, &[100], |at| match at.job.change % 10 {
        0 => (1, Ending::Failed(FailureKind::Agent)),
        _ => (60, SOUND),
    });
    assert_eq!((world.run(|_| {}), errors(&world)), (Finish::Complete, 40));
}

#[test]
fn a_failed_context_keeps_only_its_own_change_from_running() {
    let behaviour = |at: &Snapshot| match (at.job.kind, at.job.change) {
        (JobKind::Context, 2) => (1, Ending::Failed(FailureKind::Context)),
        _ => (1, SOUND),
    };
    let mut world = World::new(shape(4, 2, 3), Policy::default(), behaviour).with_machines(&[2]);
    assert_eq!(world.run(|_| {}), Finish::Complete);
    let changes: BTreeSet<_> = world.lanes().map(|(lane, _)| lane.change).collect();
    assert_eq!((changes, world.lanes().count()), ([0, 1, 3].into(), 18));
}

#[test]
fn a_job_survives_the_wire_and_lanes_sort_as_in_a_report() {
    let kinds =
        [JobKind::Context, JobKind::Validation, JobKind::OwnTest, JobKind::CrossTest { on: 63 }];
    for kind in kinds {
        let job = Job { kind, change: (1 << 20) - 1, arm: 63, repeat: 5_000_000 };
        assert_eq!(Job::from_key(job.key()), Some(job));
    }
    assert_eq!(Job::from_key(u64::MAX), None);
    assert!(
        [Job::lane(0, 0, 9), Job::lane(0, 1, 1), Job::lane(1, 0, 1)]
            .is_sorted_by_key(|job| job.key())
    );
}
