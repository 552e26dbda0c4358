//! Turns a lease's digests into a suite, a build and a fresh working directory.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use gfxfarm_jobs::blob::{Digest, Tree};
use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Job, JobSource, Suite};
use gfxfarm_jobs::suite::{Context, Kind, Listing, NamedPath};
use gfxfarm_jobs::wire::Lease;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::stop::GiveBackReason;
use super::verifier::LeaseVerifier;
use crate::cache::{CachedTree, FetchError, TreeFetcher};
use crate::client::Client;
use crate::host::DeviceContext;
use crate::platform::{SandboxMounts, disk};
use crate::sandbox::is_readable;

/// Fetches what one device's leases need. A run's leases mostly share their job and listing.
pub struct InputCache {
    cache: Arc<TreeFetcher>,
    client: Client,
    runtime: Handle,
    verifier: Option<LeaseVerifier>,
    job: Option<(Digest, Arc<JobSource>)>,
    listing: Option<(Digest, Arc<Listing>)>,
}

pub struct PreparedShard {
    pub suite: Suite,
    pub kind: Box<dyn Kind>,
    pub context: Context,
    pub build: Option<CachedTree>,
    pub sandbox: Option<SandboxMounts>,
}

impl InputCache {
    pub fn new(
        cache: Arc<TreeFetcher>,
        client: Client,
        runtime: Handle,
        verifier: Option<LeaseVerifier>,
    ) -> Self {
        InputCache { cache, client, runtime, verifier, job: None, listing: None }
    }

    pub fn verifier(&self) -> Option<&LeaseVerifier> {
        self.verifier.as_ref()
    }

    /// Removes every build and set of job files that is not in use.
    pub fn free_disk(&self) {
        self.cache.trees().evict(0);
    }

    /// Frees the memory of the last listing, and tells whether there was one.
    pub fn free_memory(&mut self) -> bool {
        let had_job = self.job.is_some();
        self.job = None;
        self.listing = None;
        had_job
    }

    pub fn listing(
        &mut self,
        digest: Digest,
        stop: &CancellationToken,
    ) -> Result<Arc<Listing>, GiveBackReason> {
        let last = self.listing.take();
        let listing = self
            .packed(last, digest, stop)
            .map_err(|it| GiveBackReason::fetch("the listing", it))?;
        self.listing = Some((digest, Arc::clone(&listing)));
        Ok(listing)
    }

    pub fn prepare(
        &mut self,
        lease: &Lease,
        device: &DeviceContext,
        stop: &CancellationToken,
    ) -> Result<PreparedShard, GiveBackReason> {
        if let Some(verifier) = &self.verifier {
            verifier.check_signatures(lease)?;
        }
        let last = self.job.take();
        let source = self
            .packed(last, lease.job, stop)
            .map_err(|it| GiveBackReason::fetch("the job", it))?;
        self.job = Some((lease.job, Arc::clone(&source)));
        if let Some(verifier) = &self.verifier {
            verifier.check_choice(&source, lease, device.info())?;
        }
        let fetch = |what: &str, tree: &Option<Tree>, manifest| {
            let held = tree.as_ref().map(|tree| self.cache.fetch(tree, manifest, stop)).transpose();
            held.map_err(|error| GiveBackReason::fetch(what, error))
        };
        let manifest = match &self.verifier {
            Some(verifier) => verifier.signed_manifest(lease)?,
            None => lease.manifest.as_ref(),
        };
        let files = fetch("the job's files", &source.files, None)?;
        if let Some(build) = &lease.build {
            self.cache.tidy_for(&lease.id.run, build.digest());
        }
        let build = fetch("the build", &lease.build, manifest)?;

        let (root, scratch) = (device.work().join("files"), device.work().join("scratch"));
        let work: PathBuf = root.join(source.job_dir()).components().collect();
        disk::remove_tree(device.work())
            .and_then(|()| files.map_or(Ok(()), |files| disk::copy_tree(&files.path, &root)))
            .and_then(|()| fs::create_dir_all(&work))
            .and_then(|()| fs::create_dir_all(&scratch))
            .map_err(|error| GiveBackReason::io("make the working directory", &error))?;

        let path = build.as_ref().map(|build| build.path.clone());
        let (suite, kind) = choose(&source, lease, path.as_ref()).map_err(GiveBackReason::Other)?;
        let sandbox = device.sandbox(device.work().to_owned(), path.as_deref());
        // The agent reads some of these paths itself, outside the sandbox, so a job must not name
        // any that its programs could not read.
        for NamedPath { path, .. } in kind.paths().iter().filter(|named| named.must_exist) {
            if sandbox.as_ref().is_some_and(|sandbox| !is_readable(sandbox, &work.join(path))) {
                let why =
                    format!("the job names {}, which this agent does not share", path.display());
                return Err(GiveBackReason::Other(why));
            }
        }
        let context = Context {
            work,
            scratch,
            build: path,
            helper: device.launcher().helper().to_owned(),
            device: device.info().clone(),
            os: Os::HOST,
            attempt: lease.attempt,
            env: suite.env.clone(),
            args: suite.args.clone(),
            require: suite.require.clone(),
            repeats: if kind.can_repeat() { lease.repeats.max(1) } else { 1 },
            start_seconds: lease.start_seconds,
        };
        Ok(PreparedShard { suite, kind, context, build, sandbox })
    }

    fn packed<T: DeserializeOwned>(
        &self,
        last: Option<(Digest, Arc<T>)>,
        digest: Digest,
        stop: &CancellationToken,
    ) -> Result<Arc<T>, FetchError> {
        if let Some((_, value)) = last.filter(|(known, _)| *known == digest) {
            return Ok(value);
        }
        let fetched =
            self.runtime.block_on(stop.run_until_cancelled(self.client.get_packed(digest)));
        fetched
            .ok_or(FetchError::Stopped)?
            .map(Arc::new)
            .map_err(|it| FetchError::of_download(digest, it))
    }
}

/// The controller has read the same text, so an error here means that the two differ in version.
fn choose(
    source: &JobSource,
    lease: &Lease,
    build: Option<&PathBuf>,
) -> Result<(Suite, Box<dyn Kind>), String> {
    let unreadable = |error| format!("this agent cannot read the job; is it out of date? {error}");
    let choice = &lease.choice;
    let unknown = || format!("the job has no suite {} for this target", choice.suite);
    let job = Job::parse(source).map_err(unreadable)?;
    let outline = job.suites.iter().find(|suite| suite.name == choice.suite).ok_or_else(unknown)?;
    let entry = job.targets.get(choice.entry).ok_or_else(unknown)?;
    let path = build.map_or(BUILD_PLACEHOLDER.into(), |path| path.to_string_lossy());
    let mut suite =
        job.resolve(outline, entry, choice.variant.as_deref(), &path).map_err(unreadable)?;
    if suite.uses_build && build.is_none() {
        return Err("the suite uses ${build}, and the run has no build".to_owned());
    }
    let parts = std::mem::take(&mut suite.parts);
    let part = parts.into_iter().find(|part| part.name == choice.part);
    Ok((suite, part.ok_or_else(unknown)?.kind))
}
