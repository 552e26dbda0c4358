//! Backups. Each is a directory with a SQLite file and the blobs, whatever the farm itself uses,
//! so one also moves a farm between SQLite and PostgreSQL.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use gfxfarm_jobs::blob::Digest;

use crate::blobs::Blobs;
use crate::error::{Cause, Error, Result};
use crate::policy::Refused;
use crate::store::{Location, Snapshot, Store};
use crate::{Options, write_admin_token};

/// Not the name that a controller uses, so that a backup never replaces a farm's own file.
const DATABASE: &str = "backup.db";
const BLOBS: &str = "blobs";
const BLOBS_AT_ONCE: usize = 8;

/// Where a farm keeps its data, as its controller is told.
#[derive(Clone, Debug, clap::Args)]
pub struct Storage {
    /// The controller's state directory
    #[arg(long, env = "GFXFARM_STATE", default_value_os_t = Options::default().state, value_name = "DIR")]
    pub state: PathBuf,
    /// The controller's postgres:// URL, if it has one
    #[arg(long, env = "GFXFARM_DATABASE", hide_env_values = true, value_name = "URL")]
    pub database: Option<String>,
    /// The controller's s3://BUCKET/PREFIX or blob directory, if it has one
    #[arg(long, env = "GFXFARM_BLOBS", value_name = "URL")]
    pub blobs: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Copied {
    pub runs: u64,
    /// Only those that were not there already.
    pub blobs: u64,
}

impl Storage {
    /// Works while controllers serve. An earlier backup in the directory stays whole until this
    /// one is, and its blobs are not copied again.
    pub async fn back_up(&self, directory: &Path, with_blobs: bool) -> Result<Copied> {
        let mut snapshot = Snapshot::take(&self.location()?).await?;
        let witness = snapshot.newest_archive().await?;
        fs::create_dir_all(directory).map_err(Error::file(directory))?;
        let drafts = tempfile::tempdir_in(directory).map_err(Error::file(directory))?;
        let draft = drafts.path().join(DATABASE);
        let vacancy = snapshot.prepare(&Location::Sqlite(draft.clone())).await?;
        let mut copied = Copied { runs: snapshot.copy_to(vacancy).await?, blobs: 0 };
        // A blob is stored before any row names it, so copying them second misses none.
        if with_blobs {
            let blobs = self.blobs()?;
            check_for(witness, &blobs).await?;
            copied.blobs =
                copy_blobs(&blobs, &Blobs::in_directory(&directory.join(BLOBS))?).await?;
        }
        let path = directory.join(DATABASE);
        fs::rename(draft, &path).map_err(Error::file(&path))?;
        File::open(directory).and_then(|it| it.sync_all()).map_err(Error::file(directory))?;
        Ok(copied)
    }

    /// Refuses a database that has held a farm. The backup's tokens work as before, and there is
    /// a new `admin.token`, since the old file may have been lost with the rest.
    pub async fn restore(&self, directory: &Path) -> Result<Copied> {
        let mut snapshot = Snapshot::take(&Location::Sqlite(directory.join(DATABASE))).await?;
        fs::create_dir_all(&self.state).map_err(Error::file(&self.state))?;
        let vacancy = snapshot.prepare(&self.location()?).await?;
        let (saved, target) = (directory.join(BLOBS), self.blobs()?);
        let blobs = match saved.exists() {
            true => copy_blobs(&Blobs::in_directory(&saved)?, &target).await?,
            false => 0,
        };
        check_for(snapshot.newest_archive().await?, &target).await?;
        let runs = snapshot.copy_to(vacancy).await?;
        let store = Store::open(self.database.as_deref(), &self.state).await?;
        write_admin_token(&store, &self.state).await?;
        store.close().await;
        Ok(Copied { runs, blobs })
    }

    fn location(&self) -> Result<Location> {
        Location::new(self.database.as_deref(), &self.state)
    }

    fn blobs(&self) -> Result<Blobs> {
        Blobs::of_farm(self.blobs.as_deref(), &self.state)
    }
}

/// Catches a forgotten `--blobs`, which would otherwise give a copy with no reports.
async fn check_for(witness: Option<Digest>, blobs: &Blobs) -> Result<()> {
    match witness {
        Some(digest) if !has(blobs, digest).await? => {
            let why = format!("the blob store lacks the last run's {digest}; check --blobs");
            Err(Cause::Setting(why).into())
        }
        _ => Ok(()),
    }
}

async fn has(blobs: &Blobs, digest: Digest) -> Result<bool> {
    Ok(unless_missing(blobs.size(digest).await)?.is_some())
}

fn unless_missing<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if matches!(*error.0, Cause::Refused(Refused::Unknown(_))) => Ok(None),
        found => found.map(Some),
    }
}

async fn copy_blobs(source: &Blobs, target: &Blobs) -> Result<u64> {
    let copies = source.list().map_ok(|(digest, _)| copy_blob(digest, source, target));
    let count = |count, was_copied| async move { Ok(count + u64::from(was_copied)) };
    copies.try_buffer_unordered(BLOBS_AT_ONCE).try_fold(0, count).await
}

async fn copy_blob(digest: Digest, source: &Blobs, target: &Blobs) -> Result<bool> {
    if has(target, digest).await? {
        return Ok(false);
    }
    // One that has gone since it was listed was pruned, because nothing needs it.
    let Some(bytes) = unless_missing(source.read(digest, 0).await)? else { return Ok(false) };
    match target.write(digest, u64::MAX, bytes.map_err(Error::damaged)).await {
        Err(error) if matches!(*error.0, Cause::Refused(_)) => {
            Err(Error::damaged(format!("the blob {digest} does not match its digest")))
        }
        written => written.map(|()| true),
    }
}
