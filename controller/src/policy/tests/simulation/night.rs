//! Plays a scenario through the real policy: the baseline's night, the run, and the gate.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use gfxfarm_jobs::report::{Answer, Report, Status, Verdict};
use gfxfarm_jobs::wire::GateReport;

use super::scenario::{Execution, Scenario};
use crate::policy::journal::Event;
use crate::policy::run::Run;
use crate::policy::tests::machine::{Act, Step};
use crate::policy::tests::world::{GOOGLETEST, World, report_of};

pub struct Night {
    /// The gate's.
    pub verdict: Verdict,
    pub has_shown: bool,
    /// To "build or machine?", if the night has just one.
    pub answer: Option<Answer>,
    /// Each as its host and GPU.
    pub quarantined: Vec<(usize, usize)>,
    /// The control's included.
    pub device_seconds: f64,
    pub story: String,
}

/// Unless `has_cause`, every case passes at once.
pub fn play(scenario: &Scenario, has_cause: bool) -> Night {
    let mut world = World::new(scenario.cases, |_| Act::Pass);
    (world.keeps_log, world.seconds) = (false, scenario.seconds);
    for host in 0..scenario.hosts {
        let owner = (host < scenario.volunteers).then(|| "owner".to_owned());
        world.add_host("gfx1100", scenario.gpus).caller.volunteer = owner;
    }
    let job = |build: &str| format!("# {build}\ntimeouts: {{run: 30d}}\n{GOOGLETEST}");
    let baseline = scenario.has_baseline.then(|| world.submit(&job("old")));
    let baseline = baseline.map(|id| world.score(&id));

    for gpu in world.machines[..scenario.changed].iter_mut().flat_map(|it| &mut it.gpus) {
        gpu.status.versions.insert("driver".into(), "2".into());
    }
    for host in (0..scenario.hosts).filter(|&host| scenario.listed_on(host) != scenario.cases) {
        world.list_on(host, scenario.listed_on(host));
    }
    let (new_job, shared) = (world.plan(&job("new")).job, Rc::new(RefCell::new(scenario.clone())));
    let own = Rc::clone(&shared);
    world.behave(move |call| match call.step {
        Step::Case(case) if has_cause => own.borrow_mut().act(&Execution {
            host: call.host[1..].parse().unwrap(),
            gpu: call.gpu,
            case,
            after: &call.after,
            is_new_build: call.job == new_job,
        }),
        _ => Act::Pass,
    });
    let id = world.submit(&job("new"));
    let run = world.score(&id);
    let has_shown = shared.borrow().has_shown;
    let gate = world.gate(&run, baseline.as_ref());

    let tonight = || world.journals.iter().filter(|(its, _)| **its >= id);
    let entries = tonight().flat_map(|(_, journal)| journal);
    let quarantined = entries.filter_map(|entry| match &entry.event {
        Event::Quarantined { device, .. } => {
            Some((device.agent.as_str()[1..].parse().unwrap(), device.id.parse().unwrap()))
        }
        _ => None,
    });
    let controls = tonight().skip(1).map(|(id, _)| device_seconds(&world.replay(id)));
    let report = report_of(&run.0, &world.listings());
    Night {
        verdict: gate.verdict.unwrap(),
        has_shown,
        answer: answer(&report, &gate),
        quarantined: quarantined.collect(),
        device_seconds: device_seconds(&run.0) + controls.sum::<f64>(),
        story: story(&report, &gate),
    }
}

/// That of all the gate's causes if it has any, and else that of most of the report's cases.
fn answer(report: &Report, gate: &GateReport) -> Option<Answer> {
    if let Some(first) = gate.causes.first().map(|cause| cause.blame.answer) {
        return gate.causes.iter().all(|cause| cause.blame.answer == first).then_some(first);
    }
    let mut counts = BTreeMap::<Answer, u32>::new();
    for blame in report.cases.iter().flat_map(|case| &case.blame) {
        *counts.entry(blame.answer).or_default() += 1;
    }
    // Every night has some background faults, and these are their answers.
    let is_definite = |answer| matches!(answer, Answer::Build | Answer::Machine);
    let most = counts.into_iter().max_by_key(|&(answer, count)| (is_definite(answer), count));
    most.map(|(answer, _)| answer)
}

/// For whoever must find out why a farm was misjudged.
fn story(report: &Report, gate: &GateReport) -> String {
    let mut lines = vec![format!("{}; {}", report.counts, gate.reasons.join("; "))];
    lines.extend(gate.causes.iter().map(|it| format!("{} x {}: {}", it.cases, it.cause, it.blame)));
    for case in report.cases.iter().filter(|it| it.status >= Some(Status::NotRun)).take(3) {
        let attempts = case
            .attempts
            .iter()
            .take(8)
            .map(|it| format!("{} {} in {}", it.agent, it.outcome, it.shard));
        lines.push(format!(
            "{} {:?}: {}",
            case.name,
            case.reason,
            gfxfarm_jobs::text::list(attempts)
        ));
    }
    lines.join("\n    ")
}

fn device_seconds(run: &Run) -> f64 {
    run.shards().iter().map(|it| it.ended().unwrap().since(it.began()).as_secs_f64()).sum()
}
