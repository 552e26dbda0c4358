//! Checks what is submitted, and plans it.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Tree;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::signing::{Signature, Subject};
use gfxfarm_jobs::wire::{
    ProposedChange, Publication, RunSelection, RunSummary, Submission, SubmittedBuild,
};

use super::channels::Channels;
use crate::error::{Error, Result};
use crate::policy::farm::NewRun;
use crate::policy::model::{Plan, Refused, Submitter, Time};
use crate::policy::plan::{Build, distrust, plan_job, select, willing_devices};
use crate::store::{Blobs, Store};
use crate::system::{now, off_thread};
use crate::writer::WriterHandle;

const MAX_NAME_BYTES: usize = 200;

#[derive(Clone)]
pub struct Submissions {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
    channels: Channels,
}

impl Submissions {
    pub fn new(
        store: &Store,
        blobs: &Blobs,
        writer: &WriterHandle,
        channels: &Channels,
    ) -> Submissions {
        let (store, blobs) = (store.clone(), blobs.clone());
        Submissions { store, blobs, writer: writer.clone(), channels: channels.clone() }
    }

    /// `None` if a run of this id is open already.
    pub async fn submit(
        &self,
        id: RunId,
        submission: Submission,
        submitter: Submitter,
    ) -> Result<Option<RunSummary>> {
        self.open(id, self.plan(submission, submitter).await?).await
    }

    /// `None` if a run of this id is open already.
    pub async fn open(&self, id: RunId, plan: Plan) -> Result<Option<RunSummary>> {
        let run = off_thread(move || NewRun::submitted(id, plan, now())).await??;
        self.writer.call(|farm, now| farm.open(run, now)).await
    }

    pub async fn plan(&self, submission: Submission, submitter: Submitter) -> Result<Plan> {
        check_change(&submission, &submitter)?;
        let mut plan = self.plan_work(submission.clone()).await?;
        plan.tags.builds = self.publications(&plan, &submission.builds).await?;
        plan.tags.change = submission.change;
        plan.priority = submission.priority.unwrap_or(plan.priority);
        if let Submitter::Untrusted(_) = submitter {
            distrust(&mut plan);
        }
        self.add_known_listings(&mut plan).await?;
        Ok(Plan { signature: submission.signature, audit_seed: rand::random(), submitter, ..plan })
    }

    /// A plan for part of an earlier run, with its job and builds. The selection names no device.
    pub async fn reselect(&self, earlier: &Plan, selection: RunSelection) -> Result<Plan> {
        let invalid = |why: &dyn ToString| Refused::Invalid(why.to_string());
        if earlier.is_experiment() {
            return Err(invalid(
                &"this run is an experiment; repeat the case in the run that it is about",
            )
            .into());
        }
        let source: JobSource = self.blobs.get_packed(earlier.job).await?;
        let job = Job::parse(&source).map_err(|why| invalid(&why))?;
        let mut plan =
            select(earlier.clone(), &job, selection, &[]).map_err(|why| invalid(&why))?;
        // It must not supersede the change's own runs, or be gated as a nightly is.
        plan.tags.change = None;
        if plan.submitter == Submitter::Schedule {
            plan.submitter = Submitter::Trusted;
        }
        self.add_known_listings(&mut plan).await?;
        Ok(plan)
    }

    async fn plan_work(&self, submission: Submission) -> Result<Plan> {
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
        let selection = submission.selection.clone().unwrap_or_default();
        let look = self.writer.call(move |farm, _| {
            let named = farm
                .devices()
                .filter(|(name, _)| selection.devices.iter().any(|it| it.covers(name)));
            (farm.profiles(), Vec::from_iter(named.map(|(name, it)| (name, it.clone()))))
        });
        let (devices, named) = look.await?;
        let plan = off_thread(move || {
            let job = Job::parse(&source).map_err(|why| invalid(&why))?;
            if builds.len() != job.targets.len() {
                return Err(invalid(&"give one build, or null, for each of the job's targets"));
            }
            let (devices, unwilling) =
                willing_devices(devices, &job, submission.signature.as_ref(), &builds);
            let mut plan = plan_job(&job, submission.job, &source, &builds, &devices)
                .map_err(|why| invalid(&why))?;
            plan.notes.extend(unwilling);
            if let Some(selection) = submission.selection {
                plan = select(plan, &job, selection, &named).map_err(|why| invalid(&why))?;
            }
            let stored = serde_json::to_vec(&plan).map_err(|why| invalid(&why))?;
            serde_json::from_slice::<Plan>(&stored).map_err(|why| {
                invalid(&format!("the job has a value that cannot be stored: {why}"))
            })?;
            Ok(plan)
        });
        plan.await?
    }

    /// The builds that were asked for by name, or else those that their digests show them to be.
    async fn publications(
        &self,
        plan: &Plan,
        builds: &[Option<SubmittedBuild>],
    ) -> Result<Vec<Publication>> {
        let (mut named, mut digests) = (Vec::new(), Vec::new());
        for SubmittedBuild { tree, publication, .. } in builds.iter().flatten() {
            digests.push(tree.digest());
            let Some(claimed) = publication.as_ref().filter(|it| !named.contains(*it)) else {
                continue;
            };
            named.push(self.channels.confirm(claimed, tree.digest()).await?);
        }
        if !named.is_empty() {
            return Ok(named);
        }
        self.channels.identify(&plan.name, &digests, Time(u64::MAX)).await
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
        let SubmittedBuild { tree, inventory, signature, manifest, .. } = build;
        check_signature(Subject::Build(&tree), signature.as_ref())?;
        self.check_tree(&tree).await?;
        if let Some(listed) = &manifest {
            check_signature(
                Subject::Manifest(listed.manifest.digest, &tree),
                listed.signature.as_ref(),
            )?;
            self.check_tree(&Tree { archives: vec![listed.manifest, listed.pack] }).await?;
        }
        let inventory = match inventory {
            Some(digest) => Some(self.blobs.get_packed(digest).await?),
            None => None,
        };
        Ok(Build { tree, inventory, signature, manifest })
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
}

fn check_change(submission: &Submission, submitter: &Submitter) -> Result<(), Refused> {
    let forbid = |why: &str| Err(Refused::Forbidden(format!("a change token {why}")));
    match (submitter, &submission.change) {
        (Submitter::Untrusted(_), None) => forbid("may submit only with --change"),
        (Submitter::Untrusted(_), _) if submission.priority > Some(0) => {
            forbid("may not ask for a priority above 0")
        }
        (_, Some(ProposedChange { id, commit })) => {
            check_name("a change's id", Some(id)).and(check_name("a commit", commit.as_ref()))
        }
        (_, None) => Ok(()),
    }
}

/// For text that is shown beside every mention of a run.
pub fn check_name(what: &str, name: Option<&String>) -> Result<(), Refused> {
    let is_bad =
        |it: &&String| !(1..=MAX_NAME_BYTES).contains(&it.len()) || it.contains(char::is_control);
    match name.filter(is_bad) {
        Some(_) => {
            Err(Refused::Invalid(format!("{what} is one line of 1 to {MAX_NAME_BYTES} bytes")))
        }
        None => Ok(()),
    }
}

/// Agents check for themselves. This tells the submitter at once, and spares them the work.
fn check_signature(subject: Subject<'_>, signature: Option<&Signature>) -> Result<(), Refused> {
    let checked = signature.map_or(Ok(()), |it| it.signer.verify(subject, signature));
    checked.map_err(|why| Refused::Invalid(why.to_string()))
}
