//! Thousands of seeded schedules of crashes, partitions, duplicates and restarts.

use std::{collections::BTreeSet, time::Duration};

use coordinator::{
    JobKind,
    scheduler::{Ending, Finish, Policy},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trial::FailureKind;

use crate::world::{SOUND, World, shape};

const POLICY: Policy =
    Policy { lease: Duration::from_secs(5), retries: 20, retry_delay: Duration::from_secs(1) };

fn random_world(rng: &mut ChaCha8Rng, failure_rate: f64) -> World {
    let mut fate = ChaCha8Rng::seed_from_u64(rng.random());
    let shape = shape(rng.random_range(1..5), rng.random_range(2..4), rng.random_range(1..4));
    let slots: Vec<u32> = (0..rng.random_range(1..5)).map(|_| rng.random_range(1..4)).collect();
    let mut world = World::new(shape, POLICY, move |at| {
        let kinds: &[FailureKind] = match at.job.kind {
            JobKind::Lane => &[
                FailureKind::RateLimit,
                FailureKind::Server,
                FailureKind::Setup,
                FailureKind::Agent,
                FailureKind::Timeout,
            ],
            _ => &[FailureKind::Setup],
        };
        let ending = match (fate.random_bool(failure_rate), fate.random_range(0..=kinds.len())) {
            (false, _) => SOUND,
            (true, pick) => kinds.get(pick).map_or(Ending::Returned, |&kind| Ending::Failed(kind)),
        };
        (fate.random_range(1..9), ending)
    });
    world.graded = rng.random();
    world.with_machines(&slots)
}

#[test]
fn every_lane_ends_with_exactly_one_result() {
    let mut repeated = 0;
    for seed in 0..3000 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut world = random_world(&mut rng, 0.2);
        let mut meddle = |world: &mut World| {
            let at = rng.random_range(0..world.machines.len());
            match rng.random_range(0..40) {
                0 => world.restart(),
                1 => world.crash(at),
                2..=4 => world.disconnect(at),
                5..=7 => world.machines[at].cut_off = true,
                8..=14 => world.machines[at].cut_off = false,
                _ => {}
            }
        };
        // Bad luck can look like a broken arm. The user would then resume.
        while world.run(&mut meddle) != Finish::Complete {
            world.restart();
        }
        world.assert_complete();
        repeated += world.lane_calls().count() - world.lanes().count();
    }
    assert!(repeated > 3000, "the faults must have cost attempts, and cost {repeated}");
}

#[test]
fn restarts_and_dropped_connections_repeat_no_call() {
    for seed in 0..1000 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut world = random_world(&mut rng, 0.0);
        let finish = world.run(|world| match rng.random_range(0..10) {
            0 => world.restart(),
            1 => world.disconnect(rng.random_range(0..world.machines.len())),
            _ => {}
        });
        assert_eq!(finish, Finish::Complete);
        world.assert_complete();
        let jobs: BTreeSet<_> = world.calls.iter().map(|&(.., job)| job).collect();
        assert_eq!(jobs.len(), world.calls.len(), "seed {seed}");
    }
}
