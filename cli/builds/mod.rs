//! Makes a build into archives that are named by their digests, or into a tree on this machine.
//! Everything streams through the cache directory.

mod source;

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gfxfarm_agent::Held;
use gfxfarm_jobs::archive::{self, manifest::Manifest};
use gfxfarm_jobs::blob::{self, Blob, Digest, Tree};
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::signing::Subject;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{BuildManifest, SubmittedBuild};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::Url;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

pub use self::source::Source;
use crate::cache::{Cache, Temporary};
use crate::client::Download;
use crate::exit::{Exit, Failure, Result};
use crate::farm::Farm;
use crate::output::{note, one_line};

const BUFFER_BYTES: usize = 256 << 10;

struct Build {
    archives: Vec<Archive>,
    /// If the build is just one directory.
    directory: Option<PathBuf>,
}

pub struct Archive {
    name: String,
    path: PathBuf,
    blob: Blob,
    _temporary: Option<Temporary>,
}

/// A build as a directory on this machine.
pub struct Unpacked {
    pub path: PathBuf,
    _held: Option<Held>,
}

/// Whether the controller is told what a build holds, for which it must be unpacked here.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scan {
    #[default]
    Unwanted,
    Wanted,
    Required,
}

/// Uploads a build, unless it is the name of one that the farm has. `is_local` if the farm's agents
/// are this command's own.
pub async fn send(
    sources: &[Source],
    farm: &Farm,
    scan: Scan,
    is_local: bool,
) -> Result<SubmittedBuild> {
    let [Source::Named(name)] = sources else {
        let build = Build::gather(sources).await?;
        let _held = if is_local { build.unpack_for_agents().await? } else { None };
        return build.send(farm, scan, is_local).await;
    };
    let build = farm.client.find_build(name).await?;
    if scan == Scan::Required && build.inventory.is_none() {
        let why = "has never been published, so what it holds is not known; give its path";
        return Err(Failure::input(format_args!("{name} {why}")));
    }
    let sign = |listed: BuildManifest| {
        let signature = farm.sign(Subject::Manifest(listed.manifest.digest, &build.tree))?;
        Ok::<_, Failure>(BuildManifest { signature: signature.or(listed.signature), ..listed })
    };
    Ok(SubmittedBuild {
        manifest: build.manifest.map(sign).transpose()?,
        signature: farm.sign(Subject::Build(&build.tree))?.or(build.signature),
        ..build
    })
}

impl Build {
    async fn gather(sources: &[Source]) -> Result<Build> {
        let mut archives = Vec::new();
        for source in sources {
            archives.push(archive_of(source).await.map_err(|failure| failure.about(source))?);
        }
        Ok(Build { archives, directory: sole_directory(sources) })
    }

    async fn send(&self, farm: &Farm, scan: Scan, is_local: bool) -> Result<SubmittedBuild> {
        let inventory = match scan {
            Scan::Unwanted => None,
            Scan::Required => Some(self.unpack().await?.scan().await?),
            Scan::Wanted => match async { self.unpack().await?.scan().await }.await {
                Ok(inventory) => Some(inventory),
                Err(failure) => {
                    note(format_args!("warning: the build is sent unread: {}", failure.message));
                    None
                }
            },
        };
        let inventory = match inventory {
            Some(inventory) => Some(farm.client.upload_inventory(&inventory).await?),
            None => None,
        };
        for archive in &self.archives {
            archive.upload(farm).await?;
        }
        let tree = self.tree();
        let signature = farm.sign(Subject::Build(&tree))?;
        let is_wanted = !is_local && !farm.client.is_first_release().await?;
        let manifest = if is_wanted { self.send_chunks(farm).await? } else { None };
        Ok(SubmittedBuild { tree, inventory, signature, publication: None, manifest })
    }

    /// A build that cannot be cut up here still goes, as whole archives.
    async fn send_chunks(&self, farm: &Farm) -> Result<Option<BuildManifest>> {
        let (pack, unpacked_bytes, packed) = match self.cut_into_chunks().await {
            Ok(made) => made,
            Err(failure) => {
                note(format_args!(
                    "warning: agents must fetch all of this build: {}",
                    failure.message
                ));
                return Ok(None);
            }
        };
        let (pack, manifest) = (pack.upload(farm).await?, farm.client.upload_bytes(packed).await?);
        let signature = farm.sign(Subject::Manifest(manifest.digest, &self.tree()))?;
        Ok(Some(BuildManifest { manifest, pack, unpacked_bytes, signature }))
    }

    /// Gives the pack, the size of the files, and the packed manifest.
    async fn cut_into_chunks(&self) -> Result<(Archive, u64, Vec<u8>)> {
        // It is unpacked afresh, since a test that `run` started may have changed the cache's copy.
        let (temporary, path, file) = new_archive_file()?;
        let archives = Vec::from_iter(self.archives.iter().map(|archive| archive.path.clone()));
        let (name, tree) = ("its chunks", path.with_file_name("tree"));
        let writer =
            BufWriter::with_capacity(BUFFER_BYTES, bar("Packing", name, None).wrap_write(file));
        let cut = move || {
            let mut limits = archive::Limits::default();
            for path in archives {
                archive::unpack(File::open(path)?, &tree, &mut limits)?;
            }
            let manifest = Manifest::of(&tree, writer)?;
            std::fs::remove_dir_all(tree)?;
            Ok::<_, Failure>((manifest.pack(), manifest.unpacked_bytes(), blob::pack(&manifest)?))
        };
        let (blob, unpacked_bytes, packed) = spawn_blocking(cut).await??;
        Ok((
            Archive { name: name.into(), path, blob, _temporary: Some(temporary) },
            unpacked_bytes,
            packed,
        ))
    }

    /// Unpacks it where this machine's agents will look, so that a lack of room shows at once. What
    /// is wrong with an archive is theirs to report, as on a farm.
    async fn unpack_for_agents(&self) -> Result<Option<Held>> {
        // Their controller takes a copy of the archives.
        let copy = self.archives.iter().map(|archive| archive.blob.size).sum();
        match self.cached(copy).await {
            Err(failure) if failure.exit == Exit::BadInput => Ok(None),
            held => held.map(Some),
        }
    }

    fn tree(&self) -> Tree {
        Tree { archives: self.archives.iter().map(|archive| archive.blob).collect() }
    }

    async fn unpack(&self) -> Result<Unpacked> {
        if let Some(directory) = &self.directory {
            return Ok(Unpacked { path: directory.canonicalize()?, _held: None });
        }
        let held = self.cached(0).await?;
        Ok(Unpacked { path: held.path.clone(), _held: Some(held) })
    }

    async fn cached(&self, spare_bytes: u64) -> Result<Held> {
        let (trees, tree, stop) = (Cache::open()?.trees(), self.tree(), CancellationToken::new());
        let paths = Vec::from_iter(self.archives.iter().map(|archive| archive.path.clone()));
        let name = list(self.archives.iter().map(|archive| &archive.name));
        let bar = bar("Unpacking", &name, None)
            .with_style(bar_style("{prefix:>11.bold} {elapsed} {wide_msg}"));
        bar.enable_steady_tick(Duration::from_millis(500));
        // An interrupted command drops this future.
        let _stop_unpacking = stop.clone().drop_guard();
        let unpack = move || {
            trees.tidy(tree.digest());
            trees.get(&tree, spare_bytes, &stop, |_| Ok(paths.clone()))
        };
        spawn_blocking(unpack).await?.map_err(|why| Failure::from(why).about(&name))
    }
}

impl Unpacked {
    pub async fn from(sources: &[Source]) -> Result<Unpacked> {
        match sole_directory(sources) {
            directory @ Some(_) => Build { archives: Vec::new(), directory }.unpack().await,
            None => Build::gather(sources).await?.unpack().await,
        }
    }

    pub async fn scan(&self) -> Result<Inventory> {
        let path = self.path.clone();
        spawn_blocking(move || Inventory::scan(&path)).await?.map_err(Failure::input)
    }
}

fn sole_directory(sources: &[Source]) -> Option<PathBuf> {
    match sources {
        [Source::Directory(path)] => Some(path.clone()),
        _ => None,
    }
}

impl Archive {
    async fn read(name: &str, path: &Path, temporary: Option<Temporary>) -> Result<Archive> {
        let file = File::open(path).map_err(Failure::input)?;
        let file = bar("Hashing", name, Some(file.metadata()?.len())).wrap_read(file);
        let hash = move || Digest::of_reader(BufReader::with_capacity(BUFFER_BYTES, file));
        let blob = spawn_blocking(hash).await??;
        Ok(Archive { name: name.to_owned(), path: path.to_owned(), blob, _temporary: temporary })
    }

    pub async fn upload(&self, farm: &Farm) -> Result<Blob> {
        let bar = bar("Uploading", &self.name, Some(self.blob.size));
        farm.client.upload_file(&self.path, self.blob, move |sent| bar.set_position(sent)).await?;
        Ok(self.blob)
    }
}

async fn archive_of(source: &Source) -> Result<Archive> {
    let name = source.to_string();
    let (archive, expected) = match source {
        Source::Directory(path) => return pack(vec![(path.clone(), PathBuf::new())], &name).await,
        Source::Archive(path, digest) => (Archive::read(&name, path, None).await?, digest),
        Source::Url(url, digest) => (download(url, &name).await?, digest),
        Source::Named(_) => {
            let why =
                "there is no such file, and a published build can only be sent to a farm, alone";
            return Err(Failure::input(why));
        }
    };
    match expected {
        Some(expected) if *expected != archive.blob.digest => Err(Failure::input(format_args!(
            "its digest is {}, not {expected}",
            archive.blob.digest
        ))),
        _ => Ok(archive),
    }
}

/// Each entry is a source and its name in the archive.
pub async fn pack(entries: Vec<(PathBuf, PathBuf)>, name: &str) -> Result<Archive> {
    let (temporary, path, file) = new_archive_file()?;
    let writer = bar("Packing", name, None).wrap_write(file);
    let writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
    spawn_blocking(move || archive::pack(&entries, writer)).await??;
    Archive::read(name, &path, Some(temporary)).await
}

fn new_archive_file() -> Result<(Temporary, PathBuf, File)> {
    let temporary = Cache::open()?.temporary()?;
    let path = temporary.path().join("archive");
    let file = File::create(&path).map_err(Failure::writing(&path))?;
    Ok((temporary, path, file))
}

async fn download(url: &Url, name: &str) -> Result<Archive> {
    let mut download = Download::start(url).await?;
    let (temporary, path, file) = new_archive_file()?;
    let mut writer = bar("Downloading", name, download.size()).wrap_write(&file);
    while let Some(chunk) = download.chunk().await? {
        writer.write_all(chunk.as_ref()).map_err(Failure::writing(&path))?;
    }
    drop(writer);
    Archive::read(name, &path, Some(temporary)).await
}

/// Shows only on a terminal, and leaves nothing behind.
pub fn bar(verb: &'static str, name: &str, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => (
            ProgressBar::new(bytes),
            "{prefix:>11.bold} [{bar:24}] {bytes}/{total_bytes} {bytes_per_sec} {wide_msg}",
        ),
        None => (ProgressBar::no_length(), "{prefix:>11.bold} {bytes} {bytes_per_sec} {wide_msg}"),
    };
    bar.with_style(bar_style(template))
        .with_prefix(verb)
        .with_message(one_line(name, 200))
        .with_finish(ProgressFinish::AndClear)
}

pub fn bar_style(template: &'static str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}
