//! Checks what is submitted, and plans it.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Tree;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::signing::{Signature, Subject};
use gfxfarm_jobs::wire::{RunSummary, Submission, SubmittedBuild};

use crate::error::{Error, Result};
use crate::policy::farm::NewRun;
use crate::policy::model::{Plan, Refused};
use crate::policy::plan::{Build, plan_job, willing_devices};
use crate::store::{Blobs, Store};
use crate::system::{now, off_thread};
use crate::writer::WriterHandle;

#[derive(Clone)]
pub struct Submissions {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
}

impl Submissions {
    pub fn new(store: &Store, blobs: &Blobs, writer: &WriterHandle) -> Submissions {
        Submissions { store: store.clone(), blobs: blobs.clone(), writer: writer.clone() }
    }

    /// `None` if a run of this id is open already.
    pub async fn submit(&self, id: RunId, submission: Submission) -> Result<Option<RunSummary>> {
        let plan = self.plan(submission).await?;
        let run = off_thread(move || NewRun::submitted(id, plan, now())).await??;
        self.writer.call(|farm, now| farm.open(run, now)).await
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
        let devices = self.writer.call(|farm, _| farm.profiles()).await?;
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
            let stored = serde_json::to_vec(&plan).map_err(|why| invalid(&why))?;
            serde_json::from_slice::<Plan>(&stored).map_err(|why| {
                invalid(&format!("the job has a value that cannot be stored: {why}"))
            })?;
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
}

/// Agents check for themselves. This tells the submitter at once, and spares them the work.
fn check_signature(subject: Subject<'_>, signature: Option<&Signature>) -> Result<(), Refused> {
    let checked = signature.map_or(Ok(()), |it| it.signer.verify(subject, signature));
    checked.map_err(|why| Refused::Invalid(why.to_string()))
}
