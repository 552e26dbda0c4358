//! Checks what comes in, and fetches what the policy needs to know of it, before the desk sees it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use gfxfarm_jobs::blob::{Digest, Tree};
use gfxfarm_jobs::id::{LeaseId, RunId};
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::report::{RunState, SUITE_CASE};
use gfxfarm_jobs::result::{Details, Outcome};
use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::signing::{Signature, Subject};
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{
    End, Execution, Progress, Receipt, RunSummary, Submission, SubmittedBuild,
};

use crate::error::{Cause, Error, Result};
use crate::policy::{Build, Caller, Entry, Event, Forecast, Listed, Plan, Refused, Time, willing};
use crate::{App, off_thread};

impl App {
    pub async fn submit(&self, submission: Submission) -> Result<RunSummary> {
        let plan = self.plan(submission).await?;
        Ok(self.desk.call(|farm, now| farm.submit(new_run_id(now), plan, now)).await??)
    }

    pub async fn plan(&self, submission: Submission) -> Result<Plan> {
        self.store.note_wanted(submission.job).await?;
        let invalid = |why: &dyn ToString| Error::from(Refused::Invalid(why.to_string()));
        check_signature(Subject::Job(submission.job), submission.signature.as_ref())?;
        let source: JobSource = self.blobs.get_packed(submission.job).await?;
        if let Some(files) = &source.files {
            self.check_tree(files).await?;
        }
        let mut builds = Vec::new();
        for build in submission.builds {
            builds.push(match build {
                Some(build) => Some(self.build(build).await?),
                None => None,
            });
        }
        let devices = self.desk.call(|farm, _| farm.profiles()).await?;
        let plan = off_thread(move || {
            let job = Job::parse(&source).map_err(|why| invalid(&why))?;
            if builds.len() != job.targets.len() {
                return Err(invalid(&"give one build, or null, for each of the job's targets"));
            }
            let (devices, unwilling) =
                willing(devices, &job, submission.signature.as_ref(), &builds);
            let mut plan = Plan::new(&job, submission.job, &source, &builds, &devices)
                .map_err(|why| invalid(&why))?;
            plan.notes.extend(unwilling);
            Ok(Plan { signature: submission.signature, ..plan })
        });
        let mut plan = Plan { audit_seed: rand::random(), ..plan.await?? };
        self.add_known_listings(&mut plan).await?;
        Ok(plan)
    }

    async fn add_known_listings(&self, plan: &mut Plan) -> Result<()> {
        let keys = Vec::from_iter((0..plan.tasks.len()).map(|task| plan.listing_key(task)));
        let mut known = BTreeMap::new();
        for build in BTreeSet::from_iter(keys.iter().flatten().map(|key| key.build)) {
            known.extend(self.store.known_listings(plan.job, build).await?);
        }
        for (task, key) in plan.tasks.iter_mut().zip(keys) {
            task.known_listings = key.and_then(|key| known.get(&key).cloned()).unwrap_or_default();
        }
        Ok(())
    }

    pub async fn build(&self, build: SubmittedBuild) -> Result<Build> {
        let SubmittedBuild { tree, inventory, signature } = build;
        check_signature(Subject::Build(&tree), signature.as_ref())?;
        self.check_tree(&tree).await?;
        let inventory = match inventory {
            Some(digest) => Some(self.blobs.get_packed(digest).await?),
            None => None,
        };
        Ok(Build { tree, inventory, signature })
    }

    async fn check_tree(&self, tree: &Tree) -> Result<()> {
        for archive in &tree.archives {
            self.store.note_wanted(archive.digest).await?;
            if self.blobs.size(archive.digest).await? != archive.size {
                return Err(Refused::Invalid(format!(
                    "{} is not {} bytes long",
                    archive.digest, archive.size
                ))
                .into());
            }
        }
        Ok(())
    }

    pub async fn retry(&self, from: RunId) -> Result<RunSummary> {
        let refuse = |why: &str| Err(Refused::Conflict(format!("run {from} {why}")).into());
        match self.store.run(&from).await?.0 {
            summary if summary.state == RunState::Running => return refuse("is still running"),
            summary if summary.counts.failed + summary.counts.not_run == 0 => {
                return refuse("has no case that failed or did not run");
            }
            _ => {}
        }
        let journal = self.store.journal(&from).await?;
        let mut journal: Vec<Entry> = off_thread(|| journal.collect::<Result<Vec<_>>>())
            .await??
            .into_iter()
            .flatten()
            .collect();
        if let Some(Entry { event: Event::Submitted(plan), .. }) = journal.first_mut() {
            self.bring_up_to_date(plan).await?;
        }
        Ok(self.desk.call(|farm, now| farm.retry(new_run_id(now), from, journal, now)).await??)
    }

    /// For a stored plan that is to run again, and may be from before agents had abilities.
    pub async fn bring_up_to_date(&self, plan: &mut Plan) -> Result<()> {
        let source: JobSource = self.blobs.get_packed(plan.job).await?;
        Job::parse(&source).and_then(|job| plan.set_abilities(&job)).map_err(Error::damaged)
    }

    pub async fn take_report(&self, caller: Caller, mut progress: Progress) -> Result<Receipt> {
        let mut listed = None;
        if let Some(close) = &mut progress.close
            && let End::Listed(digest) = close.end
        {
            match self.listed(&caller, &progress.lease, digest).await? {
                Ok(checked) => listed = checked,
                Err(why) => {
                    close.end = End::SuiteFailed(Execution::new(
                        Outcome::Failed,
                        0.0,
                        Details::because(why).into(),
                    ))
                }
            }
        }
        let reporter = caller.clone();
        match self
            .desk
            .call(move |farm, now| farm.report(&reporter, progress, listed, now))
            .await??
        {
            Ok(receipt) => Ok(receipt),
            Err(late) => self.keep_late_report(caller, &late).await,
        }
    }

    /// The inner error says what is wrong with the listing, for which the suite answers.
    async fn listed(
        &self,
        caller: &Caller,
        lease: &LeaseId,
        digest: Digest,
    ) -> Result<Result<Option<Listed>, String>> {
        let (caller, lease) = (caller.clone(), lease.clone());
        let key = self.desk.call(move |farm, _| {
            farm.leased(&caller, &lease)
                .map(|found| found.map(|(run, grant)| run.plan.history_key(grant.task)))
        });
        let Some(key) = key.await?? else { return Ok(Ok(None)) };
        let listing = match self.listing(digest).await {
            Err(error) if matches!(*error.0, Cause::Refused(_)) => {
                return Ok(Err(format!("the listing is unusable: {error}")));
            }
            listing => listing?,
        };
        let checked = Arc::clone(&listing);
        if let Err(why) = off_thread(move || check_listing(&checked)).await? {
            return Ok(Err(why));
        }
        // A run without durations is only slower, so it does not stop for the lack of them.
        let forecast = self
            .forecast(&key, Arc::clone(&listing))
            .await
            .inspect_err(|error| tracing::warn!("{error}"));
        let (cases, skipped) = (listing.names.len() as u32, listing.skipped.len() as u32);
        Ok(Ok(Some(Listed { digest, cases, skipped, forecast: forecast.ok().flatten() })))
    }

    async fn forecast(&self, key: &str, listing: Arc<Listing>) -> Result<Option<Forecast>> {
        let Some(history) = self.store.history(key).await? else { return Ok(None) };
        let earlier = self.listing(history.listing).await?;
        off_thread(move || history.forecast(&earlier.names, &listing.names)).await
    }

    async fn keep_late_report(&self, caller: Caller, progress: &Progress) -> Result<Receipt> {
        let lease = &progress.lease;
        let archive = self.archive(&lease.run).await?;
        let shard = archive.as_ref().and_then(|archive| archive.shards.get(lease.number as usize));
        let agent = shard
            .ok_or_else(|| Refused::Unknown(format!("there is no lease {lease}")))?
            .device
            .agent
            .clone();
        if !self.desk.call(move |farm, _| farm.vouches_for(&caller, &agent)).await? {
            return Err(Refused::Forbidden(format!("the lease {lease} is another agent's")).into());
        }
        self.store.keep_late_report(progress).await?;
        Ok(Receipt::LeaseGone)
    }
}

/// Agents check for themselves. This tells the submitter at once, and spares them the work.
fn check_signature(subject: Subject<'_>, signature: Option<&Signature>) -> Result<(), Refused> {
    let checked = signature.map_or(Ok(()), |it| it.signer.verify(subject, signature));
    checked.map_err(|why| Refused::Invalid(why.to_string()))
}

fn check_listing(listing: &Listing) -> Result<(), String> {
    let count = listing.names.len() + listing.skipped.len();
    if count > MAX_CASES as usize {
        return Err(format!("the listing has {count} cases, and the limit is {MAX_CASES}"));
    }
    let mut seen = HashSet::with_capacity(count + 1);
    seen.insert(SUITE_CASE);
    let mut names = listing.names.iter().chain(listing.skipped.iter().map(|(name, _)| name));
    names
        .find(|name| !seen.insert(name))
        .map_or(Ok(()), |name| Err(format!("two cases are called {name}")))
}

/// `20261225-3fa9c1d27b`: the day, so that people can place it, and enough chance never to repeat.
fn new_run_id(now: Time) -> RunId {
    derived_run_id(now, &rand::random::<u128>().to_string())
}

/// The same wherever it is made from this seed, so that several controllers open one run.
pub fn derived_run_id(day: Time, seed: &str) -> RunId {
    let day = day.to_string()[..10].replace('-', "");
    let id = format!("{day}-{}", &Digest::of(seed.as_bytes()).hex()[..10]);
    id.parse().expect("digits and a dash make a valid id")
}
