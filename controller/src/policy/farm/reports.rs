//! Takes agents' reports, and says what an agent's leases entitle it to.

use gfxfarm_jobs::blob::{Digest, Tree};
use gfxfarm_jobs::id::{LeaseId, RunId};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::Receipt;

use super::health::Health;
use crate::policy::fleet::Fleet;
use crate::policy::journal::{End, Event, Grant, Purpose, ShardReport};
use crate::policy::model::{Caller, Refused, TaskIndex};
use crate::policy::run::{Run, Shard, audit_findings, find_bad_device};

/// The shard of a lease that the caller holds or held.
pub fn held_shard<'a>(
    run: &'a Run,
    fleet: &Fleet,
    caller: &Caller,
    lease: &LeaseId,
) -> Result<&'a Shard, Refused> {
    match run.shard(lease.number).filter(|_| lease.number >= run.first_own_shard()) {
        Some(shard) if fleet.is_agent(caller, &shard.grant().device.agent) => Ok(shard),
        Some(_) => Err(Refused::Forbidden(format!("the lease {lease} is another agent's"))),
        None => Err(Refused::Unknown(format!("there is no lease {lease}"))),
    }
}

/// Whether one of the caller's live leases in this run needs the blob.
pub fn leases_need(run: &Run, fleet: &Fleet, caller: &Caller, blob: Digest) -> bool {
    let plan = run.plan();
    let holds =
        |tree: &Option<Tree>| tree.iter().flat_map(|it| &it.archives).any(|it| it.digest == blob);
    let needs_it = |task: TaskIndex| {
        plan.job == blob
            || holds(&plan.files)
            || holds(&plan.target_of(task).build)
            || plan
                .target_of(task)
                .manifest
                .iter()
                .any(|it| [it.manifest.digest, it.pack.digest].contains(&blob))
            || run.task(task).listing().is_some_and(|listed| listed.programs_digest() == blob)
            || plan.tasks[task].known_listings.iter().any(|known| known.digest == blob)
    };
    let is_callers =
        |grant: &Grant| needs_it(grant.task) && fleet.is_agent(caller, &grant.device.agent);
    // The tasks first, since a run may have 10,000 leases.
    (0..plan.tasks.len()).any(needs_it) && run.live_shards().any(|shard| is_callers(shard.grant()))
}

/// Gives `None` if the run is not open.
pub fn take_report(
    mut farm: Health,
    caller: &Caller,
    id: &RunId,
    mut report: ShardReport,
) -> Result<Option<Receipt>, Refused> {
    let lease = LeaseId { run: id.clone(), number: report.shard };
    let checked = farm.runs.read(id, |run| {
        let shard = held_shard(run, farm.fleet, caller, &lease)?;
        translate(run, shard.grant(), &mut report);
        check(shard.grant(), &report)
            .map_err(|why| Refused::Invalid(format!("the report on {lease} {why}")))?;
        let is_new = !shard.sequences().contains(report.sequence);
        Ok((receipt(shard, &report), is_new.then(|| shard.grant().clone())))
    });
    let Some((receipt, grant)) = checked.transpose()? else { return Ok(None) };
    if let Some(grant) = grant {
        apply(&mut farm, id, &grant, report);
    }
    Ok(Some(receipt))
}

/// From positions in the program's listing to those in the run's.
fn translate(run: &Run, grant: &Grant, report: &mut ShardReport) {
    let subset = run.task(grant.task).listing().and_then(|listed| listed.subset.as_ref());
    let Some((subset, first)) = subset.zip(grant.cases.iter().next()) else { return };
    let ShardReport { cases, new_processes, in_flight, .. } = report;
    for case in cases.iter_mut().chain(new_processes).chain(in_flight) {
        // No lease has the last index, so `check` refuses it.
        *case = subset.in_run(*case, first).unwrap_or(CaseIndex::MAX);
    }
}

/// An agent may speak only of the work that it was given.
fn check(grant: &Grant, report: &ShardReport) -> Result<(), &'static str> {
    if !report.cases.iter().chain(&report.in_flight).all(|&case| grant.cases.contains(case)) {
        return Err("names a case that is not in the lease");
    }
    let has_listing =
        report.close.as_ref().is_some_and(|close| matches!(close.end, End::Listed(_)));
    if has_listing && !grant.cases.is_empty() {
        return Err("gives a listing that was not asked for");
    }
    Ok(())
}

fn receipt(shard: &Shard, report: &ShardReport) -> Receipt {
    let is_own_end = shard.close().is_some() && shard.sequences().max() == Some(report.sequence);
    if shard.ended().is_none() || is_own_end { Receipt::Accepted } else { Receipt::LeaseGone }
}

fn apply(farm: &mut Health, id: &RunId, grant: &Grant, report: ShardReport) {
    let broke = report.close.as_ref().and_then(|close| close.broke.clone());
    let audited = if grant.purpose == Purpose::Audit { report.cases.clone() } else { Vec::new() };

    let before = farm.runs.read(id, |run| backlog(run, grant));
    farm.runs.record(id, Event::Reported(Box::new(report)), farm.now);
    if farm.runs.read(id, |run| backlog(run, grant)) != before {
        farm.runs.note_possible_orders();
    }

    let findings = farm.runs.read(id, |run| audit_findings(run, grant.task, &audited));
    let findings = findings.unwrap_or_default();
    for (agent, agreements) in findings.agreements {
        farm.fleet.edit(&agent, |host| host.add_agreements(agreements));
    }
    for agent in &findings.refuted {
        farm.suspend(agent, id);
    }
    if let Some(reason) = broke {
        farm.quarantine(&grant.device, &reason, false);
    }
    if let Some((bad, proof)) = farm.runs.read(id, |it| find_bad_device(it, grant.task)).flatten() {
        farm.quarantine(&bad, &proof, true);
    }
    farm.runs.settle(id, farm.now);
}

/// Differs whenever a report may have freed work for an idle device, here or in a later suite, or
/// called for its shard to stop.
fn backlog(run: &Run, grant: &Grant) -> (bool, bool, u64) {
    let task = run.task(grant.task);
    let queued = task.demands().iter().map(|demand| demand.cases.len().max(1)).sum();
    (task.is_over(), run.shard(grant.shard).is_some_and(Shard::is_superseded), queued)
}
