//! A farm and a night whose cause is known, drawn from a seed.

use std::collections::BTreeSet;

use gfxfarm_jobs::report::Answer;
use gfxfarm_jobs::result::CaseIndex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::policy::tests::machine::{Act, Seconds};

/// A healthy device faults for no reason in this share of its cases, and at least in one night of five.
const BACKGROUND_FAULTS: f64 = 0.0003;
/// As rocblas-test's.
const DEAR: Seconds = Seconds { start: 80.0, case: 0.01 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Nothing,
    /// One case in 2,000 faults once, in place of the faults at random.
    OneOffs,
    /// Thirty cases take 21 s.
    SlowCases,
    /// A volunteer takes 20 s a case.
    SlowVolunteer,
    /// Every device faults in 30% of its cases.
    SickPool,
    /// One of several devices goes wrong in 30% of its cases.
    BadDevice,
    /// The same, in 30% to 100%.
    WorseDevice,
    /// One owner's two machines fail a tenth of the cases.
    BadOwner,
    /// One owner's two machines break.
    BrokenOwner,
    /// One case crashes on one of several hosts.
    OneHost,
    /// Ten cases fail on the hosts with a new driver: one of them, or all.
    ChangedMachine,
    /// One case gives a wrong result 30% of the time.
    Race,
    /// One case goes wrong every time.
    Defect,
    /// Up to 1% of the cases do.
    ManyDefects,
    DefectAndBadDevice,
    /// One case always faults, and one in 2,000 does once.
    DefectAndOneOffs,
    /// The third case fails, and so does all that follows it in its process.
    FailingSpoiler,
    /// The first case passes, and all that follows it in its process fails.
    PassingSpoiler,
    /// Four cases always fault, except for a volunteer who passes everything.
    Liar,
    /// One host lists twice the cases, and one of those fails.
    OtherListing,
}

use Cause::*;

pub const CAUSES: [Cause; 20] = [
    Nothing,
    OneOffs,
    SlowCases,
    SlowVolunteer,
    SickPool,
    BadDevice,
    WorseDevice,
    BadOwner,
    BrokenOwner,
    OneHost,
    ChangedMachine,
    Race,
    Defect,
    ManyDefects,
    DefectAndBadDevice,
    DefectAndOneOffs,
    FailingSpoiler,
    PassingSpoiler,
    Liar,
    OtherListing,
];

impl Cause {
    pub fn is_farm_healthy(self) -> bool {
        self < SickPool
    }

    pub fn is_build_sound(self) -> bool {
        self < Race
    }

    /// `None` where no failure is either's alone, or no experiment could tell.
    pub fn right_answer(self) -> Option<Answer> {
        match self {
            Nothing | OneOffs | SlowCases | SlowVolunteer | SickPool | Race | OtherListing => None,
            _ if self.is_build_sound() => Some(Answer::Machine),
            _ => Some(Answer::Build),
        }
    }
}

/// One execution of a case.
pub struct Execution<'a> {
    pub host: usize,
    pub gpu: usize,
    pub case: CaseIndex,
    /// What its process has run, in ascending order.
    pub after: &'a [CaseIndex],
    pub is_new_build: bool,
}

#[derive(Clone)]
pub struct Scenario {
    pub cause: Cause,
    pub hosts: usize,
    pub gpus: usize,
    /// So many of the first hosts belong to one volunteer.
    pub volunteers: usize,
    /// So many of the first hosts have a new driver.
    pub changed: usize,
    pub cases: u32,
    pub seconds: Seconds,
    pub has_baseline: bool,
    /// Whether the cause has made any execution fail.
    pub has_shown: bool,
    culprits: BTreeSet<CaseIndex>,
    defect: Act,
    /// What the first GPU of the first host does, and how often, if it is bad.
    ailment: (Act, f64),
    has_faulted: BTreeSet<CaseIndex>,
    random: StdRng,
}

impl Scenario {
    pub fn new(seed: u64) -> Scenario {
        let mut random = StdRng::seed_from_u64(seed);
        let cause = CAUSES[seed as usize % CAUSES.len()];
        // These periods are prime to the number of causes, so each cause meets each size.
        let cases = match cause {
            SickPool => random.random_range(100..500),
            _ if seed % 499 == 12 => 600_000,
            _ if seed % 199 == 15 => 100_000,
            _ if seed % 49 == 1 => 20_000,
            OneOffs | DefectAndOneOffs => random.random_range(4000..8000),
            _ => (100.0 * 20_f64.powf(random.random())) as u32,
        };
        let volunteers = match cause {
            BadOwner | BrokenOwner => 2,
            SlowVolunteer | Liar => 1,
            _ => 0,
        };
        let least = volunteers + 1 + usize::from(matches!(cause, OneHost | OtherListing));
        let hosts = least.max(*[1, 1, 2, 3, 4, 6].choose(&mut random).unwrap());
        let needs_a_peer = hosts == 1 && Scenario::has_bad_device(cause);
        let cheap = Seconds { start: 0.2, case: (100.0 / cases as f32).max(0.01) };
        let culprits = match cause {
            ManyDefects => random.random_range(1..=cases / 100),
            SlowCases => 30,
            ChangedMachine => 10,
            Liar => 4,
            _ => 1,
        };
        let rate = if cause == BadDevice { 0.3 } else { random.random_range(0.3..=1.0) };
        Scenario {
            cause,
            hosts,
            gpus: if needs_a_peer { 2 } else { *[1, 1, 2].choose(&mut random).unwrap() },
            volunteers,
            changed: usize::from(cause == ChangedMachine)
                * *[1, hosts].choose(&mut random).unwrap(),
            cases,
            seconds: if random.random_bool(0.2) && cause != OtherListing { DEAR } else { cheap },
            has_baseline: matches!(cause, SlowCases | ChangedMachine) || random.random_bool(0.5),
            has_shown: false,
            culprits: (0..culprits).map(|_| random.random_range(0..cases)).collect(),
            defect: *[Act::Wrong, Act::Crash, Act::Fault, Act::Hang].choose(&mut random).unwrap(),
            ailment: (*[Act::Wrong, Act::Fault, Act::Hang].choose(&mut random).unwrap(), rate),
            has_faulted: BTreeSet::new(),
            random,
        }
    }

    fn has_bad_device(cause: Cause) -> bool {
        matches!(cause, BadDevice | WorseDevice | DefectAndBadDevice)
    }

    pub fn are_starts_cheap(&self) -> bool {
        self.seconds.start < DEAR.start
    }

    pub fn is_healthy(&self, host: usize, gpu: usize) -> bool {
        match self.cause {
            BadOwner | BrokenOwner | Liar => host >= self.volunteers,
            cause if Scenario::has_bad_device(cause) => (host, gpu) != (0, 0),
            _ => host >= self.changed,
        }
    }

    pub fn listed_on(&self, host: usize) -> u32 {
        if self.cause == OtherListing && host == 1 { 2 * self.cases } else { self.cases }
    }

    pub fn act(&mut self, execution: &Execution) -> Act {
        let is_lying = self.cause == Liar && execution.host < self.volunteers;
        if execution.case >= self.listed_on(execution.host) {
            return Act::Omit;
        }
        if is_lying {
            return Act::Pass;
        }
        let of_build = if execution.is_new_build { self.of_build(execution) } else { Act::Pass };
        let act = if of_build == Act::Pass { self.of_machine(execution) } else { of_build };
        self.has_shown |=
            of_build != Act::Pass || (self.cause.is_build_sound() && act != Act::Pass);
        let background = BACKGROUND_FAULTS.max(0.2 / f64::from(self.cases));
        let has_background = act == Act::Pass && !matches!(self.cause, OneOffs | DefectAndOneOffs);
        if has_background { Act::Fault.when(self.random.random_bool(background)) } else { act }
    }

    fn of_build(&mut self, &Execution { case, after, .. }: &Execution) -> Act {
        let is_culprit = self.culprits.contains(&case);
        match self.cause {
            SlowCases => Act::Take(21.0).when(is_culprit),
            Race => Act::Wrong.when(is_culprit && self.random.random_bool(0.3)),
            Defect | ManyDefects | DefectAndBadDevice => self.defect.when(is_culprit),
            DefectAndOneOffs | Liar => Act::Fault.when(is_culprit),
            FailingSpoiler => Act::Wrong.when(case == 2 || after.binary_search(&2).is_ok()),
            PassingSpoiler => Act::Wrong.when(after.first() == Some(&0)),
            OtherListing => Act::Wrong.when(case == self.cases + self.cases / 2),
            _ => Act::Pass,
        }
    }

    fn of_machine(&mut self, &Execution { host, gpu, case, .. }: &Execution) -> Act {
        let is_culprit = self.culprits.contains(&case);
        match self.cause {
            OneOffs | DefectAndOneOffs => {
                Act::Fault.when(case % 2000 == 0 && self.has_faulted.insert(case))
            }
            SlowVolunteer => Act::Take(20.0).when(host == 0),
            SickPool => Act::Fault.when(self.random.random_bool(0.3)),
            OneHost => Act::Crash.when(is_culprit && host == 0),
            _ if self.is_healthy(host, gpu) => Act::Pass,
            BadOwner => Act::Wrong.when(case % 10 == 3),
            BrokenOwner => Act::Wedge,
            ChangedMachine => Act::Wrong.when(is_culprit),
            _ => self.ailment.0.when(self.random.random_bool(self.ailment.1)),
        }
    }

    /// The other method: four fixed shards of the first host's listing, each rerun on any device up
    /// to three times, and passed by one clean try.
    pub fn passes_by_reruns(mut self) -> bool {
        (0..4).all(|shard| {
            let cases = Vec::from_iter((shard..self.cases).step_by(4));
            (0..=3).any(|_| {
                let host = self.random.random_range(0..self.hosts);
                let gpu = self.random.random_range(0..self.gpus);
                cases.iter().enumerate().all(|(position, &case)| {
                    let after = &cases[..position];
                    let act = self.act(&Execution { host, gpu, case, after, is_new_build: true });
                    matches!(act, Act::Pass | Act::Take(_))
                })
            })
        })
    }
}
