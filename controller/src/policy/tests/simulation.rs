//! A thousand farms with known causes, judged by the real policy and by "rerun the failed shard up
//! to three times". Run with `--nocapture` for the table.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::policy::journal::Event;

const FARMS: u64 = 1000;
const FIXED_SHARDS: usize = 4;
const RERUNS: usize = 3;
/// How often a healthy device faults for no reason.
const BACKGROUND_FAULTS: f64 = 0.002;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Nothing,
    /// One of two or more devices goes wrong in 30% to 100% of its cases.
    BadDevice,
    /// Every device faults in 30% of its cases.
    SickPool,
    /// One case goes wrong every time.
    Defect,
    /// The same, on a farm that also has a bad device.
    DefectAndBadDevice,
    /// One case gives a wrong result 30% of the time.
    Race,
}

#[derive(Clone)]
struct Scenario {
    cause: Cause,
    hosts: usize,
    gpus: usize,
    cases: u32,
    culprit: u32,
    defect: Act,
    /// What the first GPU of the first host does, and how often, if it is bad.
    ailment: (Act, f64),
    random: StdRng,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    farms: u32,
    verdicts: [u32; 3],
    baseline_failed: u32,
    healthy_devices: u32,
    wrongly_quarantined: u32,
}

impl Scenario {
    fn new(seed: u64) -> Scenario {
        use Cause::*;
        let mut random = StdRng::seed_from_u64(seed);
        let cause =
            [Nothing, BadDevice, SickPool, Defect, DefectAndBadDevice, Race][seed as usize % 6];
        let (hosts, cases) =
            (*[1, 1, 2, 3, 4, 6].choose(&mut random).unwrap(), random.random_range(30..150));
        let needs_a_peer = hosts == 1 && matches!(cause, BadDevice | DefectAndBadDevice);
        Scenario {
            cause,
            hosts,
            gpus: if needs_a_peer { 2 } else { *[1, 1, 2].choose(&mut random).unwrap() },
            cases,
            culprit: random.random_range(0..cases),
            defect: *[Act::Wrong, Act::Crash, Act::Fault, Act::Hang].choose(&mut random).unwrap(),
            ailment: (
                *[Act::Wrong, Act::Fault, Act::Hang].choose(&mut random).unwrap(),
                random.random_range(0.3..=1.0),
            ),
            random,
        }
    }

    fn is_bad(&self, host: &str, gpu: usize) -> bool {
        matches!(self.cause, Cause::BadDevice | Cause::DefectAndBadDevice)
            && (host, gpu) == ("h0", 0)
    }

    fn act(&mut self, host: &str, gpu: usize, case: u32) -> Act {
        match self.cause {
            Cause::Defect | Cause::DefectAndBadDevice if case == self.culprit => self.defect,
            Cause::Race if case == self.culprit => Act::Wrong.when(self.random.random_bool(0.3)),
            Cause::SickPool => Act::Fault.when(self.random.random_bool(0.3)),
            _ if self.is_bad(host, gpu) => {
                self.ailment.0.when(self.random.random_bool(self.ailment.1))
            }
            _ => Act::Fault.when(self.random.random_bool(BACKGROUND_FAULTS)),
        }
    }

    /// Each try of a fixed shard lands on any device, and one clean try passes it.
    fn baseline_passes(mut self) -> bool {
        (0..FIXED_SHARDS as u32).all(|shard| {
            (0..=RERUNS).any(|_| {
                let (host, gpu) = (
                    format!("h{}", self.random.random_range(0..self.hosts)),
                    self.random.random_range(0..self.gpus),
                );
                (shard..self.cases)
                    .step_by(FIXED_SHARDS)
                    .all(|case| self.act(&host, gpu, case) == Act::Pass)
            })
        })
    }

    fn play(self, tally: &mut Tally) {
        let mut own = self.clone();
        let mut world = World::new(self.cases, move |call| match call.step {
            Step::Case(case) => own.act(&call.host, call.gpu, case),
            _ => Act::Pass,
        });
        (0..self.hosts).for_each(|_| _ = world.add_host("gfx1100", self.gpus));
        let report = world.run(ONE_SUITE);

        let was_seen =
            world.log.iter().any(|(call, act)| call.is(self.culprit) && *act == Act::Wrong);
        if self.cause == Cause::Race && was_seen {
            let case = report.cases.iter().find(|case| case.name == format!("c{}", self.culprit));
            assert!(
                case.unwrap().status > Some(Status::Passed),
                "a race that was seen is plain passed"
            );
        }
        let blamed = world.journals[&report.run].iter().filter_map(|entry| match &entry.event {
            Event::Quarantined { device, .. } => Some(device),
            _ => None,
        });
        let wrongly =
            blamed.filter(|device| !self.is_bad(device.agent.as_str(), device.id.parse().unwrap()));
        tally.wrongly_quarantined += wrongly.count() as u32;
        tally.healthy_devices += (self.hosts * self.gpus) as u32 - u32::from(self.is_bad("h0", 0));
        tally.farms += 1;
        tally.verdicts[report.verdict.unwrap() as usize] += 1;
        tally.baseline_failed += u32::from(!self.baseline_passes());
    }
}

#[test]
fn a_thousand_farms_with_known_causes_are_judged_better_than_by_rerunning_shards() {
    let mut tallies: BTreeMap<Cause, Tally> = BTreeMap::new();
    for scenario in (0..FARMS).map(Scenario::new) {
        let tally = tallies.entry(scenario.cause).or_default();
        scenario.play(tally);
    }
    println!(
        "cause               farms | passed inconclusive failed | rerun: passed failed | wrongly quarantined"
    );
    for (cause, Tally { farms, verdicts: [passed, inconclusive, failed], baseline_failed, .. }) in
        &tallies
    {
        let (cause, tally) = (format!("{cause:?}"), tallies[cause]);
        println!(
            "{cause:<19} {farms:>5} | {passed:>6} {inconclusive:>12} {failed:>6} | {:>13} {baseline_failed:>6} | {} of {}",
            farms - baseline_failed,
            tally.wrongly_quarantined,
            tally.healthy_devices
        );
    }

    let sum = |causes: &[Cause], part: fn(&Tally) -> u32| {
        causes.iter().map(|cause| part(&tallies[cause])).sum::<u32>()
    };
    let (all, sound_builds) = (
        Vec::from_iter(tallies.keys().copied()),
        [Cause::Nothing, Cause::BadDevice, Cause::SickPool],
    );
    assert_eq!(
        sum(&[Cause::Defect, Cause::DefectAndBadDevice], |it| it.verdicts
            [Verdict::Passed as usize]),
        0
    );
    assert!(
        100 * sum(&sound_builds, |it| it.verdicts[Verdict::Failed as usize])
            < sum(&sound_builds, |it| it.farms)
    );
    assert!(100 * sum(&all, |it| it.wrongly_quarantined) < sum(&all, |it| it.healthy_devices));
    // Calling everything inconclusive would meet all three.
    assert!(
        10 * sum(&[Cause::Nothing], |it| it.verdicts[Verdict::Passed as usize])
            > 9 * tallies[&Cause::Nothing].farms
    );
    assert!(
        10 * sum(&[Cause::Defect], |it| it.verdicts[Verdict::Failed as usize])
            > 9 * tallies[&Cause::Defect].farms
    );
}
