//! Gathers what the gate needs, starts the measurements that it asks for, and keeps its decision.

use std::sync::Arc;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::wire::{Change, CompareQuery, Comparison, GateReport, GateRequest, SupportRow};

use crate::error::{Error, Result};
use crate::intake::derived_run_id;
use crate::policy::gate::{self, Again, Gate, Suspects};
use crate::policy::{Plan, Refused, Results, Run, Time};
use crate::{App, now, off_thread};

/// Two runs, and the cases that look slower in the later one.
struct Inquiry {
    run: Results,
    baseline: Option<Results>,
    rules: GateRules,
    suspects: Vec<Suspects>,
}

impl App {
    /// A rehearsal starts no measurement and keeps no decision.
    pub async fn gate(
        &self,
        id: &RunId,
        request: GateRequest,
        is_rehearsal: bool,
    ) -> Result<GateReport> {
        let summary = self.store.run(id).await?.0;
        if summary.state == RunState::Running {
            let reasons = vec!["the run is still open".to_owned()];
            return Ok(GateReport { reasons, ..gate::undecided(&summary) });
        }
        let inquiry = self.inquiry(id, request).await?;
        let mut measurements = Vec::new();
        let (mut again, mut is_open) =
            (Again::Missing("it has not been timed again".into()), false);
        if let Some(baseline) = inquiry.baseline.as_ref().filter(|_| !inquiry.suspects.is_empty()) {
            let sides = [baseline.card.summary.run.clone(), id.clone()];
            measurements = self.round(&inquiry, &sides, is_rehearsal).await?.to_vec();
            let mut states = Vec::new();
            for run in &measurements {
                states.push(self.store.state_of(run).await?);
            }
            is_open = states.contains(&Some(RunState::Running));
            if states.contains(&None) {
                let started = match is_rehearsal {
                    true => Err("it has not been timed again".to_owned()),
                    false => self.measure(&inquiry, &sides, &measurements).await?,
                };
                is_open = started.is_ok();
                if let Err(why) = started {
                    (again, measurements) = (Again::Missing(why), Vec::new());
                }
            } else if !is_open {
                let sides =
                    [self.results(&measurements[0]).await?, self.results(&measurements[1]).await?];
                again = Again::Measured(Box::new(sides));
            }
        }
        let rules = inquiry.rules.clone();
        let mut report = off_thread(move || {
            let Inquiry { run, baseline, rules, suspects } = &*inquiry;
            Gate { run, baseline: baseline.as_ref(), rules, now: now() }.decide(suspects, &again)
        })
        .await?;
        (report.verdict, report.measurements) = (report.verdict.filter(|_| !is_open), measurements);
        if !is_rehearsal {
            self.store.keep_decision(&report, &rules, now()).await?;
        }
        Ok(report)
    }

    /// Nothing is Release Ready until the gate has decided on the run.
    pub async fn support_matrix(&self, id: &RunId) -> Result<Vec<SupportRow>> {
        let card = self.scorecard(id).await?;
        Ok(match self.store.decision(id).await? {
            Some(decision) => decision.support,
            None => gate::support_matrix(&card, &card.terms.rules, &[]),
        })
    }

    pub async fn compare(&self, query: CompareQuery) -> Result<Comparison> {
        let (before, after) =
            (self.results(&query.before).await?, self.results(&query.after).await?);
        let compare = move || {
            let variants = [&query.before_variant, &query.after_variant].map(Option::as_deref);
            gate::compare((&before, variants[0]), (&after, variants[1]))
        };
        Ok(off_thread(compare).await??)
    }

    async fn inquiry(&self, id: &RunId, request: GateRequest) -> Result<Arc<Inquiry>> {
        let run = self.results(id).await?;
        let baseline = match request.baseline {
            None => self.store.baseline(&run.card).await?,
            named => named,
        };
        let rules = request.rules.unwrap_or_else(|| run.card.terms.rules.clone());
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
            if card.is_sample {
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
            Arc::new(Inquiry { suspects: suspects.collect(), run, baseline, rules })
        })
        .await
    }

    /// A run's results, with these rules in place of those that it was submitted with.
    async fn judged_by(&self, id: &RunId, rules: Option<GateRules>) -> Result<Results> {
        let mut results = self.results(id).await?;
        results.card.terms.rules = rules.unwrap_or(results.card.terms.rules);
        Ok(results)
    }

    /// The ids of the two runs that measure these suspects, whether or not they exist yet. Every
    /// controller derives the same ones. A round gives way to the next only once a decision has
    /// said that it fell short, so asking again never rerolls a slowdown.
    async fn round(
        &self,
        inquiry: &Inquiry,
        sides: &[RunId; 2],
        is_rehearsal: bool,
    ) -> Result<[RunId; 2]> {
        let Inquiry { run, rules, suspects, .. } = inquiry;
        let seed = serde_json::to_string(&(sides, suspects, rules.performance.repeats));
        let seed = seed.map_err(Error::damaged)?;
        let day = Time(run.card.summary.submitted_at);
        let ids =
            |round: u32| [0, 1].map(|side| derived_run_id(day, &format!("{seed} {round} {side}")));
        let mut round = 0;
        while self.store.state_of(&ids(round + 1)[0]).await?.is_some() {
            round += 1;
        }
        let fell_short = self.store.decision(&sides[1]).await?.is_some_and(|decision| {
            decision.measurements == ids(round)
                && decision.changes.contains_key(&Change::Unmeasured)
        });
        Ok(ids(round + u32::from(fell_short && !is_rehearsal)))
    }

    /// The inner error says why no device can do it.
    async fn measure(
        &self,
        inquiry: &Arc<Inquiry>,
        sides: &[RunId; 2],
        ids: &[RunId],
    ) -> Result<Result<(), String>> {
        let repeats = inquiry.rules.performance.repeats.0;
        let mut listings = Vec::new();
        for suspects in &inquiry.suspects {
            listings.push(self.put_needed(suspects.listing(repeats)).await?);
        }
        let mut plans = [self.plan_of(&sides[0]).await?, self.plan_of(&sides[1]).await?];
        for plan in &mut plans {
            self.bring_up_to_date(plan).await?;
        }
        let mut unopened = Vec::new();
        for id in ids {
            unopened.push(self.store.state_of(id).await?.is_none().then(|| id.clone()));
        }
        let inquiry = Arc::clone(inquiry);
        let submit = self.desk.call(move |farm, now| {
            let plans = match farm.sample_plans(&plans, &inquiry.suspects, &listings, repeats) {
                Ok(plans) => plans,
                Err(why) => return Ok(Err(why)),
            };
            let mut runs =
                unopened.into_iter().zip(plans).filter_map(|(id, plan)| Some((id?, plan)));
            runs.try_for_each(|(id, plan)| farm.submit_once(id, plan, now)).map(Ok)
        });
        Ok(submit.await??)
    }

    async fn plan_of(&self, id: &RunId) -> Result<Plan> {
        let entries = self.store.journal(id).await?.next().transpose()?.unwrap_or_default();
        let run = Run::replay(id, None, entries.get(..1).unwrap_or_default());
        run.map(|run| run.plan).ok_or_else(|| Error::damaged("a run's journal has no beginning"))
    }
}
