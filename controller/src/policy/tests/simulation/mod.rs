//! Farms with known causes, judged by the real policy and by "rerun the failed shard up to three
//! times". `--nocapture` shows the table, and `GFXFARM_SIMULATED_FARMS` sets how many there are.

mod night;
mod scenario;

use std::fmt;

use gfxfarm_jobs::report::Verdict;

use self::night::{Night, play};
use self::scenario::{CAUSES, Cause, Scenario};

const FARMS: u64 = 400;

struct Farm {
    seed: u64,
    scenario: Scenario,
    night: Night,
    passes_by_reruns: bool,
    /// Device time, as a multiple of that of the same night with no failure and so no retry.
    cost: Option<f64>,
}

/// So many out of so many.
struct Share(usize, usize);

impl Farm {
    fn new(seed: u64) -> Farm {
        let scenario = Scenario::new(seed);
        let night = play(&scenario, true);
        let is_priced = scenario.cause == Cause::ManyDefects && scenario.are_starts_cheap();
        let cost = is_priced.then(|| night.device_seconds / play(&scenario, false).device_seconds);
        Farm { seed, passes_by_reruns: scenario.clone().passes_by_reruns(), scenario, night, cost }
    }

    fn is(&self, verdict: Verdict) -> bool {
        self.night.verdict == verdict
    }

    /// `None` unless the night raised the question, and had a baseline.
    fn is_answer_right(&self) -> Option<bool> {
        let is_asked = self.scenario.has_baseline && self.night.has_shown;
        let right = self.scenario.cause.right_answer().filter(|_| is_asked)?;
        Some(self.night.answer == Some(right))
    }

    /// For each healthy device, whether it was quarantined.
    fn healthy_devices(&self) -> impl Iterator<Item = bool> {
        let Scenario { hosts, gpus, .. } = self.scenario;
        let all = (0..hosts).flat_map(move |host| (0..gpus).map(move |gpu| (host, gpu)));
        let healthy = all.filter(|&(host, gpu)| self.scenario.is_healthy(host, gpu));
        healthy.map(|device| self.night.quarantined.contains(&device))
    }
}

impl fmt::Display for Farm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scenario { cause, hosts, gpus, cases, seconds, has_baseline, .. } = self.scenario;
        let Night { verdict, answer, quarantined, story, .. } = &self.night;
        let (seed, start, cost) = (self.seed, seconds.start, self.cost);
        write!(f, "seed {seed}, {cause:?}, {hosts}x{gpus} GPUs, {cases} cases, start {start} s, ")?;
        write!(
            f,
            "baseline {has_baseline}: {verdict} {answer:?} {quarantined:?} {cost:.2?} {story}"
        )
    }
}

impl Share {
    fn of(all: impl Iterator<Item = bool>) -> Share {
        all.fold(Share(0, 0), |Share(some, all), is_so| Share(some + usize::from(is_so), all + 1))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.0, self.1)
    }
}

fn simulate(farms: u64) -> Vec<Farm> {
    let threads = std::thread::available_parallelism().unwrap().get();
    let next = std::sync::atomic::AtomicU64::new(0);
    let take =
        || Some(next.fetch_add(1, std::sync::atomic::Ordering::Relaxed)).filter(|&it| it < farms);
    std::thread::scope(|scope| {
        let work = || Vec::from_iter(std::iter::from_fn(take).map(Farm::new));
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

fn print_table(farms: &[Farm]) {
    println!(
        "| Cause | Farms | Showed | Passed, inconclusive, failed | Reruns: passed, failed | Right answers |"
    );
    for cause in CAUSES {
        let its = || farms.iter().filter(|farm| farm.scenario.cause == cause);
        let [passed, inconclusive, failed] =
            [Verdict::Passed, Verdict::Inconclusive, Verdict::Failed]
                .map(|verdict| its().filter(|farm| farm.is(verdict)).count());
        let Share(reruns, all) = Share::of(its().map(|farm| farm.passes_by_reruns));
        let showed = its().filter(|farm| farm.night.has_shown).count();
        let right = Share::of(its().filter_map(Farm::is_answer_right));
        println!(
            "| {cause:?} | {all} | {showed} | {passed}, {inconclusive}, {failed} | {reruns}, {} | {right} |",
            all - reruns
        );
    }
}

#[test]
fn farms_with_known_causes_are_judged_within_each_bound() {
    let count = std::env::var("GFXFARM_SIMULATED_FARMS").map_or(FARMS, |it| it.parse().unwrap());
    let farms = simulate(count);
    print_table(&farms);

    let mut missed = Vec::new();
    // `mistakes` gives an item for each chance that a farm had to make one.
    let mut check = |what: &'static str, bound: f64, mistakes: &dyn Fn(&Farm) -> Vec<bool>| {
        let share = Share::of(farms.iter().flat_map(mistakes));
        println!("{what}: {share}");
        farms
            .iter()
            .filter(|it| mistakes(it).contains(&true))
            .take(5)
            .for_each(|it| println!("  {it}"));
        assert!(share.1 > 0, "no farm could have had {what}");
        missed.extend((share.0 > 0 && share.0 as f64 >= bound * share.1 as f64).then_some(what));
    };
    let among =
        |is_counted: bool, is_mistake: bool| Vec::from_iter(is_counted.then_some(is_mistake));
    let is_steady = |farm: &Farm| match farm.scenario.cause {
        Cause::Liar | Cause::PassingSpoiler => farm.night.has_shown,
        cause => cause > Cause::Race,
    };
    let is_sound = |farm: &Farm| farm.scenario.cause.is_build_sound();
    check("false passes", 0.0, &|it| among(is_steady(it), it.is(Verdict::Passed)));
    check("false failures", 0.005, &|it| among(is_sound(it), it.is(Verdict::Failed)));
    check("sound builds on healthy farms inconclusive", 0.02, &|it| {
        among(it.scenario.cause.is_farm_healthy(), it.is(Verdict::Inconclusive))
    });
    check("healthy devices quarantined", 0.001, &|it| it.healthy_devices().collect());
    check("devices that fail 30% left in service", 0.05, &|it| {
        among(it.scenario.cause == Cause::BadDevice, !it.night.quarantined.contains(&(0, 0)))
    });
    check("wrong answers", 0.05, &|it| Vec::from_iter(it.is_answer_right().map(|right| !right)));
    check("nights that cost 10% more", 1.0, &|it| Vec::from_iter(it.cost.map(|cost| cost >= 1.1)));

    let costs = Vec::from_iter(farms.iter().filter_map(|farm| farm.cost));
    let mean = costs.iter().sum::<f64>() / costs.len() as f64;
    println!(
        "device time: {mean:.3} times on average, {:.3} at most",
        costs.into_iter().fold(0.0, f64::max)
    );
    let by_reruns = |is_counted: &dyn Fn(&Farm) -> bool, passes: bool| {
        Share::of(farms.iter().filter(|it| is_counted(it)).map(|it| it.passes_by_reruns == passes))
    };
    println!(
        "reruns: {} false passes, {} false failures",
        by_reruns(&is_steady, true),
        by_reruns(&is_sound, false)
    );
    assert!(missed.is_empty() && mean < 1.1, "out of bounds: {missed:?}, device time {mean}");
}
