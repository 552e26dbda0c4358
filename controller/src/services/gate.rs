//! Gathers what the gate needs, starts the experiments that it asks for, and keeps its decision.

use std::collections::HashMap;
use std::sync::Arc;

use gfxfarm_jobs::id::{ChannelName, RunId};
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{
    Change, CompareQuery, Comparison, GateReport, GateRequest, IssueReport, SupportRow,
};
use tokio::sync::Mutex;

use super::cases::Cases;
use super::experiments::{Experiments, Order};
use super::journals::Journals;
use super::results::RunResults;
use super::run_ids::derived_run_id;
use crate::error::{Error, Result};
use crate::policy::gate::{self, Cause, Control, Gate, Relisting, SecondTiming, Suspects};
use crate::policy::model::{Plan, Refused, TaskIndex, Time};
use crate::policy::results::{Results, Scorecard, compare};
use crate::store::{Part, Store};
use crate::system::{now, off_thread};
use crate::writer::WriterHandle;

const NOT_TIMED: &str = "it has not been timed again";

const NO_CONTROL: &str = "it has had no control run";

/// A baseline from further back would lack too many of the channel's own failures.
const NIGHTS_TO_CHOOSE_FROM: usize = 3;

/// What is done with a decision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Nothing is kept, and no experiment is started.
    Nothing,
    /// It is kept at once, and made again when its control has ended.
    AtOnce,
    AfterControl,
}

/// Two runs, and the cases that newly fail or look slower in the later one.
struct Inputs {
    run: Results,
    baseline: Option<Results>,
    rules: GateRules,
    suspects: Vec<Suspects>,
    causes: Vec<Cause>,
    to_relist: Vec<[TaskIndex; 2]>,
}

/// How far an experiment has come.
struct Progress<T> {
    outcome: T,
    runs: Vec<RunId>,
    is_running: bool,
}

impl<T> Progress<T> {
    fn not_begun(outcome: T) -> Progress<T> {
        Progress { outcome, runs: Vec::new(), is_running: false }
    }
}

/// The two runs of an experiment, one for each build.
enum Pair {
    Absent,
    Open,
    Ended(Box<[Results; 2]>),
}

pub struct Gates {
    store: Store,
    writer: WriterHandle,
    journals: Journals,
    results: RunResults,
    cases: Cases,
    experiments: Experiments,
    /// The kept decisions that wait for these runs. A restart forgets them, which leaves them
    /// `failed` until someone asks again.
    awaiting: Mutex<HashMap<RunId, (GateRequest, Vec<RunId>)>>,
}

impl Gates {
    pub fn new(
        store: &Store,
        writer: &WriterHandle,
        journals: &Journals,
        results: &RunResults,
        cases: &Cases,
        experiments: &Experiments,
    ) -> Gates {
        Gates {
            store: store.clone(),
            writer: writer.clone(),
            journals: journals.clone(),
            results: results.clone(),
            cases: cases.clone(),
            experiments: experiments.clone(),
            awaiting: Mutex::default(),
        }
    }

    pub async fn decide(&self, id: &RunId, request: GateRequest, keep: Keep) -> Result<GateReport> {
        if self.store.run(id).await?.is_open {
            let reasons = vec!["the run is still open".to_owned()];
            return Ok(GateReport { reasons, ..gate::undecided(&self.store.summary(id).await?) });
        }
        let (inputs, is_rehearsal) =
            (self.inputs(id, request.clone()).await?, keep == Keep::Nothing);
        let timing = self.time_again(&inputs, is_rehearsal).await?;
        let control = self.control(&inputs, is_rehearsal).await?;
        let relisting = self.relist(&inputs, is_rehearsal).await?;
        let rules = inputs.rules.clone();
        let awaited = [
            (timing.is_running, "a second timing of what looks slower"),
            (relisting.is_running, "a listing of the baseline's cases"),
            (control.is_running && keep == Keep::AfterControl, "its control run"),
        ];
        let awaited = awaited.into_iter().find_map(|(is_so, what)| is_so.then_some(what));
        let report = off_thread(move || {
            let Inputs { run, baseline, rules, suspects, causes, .. } = &*inputs;
            let gate = Gate::new(run, baseline.as_ref(), rules, now());
            let gate = Gate { relisting: relisting.outcome.as_ref(), ..gate };
            let report =
                gate::decide(&gate, (causes, &control.outcome), (suspects, &timing.outcome));
            GateReport {
                verdict: report.verdict.filter(|_| !timing.is_running && !relisting.is_running),
                listing: relisting.runs.first().cloned(),
                measurements: timing.runs,
                controls: control.runs,
                awaits_control: control.is_running,
                ..report
            }
        });
        let mut report = self.store.damage().check(id.as_str(), Part::Scores, report.await)?;
        self.review_issues(&mut report).await?;
        // A channel may have a newer run by the time that the control has ended.
        let request = GateRequest {
            baseline: report
                .baseline
                .clone()
                .filter(|_| request.baseline_channel.is_some())
                .or(request.baseline),
            ..request
        };
        if keep == Keep::AtOnce || (keep == Keep::AfterControl && !report.awaits_control) {
            let objection = self.objection(&report, &rules).await?;
            report.notes.extend(objection.iter().flat_map(|it| &it.baseline).map(|usual| {
                format!("it does not pass against run {usual}, so it is no baseline for later runs")
            }));
            let mut awaiting = self.awaiting.lock().await;
            self.store.keep_decision(&report, objection.as_ref(), &rules, now()).await?;
            awaiting.remove(id);
            if report.awaits_control {
                awaiting.insert(id.clone(), (request, report.experiments().cloned().collect()));
            }
        }
        if let Some(what) = awaited.filter(|_| !is_rehearsal) {
            self.store.note_awaiting(id, what).await?;
        }
        Ok(GateReport { bisections: self.store.bisections_of(id).await?, ..report })
    }

    async fn review_issues(&self, report: &mut GateReport) -> Result<()> {
        if !report.known_issues.iter().any(IssueReport::has_passed) {
            return Ok(());
        }
        let mut earlier = Vec::new();
        for run in self.store.decided_before(&report.run, gate::DECISIONS_REVIEWED).await? {
            match self.store.decision(&run).await {
                Err(error) if error.damage().is_some() => {}
                decision => earlier.extend(decision?.map(|decision| decision.known_issues)),
            }
        }
        gate::review_issues(&mut report.known_issues, &earlier);
        Ok(())
    }

    /// The run of the channel's newest judged build, with the same variables if there is one. A
    /// night that was spoiled is passed over, if one shortly before it was not.
    async fn newest_judged(&self, channel: &ChannelName, card: &Scorecard) -> Result<RunId> {
        let (own, job) = (&card.summary.run, &card.summary.job);
        let mut runs = self.store.ended_in_channel(channel, Some(job)).await?;
        runs.retain(|(_, run)| run.is_judged() && run.summary.run != *own);
        if runs.iter().any(|(_, run)| run.line.set == card.set) {
            runs.retain(|(_, run)| run.line.set == card.set);
        }
        let runs = Vec::from_iter(runs.into_iter().map(|(_, run)| run.summary.run));
        for run in runs.iter().take(NIGHTS_TO_CHOOSE_FROM) {
            if !self.is_spoiled(run, card).await? {
                return Ok(run.clone());
            }
        }
        let none = || Refused::Conflict(format!("no run of {job} has judged a build of {channel}"));
        Ok(runs.into_iter().next().ok_or_else(none)?)
    }

    /// Whether a sick machine or missing work makes it a poor baseline for this run.
    async fn is_spoiled(&self, baseline: &RunId, card: &Scorecard) -> Result<bool> {
        let decision = self.store.decision(baseline).await?;
        Ok(decision.is_some_and(|it| it.changes.contains_key(&Change::MachineFailure))
            || card.suite_run_less_in(&self.results.scorecard(baseline).await?).is_some())
    }

    /// The decision against the run's own line, if the run has passed only against another
    /// baseline. As a baseline itself, it would then excuse what it has broken.
    async fn objection(
        &self,
        report: &GateReport,
        rules: &GateRules,
    ) -> Result<Option<GateReport>> {
        if report.verdict != Some(Verdict::Passed) || report.tags.is_side_run() {
            return Ok(None);
        }
        let (run, usual) = (&report.run, self.store.baseline(&report.run).await?);
        if usual.is_none() || report.baseline == usual || report.baseline.as_ref() == Some(run) {
            return Ok(None);
        }
        let request = GateRequest { rules: Some(rules.clone()), ..GateRequest::default() };
        let own = Box::pin(self.decide(run, request, Keep::Nothing)).await?;
        Ok((own.verdict != report.verdict).then_some(own))
    }

    /// Makes each kept decision again whose control has ended since.
    pub async fn decide_awaiting(&self) -> Result<()> {
        let awaiting = self.awaiting.lock().await.clone();
        for (id, (request, experiments)) in awaiting {
            if !self.is_any_open(&experiments).await? {
                self.awaiting.lock().await.remove(&id);
                self.decide(&id, request, Keep::AtOnce).await?;
            }
        }
        Ok(())
    }

    pub async fn is_any_open(&self, runs: &[RunId]) -> Result<bool> {
        for run in runs {
            if self.store.find_run(run).await?.is_some_and(|it| it.is_open) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A damaged decision must not cost the run its report.
    pub async fn kept_decision(&self, id: &RunId) -> Result<Option<GateReport>> {
        self.store.run(id).await?;
        match self.store.decision(id).await {
            Err(error) if error.damage().is_some() => Ok(None),
            decision => decision,
        }
    }

    /// Nothing is Release Ready until the gate has decided on the run.
    pub async fn support_matrix(&self, id: &RunId) -> Result<Vec<SupportRow>> {
        let card = self.results.scorecard(id).await?;
        Ok(match self.store.decision(id).await? {
            Some(decision) => decision.support,
            None => gate::support_matrix(&card, &card.gate.rules, &[]),
        })
    }

    pub async fn compare(&self, query: CompareQuery) -> Result<Comparison> {
        let (before, after) =
            (self.results.scores(&query.before).await?, self.results.scores(&query.after).await?);
        let compare = move || {
            let variants = [&query.before_variant, &query.after_variant].map(Option::as_deref);
            compare((&before, variants[0]), (&after, variants[1]))
        };
        Ok(off_thread(compare).await??)
    }

    async fn inputs(&self, id: &RunId, request: GateRequest) -> Result<Arc<Inputs>> {
        let run = self.judged_by(id, None).await?;
        let baseline = match (request.baseline, request.baseline_channel) {
            (None, None) => self.store.baseline(id).await?,
            (None, Some(channel)) => Some(self.newest_judged(&channel, &run.card).await?),
            (named, _) => named,
        };
        let rules = request.rules.unwrap_or_else(|| run.card.gate.rules.clone());
        let baseline = match baseline {
            Some(baseline) if baseline == *id => {
                Some(self.judged_by(id, Some(rules.clone())).await?)
            }
            Some(baseline) => {
                Some(self.judged_by(&baseline, self.store.accepted_under(&baseline).await?).await?)
            }
            None => None,
        };
        for card in baseline.iter().chain([&run]).map(|results| &results.card) {
            let refuse =
                |why| Err(Refused::Invalid(format!("run {} {why}", card.summary.run)).into());
            if card.is_experiment {
                return refuse("was only an experiment on another run's cases");
            }
            if card.summary.tags.is_side_run() && card.summary.run != *id {
                return refuse("was of a change or a selection, and cannot be a baseline");
            }
            // Its faults were caused on purpose, and would excuse real ones.
            if card.drill && card.summary.run != *id {
                return refuse("was a drill, and cannot be a baseline");
            }
        }
        off_thread(move || {
            let suspects =
                baseline.iter().flat_map(|it| gate::suspects(it, &run, &rules.performance));
            let suspects = suspects.collect();
            let gate = Gate::new(&run, baseline.as_ref(), &rules, now());
            let to_relist =
                baseline.iter().flat_map(|it| gate::tasks_to_relist(it, &run)).collect();
            Arc::new(Inputs {
                causes: gate::new_failures(&gate),
                to_relist,
                suspects,
                run,
                baseline,
                rules,
            })
        })
        .await
    }

    /// A run's results, with these rules in place of those that it was submitted with.
    async fn judged_by(&self, id: &RunId, rules: Option<GateRules>) -> Result<Results> {
        let mut results = self.results.scores(id).await?;
        results.card.gate.rules = rules.unwrap_or(results.card.gate.rules);
        self.cases.add_failure_kinds(results).await
    }

    /// The ids of the two runs that measure these suspects, whether or not they exist yet. Every
    /// controller derives the same ones. A new round begins only after a decision has said that
    /// the last one measured too little, so a slowdown cannot be made to pass by asking again.
    async fn round(
        &self,
        inputs: &Inputs,
        sides: &[RunId; 2],
        is_rehearsal: bool,
    ) -> Result<[RunId; 2]> {
        let Inputs { run, rules, suspects, .. } = inputs;
        let seed = serde_json::to_string(&(sides, suspects, rules.performance.repeats));
        let seed = seed.map_err(Error::damaged)?;
        let day = Time(run.card.summary.submitted_at);
        let ids =
            |round: u32| [0, 1].map(|side| derived_run_id(day, &format!("{seed} {round} {side}")));
        let mut round = 0;
        while self.store.find_run(&ids(round + 1)[0]).await?.is_some() {
            round += 1;
        }
        let fell_short = self.store.decision(&sides[1]).await?.is_some_and(|decision| {
            decision.measurements == ids(round)
                && decision.changes.contains_key(&Change::Unmeasured)
        });
        Ok(ids(round + u32::from(fell_short && !is_rehearsal)))
    }

    async fn time_again(
        &self,
        inputs: &Arc<Inputs>,
        is_rehearsal: bool,
    ) -> Result<Progress<SecondTiming>> {
        let missing = |why: &str| Progress::not_begun(SecondTiming::Missing(why.to_owned()));
        let Some(sides) = inputs.sides().filter(|_| !inputs.suspects.is_empty()) else {
            return Ok(missing(NOT_TIMED));
        };
        let ids = self.round(inputs, &sides, is_rehearsal).await?;
        let running = Progress { runs: ids.to_vec(), is_running: true, ..missing(NOT_TIMED) };
        match self.pair(&ids).await? {
            Pair::Open => {}
            Pair::Ended(scores) => {
                let outcome = SecondTiming::Measured(scores);
                return Ok(Progress { outcome, is_running: false, ..running });
            }
            Pair::Absent if is_rehearsal => return Ok(missing(NOT_TIMED)),
            Pair::Absent => {
                let (plans, inputs) = (self.plans(&sides).await?, Arc::clone(inputs));
                let chosen = self.writer.call(move |farm, _| {
                    let repeats = inputs.rules.performance.repeats.0;
                    gate::timing_experiments(&plans, &inputs.suspects, repeats, farm.fleet())
                });
                let pair = match chosen.await? {
                    Ok(pair) => pair,
                    Err(why) => return Ok(missing(&why)),
                };
                self.experiments
                    .start(ids.into_iter().zip(pair).collect(), Order::Together)
                    .await?;
            }
        }
        Ok(running)
    }

    /// The same causes always get the same runs, so asking again changes no answer.
    async fn control(&self, inputs: &Arc<Inputs>, is_rehearsal: bool) -> Result<Progress<Control>> {
        let missing = |why: &str| Progress::not_begun(Control::Missing(why.to_owned()));
        let keys = inputs.causes.iter().map(|cause| &cause.key);
        let keys = Vec::from_iter(keys.filter(|key| key.baseline_task.is_some()));
        let Some(sides) = inputs.sides().filter(|_| !keys.is_empty()) else {
            return Ok(missing(NO_CONTROL));
        };
        let seed = serde_json::to_string(&(&sides, keys)).map_err(Error::damaged)?;
        let day = Time(inputs.run.card.summary.submitted_at);
        let ids = [0, 1].map(|side| derived_run_id(day, &format!("{seed} control {side}")));
        let open = missing("its control run has not ended");
        let running = Progress { runs: ids.to_vec(), is_running: true, ..open };
        match self.pair(&ids).await? {
            Pair::Open => {}
            Pair::Ended(scores) => {
                return Ok(Progress {
                    outcome: Control::Ran(scores),
                    is_running: false,
                    ..running
                });
            }
            Pair::Absent if is_rehearsal => return Ok(missing(NO_CONTROL)),
            Pair::Absent => {
                let (plans, inputs) = (self.plans(&sides).await?, Arc::clone(inputs));
                let chosen = self.writer.call(move |farm, _| {
                    gate::control_experiments(
                        &plans,
                        &inputs.run.card,
                        &inputs.causes,
                        farm.fleet(),
                    )
                });
                let pair = match chosen.await? {
                    Ok(pair) => pair,
                    Err(why) => return Ok(missing(&why)),
                };
                self.experiments.start(ids.into_iter().zip(pair).collect(), Order::InTurn).await?;
            }
        }
        Ok(running)
    }

    async fn relist(
        &self,
        inputs: &Arc<Inputs>,
        is_rehearsal: bool,
    ) -> Result<Progress<Option<Relisting>>> {
        let Some(sides) = inputs.sides().filter(|_| !inputs.to_relist.is_empty()) else {
            return Ok(Progress::not_begun(None));
        };
        let day = Time(inputs.run.card.summary.submitted_at);
        let id = derived_run_id(day, &format!("{} {} listing", sides[0], sides[1]));
        let running = Progress { outcome: None, runs: vec![id.clone()], is_running: true };
        match self.store.find_run(&id).await? {
            Some(run) if run.is_open => {}
            Some(_) => {
                let (tasks, results) = (inputs.to_relist.clone(), self.results.scores(&id).await?);
                return Ok(Progress {
                    outcome: Some(Relisting { tasks, results }),
                    is_running: false,
                    ..running
                });
            }
            None if is_rehearsal => return Ok(Progress::not_begun(None)),
            None => {
                let (plans, inputs) = (self.plans(&sides).await?, Arc::clone(inputs));
                let plan = self.writer.call(move |farm, _| {
                    gate::relisting_experiment(
                        &plans,
                        &inputs.to_relist,
                        &inputs.run.card,
                        farm.fleet(),
                    )
                });
                let Some(plan) = plan.await? else { return Ok(Progress::not_begun(None)) };
                self.experiments.start(vec![(id, plan)], Order::Together).await?;
            }
        }
        Ok(running)
    }

    async fn pair(&self, [old, new]: &[RunId; 2]) -> Result<Pair> {
        Ok(match (self.store.find_run(old).await?, self.store.find_run(new).await?) {
            (Some(old), Some(new)) if old.is_open || new.is_open => Pair::Open,
            (Some(_), Some(_)) => Pair::Ended(Box::new([
                self.results.scores(old).await?,
                self.results.scores(new).await?,
            ])),
            _ => Pair::Absent,
        })
    }

    async fn plans(&self, [old, new]: &[RunId; 2]) -> Result<[Arc<Plan>; 2]> {
        Ok([self.journals.plan(old).await?, self.journals.plan(new).await?])
    }
}

impl Inputs {
    /// The baseline and the run.
    fn sides(&self) -> Option<[RunId; 2]> {
        Some([self.baseline.as_ref()?, &self.run].map(|it| it.card.summary.run.clone()))
    }
}
