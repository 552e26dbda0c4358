//! Gathers what the gate needs, starts the experiments that it asks for, and keeps its decision.

use std::sync::Arc;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::wire::{Change, CompareQuery, Comparison, GateReport, GateRequest, SupportRow};

use super::experiments::Experiments;
use super::journals::Journals;
use super::results::RunResults;
use super::run_ids::derived_run_id;
use crate::error::{Error, Result};
use crate::policy::gate::{self, Gate, SecondTiming, Suspects};
use crate::policy::model::{Refused, Time};
use crate::policy::results::{Results, compare};
use crate::store::{Part, Store};
use crate::system::{now, off_thread};
use crate::writer::WriterHandle;

const NOT_TIMED: &str = "it has not been timed again";

/// Two runs, and the cases that look slower in the later one.
struct Inputs {
    run: Results,
    baseline: Option<Results>,
    rules: GateRules,
    suspects: Vec<Suspects>,
}

/// How far the second timing has come.
struct Timing {
    outcome: SecondTiming,
    runs: Vec<RunId>,
    is_running: bool,
}

impl Timing {
    fn missing(why: &str) -> Timing {
        Timing {
            outcome: SecondTiming::Missing(why.to_owned()),
            runs: Vec::new(),
            is_running: false,
        }
    }
}

pub struct Gates {
    store: Store,
    writer: WriterHandle,
    journals: Journals,
    results: RunResults,
    experiments: Experiments,
}

impl Gates {
    pub fn new(
        store: &Store,
        writer: &WriterHandle,
        journals: &Journals,
        results: &RunResults,
        experiments: Experiments,
    ) -> Gates {
        Gates {
            store: store.clone(),
            writer: writer.clone(),
            journals: journals.clone(),
            results: results.clone(),
            experiments,
        }
    }

    /// A rehearsal starts no experiment and keeps no decision.
    pub async fn decide(
        &self,
        id: &RunId,
        request: GateRequest,
        is_rehearsal: bool,
    ) -> Result<GateReport> {
        if self.store.run(id).await?.is_open {
            let reasons = vec!["the run is still open".to_owned()];
            return Ok(GateReport { reasons, ..gate::undecided(&self.store.summary(id).await?) });
        }
        let inputs = self.inputs(id, request).await?;
        let Timing { outcome, runs, is_running } = self.time_again(&inputs, is_rehearsal).await?;
        let rules = inputs.rules.clone();
        let report = off_thread(move || {
            let Inputs { run, baseline, rules, suspects } = &*inputs;
            let gate = Gate { run, baseline: baseline.as_ref(), rules, now: now() };
            gate::decide(&gate, suspects, &outcome)
        });
        let report = self.store.damage().check(id.as_str(), Part::Scores, report.await)?;
        let verdict = report.verdict.filter(|_| !is_running);
        let report = GateReport { verdict, measurements: runs, ..report };
        if !is_rehearsal {
            self.store.keep_decision(&report, &rules, now()).await?;
        }
        Ok(report)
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
        let run = self.results.scores(id).await?;
        let baseline = match request.baseline {
            None => self.store.baseline(&run.card).await?,
            named => named,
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
                return refuse("only timed another run's cases again");
            }
            // Its faults were caused on purpose, and would excuse real ones.
            if card.drill && card.summary.run != *id {
                return refuse("was a drill, and cannot be a baseline");
            }
        }
        off_thread(move || {
            let suspects =
                baseline.iter().flat_map(|it| gate::suspects(it, &run, &rules.performance));
            Arc::new(Inputs { suspects: suspects.collect(), run, baseline, rules })
        })
        .await
    }

    /// A run's results, with these rules in place of those that it was submitted with.
    async fn judged_by(&self, id: &RunId, rules: Option<GateRules>) -> Result<Results> {
        let mut results = self.results.scores(id).await?;
        results.card.gate.rules = rules.unwrap_or(results.card.gate.rules);
        Ok(results)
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

    async fn time_again(&self, inputs: &Arc<Inputs>, is_rehearsal: bool) -> Result<Timing> {
        let Some(baseline) = inputs.baseline.as_ref().filter(|_| !inputs.suspects.is_empty())
        else {
            return Ok(Timing::missing(NOT_TIMED));
        };
        let sides = [baseline, &inputs.run].map(|results| results.card.summary.run.clone());
        let ids = self.round(inputs, &sides, is_rehearsal).await?;
        let running = Timing { runs: ids.to_vec(), is_running: true, ..Timing::missing(NOT_TIMED) };
        match (self.store.find_run(&ids[0]).await?, self.store.find_run(&ids[1]).await?) {
            (Some(before), Some(after)) if before.is_open || after.is_open => Ok(running),
            (Some(_), Some(_)) => {
                let scores =
                    [self.results.scores(&ids[0]).await?, self.results.scores(&ids[1]).await?];
                let outcome = SecondTiming::Measured(Box::new(scores));
                Ok(Timing { outcome, is_running: false, ..running })
            }
            _ if is_rehearsal => Ok(Timing::missing(NOT_TIMED)),
            _ => {
                let plans =
                    [self.journals.plan(&sides[0]).await?, self.journals.plan(&sides[1]).await?];
                let inputs = Arc::clone(inputs);
                let chosen = self.writer.call(move |farm, _| {
                    let repeats = inputs.rules.performance.repeats.0;
                    gate::timing_experiments(&plans, &inputs.suspects, repeats, farm.fleet())
                });
                match chosen.await? {
                    Ok(pair) => self.experiments.start(ids.into_iter().zip(pair).collect()).await?,
                    Err(why) => return Ok(Timing::missing(&why)),
                }
                Ok(running)
            }
        }
    }
}
