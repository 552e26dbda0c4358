//! Turns version 1 entries into today's, one for one, judging the run as it goes.

use std::collections::BTreeSet;
use std::sync::Arc;

use gfxfarm_jobs::id::RunId;

use super::journal as old;
use super::results::EndedRun;
use super::run::Run;
use crate::policy::journal::{Entry, Event, Grant, Purpose, ShardReport};
use crate::policy::model::{FixedWork, Forecast, Listed, Plan};
use crate::policy::results::{Contents, Judged, kept_results};

pub struct Upgrade {
    id: RunId,
    run: Option<Run>,
}

impl Upgrade {
    pub fn new(id: RunId) -> Upgrade {
        Upgrade { id, run: None }
    }

    /// Takes a journal's entries in order. The error says what is wrong with the journal.
    pub fn next(&mut self, old::Entry { at, event }: old::Entry) -> Result<Entry, String> {
        match (&mut self.run, event) {
            (Some(run), event) => {
                let entry = Entry { at, event: convert(event, run)? };
                run.apply(&entry);
                Ok(entry)
            }
            (None, old::Event::Submitted(submitted)) => {
                let plan = Arc::new(plan(*submitted));
                self.run = Some(Run::new(self.id.clone(), Arc::clone(&plan), at));
                Ok(Entry { at, event: Event::Submitted(plan) })
            }
            (None, _) => Err("its journal does not begin with a submission".to_owned()),
        }
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.run.as_ref().map(|run| Arc::clone(run.plan()))
    }

    /// The run as the first release judged it, if it has ended.
    pub fn into_ended_run(self) -> Option<impl Judged> {
        self.run.filter(|run| run.ending().is_some()).map(EndedRun::new)
    }
}

fn plan(old::Submitted { mut plan, samples }: old::Submitted) -> Plan {
    for (task, old::Sample { listed, device }) in plan.tasks.iter_mut().zip(samples) {
        let (listed, devices) = (Some(listed.into()), BTreeSet::from([device]));
        task.fixed = Some(FixedWork { listed, devices, ..FixedWork::default() });
    }
    plan
}

fn convert(event: old::Event, run: &Run) -> Result<Event, String> {
    Ok(match event {
        old::Event::Submitted(_) => return Err("its journal has two submissions".to_owned()),
        old::Event::Leased(old) => Event::Leased(Box::new(grant(*old, run)?)),
        old::Event::Reported { progress, listed } => {
            let report =
                ShardReport::try_from(*progress).map_err(|why| format!("a report {why}"))?;
            Event::Reported(Box::new(ShardReport { listed: listed.map(Listed::from), ..report }))
        }
        old::Event::Revoked { shard, reason, lost } => Event::Revoked { shard, reason, lost },
        old::Event::Blamed { device, reason, outlier } => {
            Event::Quarantined { device, reason, outlier }
        }
        old::Event::Distrusted { agent, reason } => Event::Suspended { agent, reason },
        old::Event::AuditsWaived { task } => Event::AuditsWaived { task },
        old::Event::Abandoned { task, reason } => Event::Abandoned { task, reason },
        old::Event::Ended { state, reason } => Event::Ended { state, reason },
        old::Event::Reopened { from } => {
            let ended = EndedRun::new(run);
            let contents = Contents::of(&ended.outline(&[], run.submitted()));
            let results = Vec::from_iter((0..run.tasks().len()).map(|task| ended.cases(task)));
            let kept =
                kept_results(&contents, |_, task, case| Ok::<_, String>(results[task](case)))?;
            Event::Reopened { from, kept }
        }
    })
}

fn grant(old: old::Grant, run: &Run) -> Result<Grant, String> {
    let old::Grant { task, device, profile, attempt, cases, purpose, audit_share } = old;
    let purpose = match purpose {
        old::Purpose::Cases => Purpose::Cases,
        old::Purpose::Replay => Purpose::Replay,
        old::Purpose::Audit => Purpose::Audit,
        old::Purpose::Incident(index) => {
            let check = run.tasks().get(task).and_then(|task| task.checks().get(index));
            Purpose::Suite(
                check.ok_or("its journal repeats a failure that it does not hold")?.key(),
            )
        }
    };
    let shard = run.shards().len() as u32;
    Ok(Grant { shard, task, device, profile, attempt, cases, purpose, audit_share, repeats: 1 })
}

impl From<old::Listed> for Listed {
    fn from(old::Listed { digest, cases, skipped, forecast }: old::Listed) -> Listed {
        let forecast = forecast.map(|old::Forecast { seconds, mean, slow, order, hung }| {
            Arc::new(Forecast { seconds, mean, slow, order, hung })
        });
        Listed { digest, cases, skipped, forecast, subset: None }
    }
}
