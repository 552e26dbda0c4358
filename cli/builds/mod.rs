//! Makes a build into archives that are named by their digests, or into a tree on this machine.
//! Everything streams through the temporary directory.

mod source;

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gfxfarm_agent::client::http_builder;
use gfxfarm_jobs::archive::{self, Limits};
use gfxfarm_jobs::blob::{self, Blob, Digest, Tree};
use gfxfarm_jobs::inspect::Inventory;
use gfxfarm_jobs::signing::Subject;
use gfxfarm_jobs::text::with_causes;
use gfxfarm_jobs::wire::SubmittedBuild;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::Url;
use tempfile::{NamedTempFile, TempDir, TempPath};
use tokio::task::spawn_blocking;

pub use self::source::Source;
use crate::exit::{Failure, Result};
use crate::farm::Farm;
use crate::output::one_line;

const BUFFER_BYTES: usize = 256 << 10;
const STALL: Duration = Duration::from_secs(60);

pub struct Build {
    archives: Vec<Archive>,
    /// If the build is just one directory.
    directory: Option<PathBuf>,
}

pub struct Archive {
    name: String,
    path: PathBuf,
    blob: Blob,
    _temporary: Option<TempPath>,
}

/// A build as a directory on this machine.
pub struct Unpacked {
    pub path: PathBuf,
    _temporary: Option<TempDir>,
}

impl Build {
    pub async fn gather(sources: &[Source]) -> Result<Build> {
        let mut archives = Vec::new();
        for source in sources {
            archives.push(archive_of(source).await.map_err(|failure| failure.about(source))?);
        }
        Ok(Build { archives, directory: sole_directory(sources) })
    }

    pub async fn send(&self, farm: &Farm, with_inventory: bool) -> Result<SubmittedBuild> {
        let mut inventory = None;
        if with_inventory {
            let packed = blob::pack(&self.unpack().await?.scan().await?)?;
            inventory = Some(farm.client.put_bytes(packed).await?);
        }
        let mut archives = Vec::new();
        for archive in &self.archives {
            archives.push(archive.upload(farm).await?);
        }
        let tree = Tree { archives };
        Ok(SubmittedBuild { signature: farm.sign(Subject::Build(&tree))?, tree, inventory })
    }

    async fn unpack(&self) -> Result<Unpacked> {
        if let Some(directory) = &self.directory {
            return Ok(Unpacked { path: directory.canonicalize()?, _temporary: None });
        }
        let temporary = TempDir::with_prefix("gfxfarm-")?;
        let mut limits = Limits::default();
        for Archive { name, path, blob, .. } in &self.archives {
            let reader = bar("Unpacking", name, Some(blob.size)).wrap_read(File::open(path)?);
            let into = temporary.path().to_owned();
            let unpack = move || archive::unpack(reader, &into, &mut limits).map(|()| limits);
            limits = spawn_blocking(unpack).await?.map_err(|why| Failure::from(why).about(name))?;
        }
        Ok(Unpacked { path: temporary.path().to_owned(), _temporary: Some(temporary) })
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
    async fn read(name: &str, path: &Path, temporary: Option<TempPath>) -> Result<Archive> {
        let file = File::open(path).map_err(Failure::input)?;
        let file = bar("Hashing", name, Some(file.metadata()?.len())).wrap_read(file);
        let hash = move || Digest::of_reader(BufReader::with_capacity(BUFFER_BYTES, file));
        let blob = spawn_blocking(hash).await??;
        Ok(Archive { name: name.to_owned(), path: path.to_owned(), blob, _temporary: temporary })
    }

    async fn adopt(name: &str, file: NamedTempFile) -> Result<Archive> {
        let path = file.path().to_owned();
        Archive::read(name, &path, Some(file.into_temp_path())).await
    }

    pub async fn upload(&self, farm: &Farm) -> Result<Blob> {
        let bar = bar("Uploading", &self.name, Some(self.blob.size));
        farm.client.upload(&self.path, self.blob, move |sent| bar.set_position(sent)).await?;
        Ok(self.blob)
    }
}

async fn archive_of(source: &Source) -> Result<Archive> {
    let name = source.to_string();
    let (archive, expected) = match source {
        Source::Directory(path) => return pack(vec![(path.clone(), PathBuf::new())], &name).await,
        Source::Archive(path, digest) => (Archive::read(&name, path, None).await?, digest),
        Source::Url(url, digest) => (download(url, &name).await?, digest),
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
    let file = NamedTempFile::with_prefix("gfxfarm-")?;
    let writer = bar("Packing", name, None).wrap_write(file.reopen()?);
    let writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
    spawn_blocking(move || archive::pack(&entries, writer)).await??;
    Archive::adopt(name, file).await
}

async fn download(url: &Url, name: &str) -> Result<Archive> {
    let failed = |error: reqwest::Error| {
        let is_gone = error.status().is_some_and(|status| matches!(status.as_u16(), 404 | 410));
        let message = with_causes(&error.without_url());
        if is_gone { Failure::input(message) } else { Failure::operating(message) }
    };
    let client = http_builder(url).read_timeout(STALL).build().map_err(failed)?;
    let response = client.get(url.clone()).send().await;
    let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    let file = NamedTempFile::with_prefix("gfxfarm-")?;
    let mut writer = bar("Downloading", name, response.content_length()).wrap_write(&file);
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        writer.write_all(&chunk).map_err(Failure::writing(file.path()))?;
    }
    drop(writer);
    Archive::adopt(name, file).await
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
