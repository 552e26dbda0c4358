//! Backups. Each is a directory with a SQLite file and the blobs, whatever the farm itself uses,
//! so one also moves a farm between SQLite and PostgreSQL.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::text::count;
use gfxfarm_jobs::wire::Role;

use super::admin_token::write_admin_token;
use crate::error::{Cause, Error, Result};
use crate::options::Options;
use crate::policy::model::Refused;
use crate::store::{Blobs, Location, Snapshot, Store};
use crate::system::now;

/// Not the name that a controller uses, so that a backup never replaces a farm's own file.
const DATABASE: &str = "backup.db";
const BLOBS: &str = "blobs";
/// The digests of its blobs, by which a restore knows that it has them all.
const MANIFEST: &str = "blobs.txt";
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

#[derive(Clone, Debug)]
pub struct Copied {
    /// The farm's database, in words.
    pub database: String,
    pub runs: u64,
    /// Only those that were not there already.
    pub blobs: u64,
}

impl Storage {
    /// Works while controllers serve. An earlier backup in the directory stays whole until this
    /// one is, and its blobs are not copied again.
    pub async fn back_up(&self, directory: &Path, with_blobs: bool) -> Result<Copied> {
        let location = self.location()?;
        let mut snapshot = Snapshot::take(&location).await?;
        let archives = snapshot.archives().await?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .map_err(Error::file(directory))?;
        let drafts = tempfile::tempdir_in(directory).map_err(Error::file(directory))?;
        let empty = snapshot.prepare(&Location::Sqlite(drafts.path().join(DATABASE))).await?;
        let runs = snapshot.copy_to(empty).await?;
        let mut copies = BlobCopies::default();
        // A blob is stored before any row names it, so copying them second misses none.
        if with_blobs {
            let (source, saved) = (self.blobs()?, Blobs::in_directory(&directory.join(BLOBS))?);
            check_for(archives.first(), &source).await?;
            set_mode(&directory.join(BLOBS), 0o700)?;
            copies = copy_blobs(&source, &saved).await?;
        }
        let BlobCopies { made: blobs, held, damaged } = copies;
        let manifest = String::from_iter(held.iter().map(|digest| format!("{digest}\n")));
        let written = File::create(drafts.path().join(MANIFEST)).and_then(|mut file| {
            file.write_all(manifest.as_bytes()).and_then(|()| file.sync_all())
        });
        written.map_err(Error::file(directory))?;
        for name in [MANIFEST, DATABASE] {
            let path = directory.join(name);
            set_mode(&drafts.path().join(name), 0o600)?;
            fs::rename(drafts.path().join(name), &path).map_err(Error::file(&path))?;
        }
        File::open(directory).and_then(|it| it.sync_all()).map_err(Error::file(directory))?;
        if let Some(first) = damaged.first() {
            return Err(Error::damaged(format!(
                "the blob {first} does not match its digest{}; all else is backed up. Send it again, or delete it from the blob store",
                if damaged.len() > 1 {
                    format!(", nor do {} more", damaged.len() - 1)
                } else {
                    String::new()
                }
            )));
        }
        match archives.iter().filter(|it| with_blobs && !held.contains(it)).count() {
            0 => Ok(Copied { database: location.to_string(), runs, blobs }),
            lost => Err(Error::damaged(format!(
                "the blob store has lost the reports of {}; all else is backed up",
                count(lost, "run")
            ))),
        }
    }

    /// Refuses a database that has held a farm. The backup's tokens work as before, and there is
    /// a new `admin.token`, since the old file may have been lost with the rest.
    pub async fn restore(&self, directory: &Path) -> Result<Copied> {
        let mut snapshot = Snapshot::take(&Location::Sqlite(directory.join(DATABASE))).await?;
        fs::create_dir_all(&self.state).map_err(Error::file(&self.state))?;
        let location = self.location()?;
        let empty = snapshot.prepare(&location).await?;
        let (saved, target) = (directory.join(BLOBS), self.blobs()?);
        let BlobCopies { made: blobs, held, damaged } = match saved.exists() {
            true => copy_blobs(&Blobs::in_directory(&saved)?, &target).await?,
            false => Default::default(),
        };
        check_manifest(&directory.join(MANIFEST), &held, &damaged)?;
        check_for(snapshot.archives().await?.first(), &target).await?;
        let runs = snapshot.copy_to(empty).await?;
        let store = Store::open(self.database.as_deref(), &self.state).await?;
        write_admin_token(&store, &self.state).await?;
        store.close().await;
        Ok(Copied { database: location.to_string(), runs, blobs })
    }

    /// Makes an admin token for whoever can write to the database, while controllers serve or not.
    pub async fn recover_admin_token(&self) -> Result<String> {
        let location = self.location()?;
        drop(Snapshot::take(&location).await?);
        let (store, secret) =
            (Store::open_beside_controller(&location).await?, Store::new_secret());
        let token = store.add_token(&secret, Role::Admin.into(), now()).await?;
        store.audit("someone with access to the database", "token recover", &token.holder()).await;
        store.close().await;
        Ok(secret)
    }

    fn location(&self) -> Result<Location> {
        Location::new(self.database.as_deref(), &self.state)
    }

    fn blobs(&self) -> Result<Blobs> {
        Blobs::of_farm(self.blobs.as_deref(), &self.state)
    }
}

/// Catches a forgotten `--blobs`, which would otherwise give a copy with no reports.
async fn check_for(blob: Option<&Digest>, blobs: &Blobs) -> Result<()> {
    match blob {
        Some(&digest) if unless_missing(blobs.size(digest).await)?.is_none() => {
            let why = format!("the blob store lacks the last run's {digest}; check --blobs");
            Err(Cause::Setting(why).into())
        }
        _ => Ok(()),
    }
}

/// Catches a backup that was itself copied only in part.
fn check_manifest(path: &Path, held: &BTreeSet<Digest>, damaged: &[Digest]) -> Result<()> {
    let manifest = fs::read_to_string(path).map_err(Error::file(path))?;
    match manifest.lines().filter(|line| !line.parse().is_ok_and(|it| held.contains(&it))).count() {
        0 => Ok(()),
        lost => Err(Error::damaged(format!(
            "the backup has lost {}{}; to restore the rest, empty {}",
            count(lost, "blob"),
            damaged
                .first()
                .map_or(String::new(), |it| format!(" ({it} does not match its digest)")),
            path.display()
        ))),
    }
}

fn unless_missing<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if matches!(error.cause(), Cause::Refused(Refused::Unknown(_))) => Ok(None),
        found => found.map(Some),
    }
}

/// A backup has logs, builds and chats' addresses, which are for the farm's readers alone.
fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode)).map_err(Error::file(path))
}

#[derive(Default)]
struct BlobCopies {
    made: u64,
    /// All of the source's that the target now holds.
    held: BTreeSet<Digest>,
    damaged: Vec<Digest>,
}

async fn copy_blobs(source: &Blobs, target: &Blobs) -> Result<BlobCopies> {
    let sizes: BTreeMap<_, _> = target.list().try_collect().await?;
    let listed: Vec<_> = source.list().try_collect().await?;
    let (there, wanted): (Vec<_>, Vec<_>) =
        listed.into_iter().partition(|(digest, size)| sizes.get(digest) == Some(size));
    let mut copies = BlobCopies {
        held: there.into_iter().map(|(digest, _)| digest).collect(),
        ..BlobCopies::default()
    };
    let outcomes = stream::iter(wanted)
        .map(async |(digest, _)| (digest, copy_blob(digest, source, target).await));
    let mut outcomes = outcomes.buffer_unordered(BLOBS_AT_ONCE);
    while let Some((digest, outcome)) = outcomes.next().await {
        match unless_missing(outcome) {
            // It was pruned since it was listed, because nothing needs it.
            Ok(None) => {}
            Ok(Some(())) => {
                copies.made += 1;
                copies.held.insert(digest);
            }
            Err(error) if error.is_refusal() => {
                tracing::error!(blob = %digest, "a blob does not match its digest, and is left out");
                copies.damaged.push(digest);
                // An earlier backup may have it from before the damage.
                copies.held.extend(sizes.contains_key(&digest).then_some(digest));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(copies)
}

async fn copy_blob(digest: Digest, source: &Blobs, target: &Blobs) -> Result<()> {
    let bytes = source.read(digest, 0..u64::MAX).await?;
    target.write(digest, u64::MAX, bytes.map_err(Error::damaged)).await
}
