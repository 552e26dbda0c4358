//! Makes a tree from its manifest. A file that another tree has becomes a second name for it, and
//! any other is put together from chunks. The same steps resume a tree, and mend one.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use gfxfarm_jobs::archive::ArchiveError;
use gfxfarm_jobs::archive::manifest::{FileEntry, Manifest};
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::BuildManifest;
use tokio_util::sync::CancellationToken;

use super::chunks::{self, Chunks, Remote};
use super::error::FetchError;
use super::trees::{CachedTree, MANIFEST, TreeCache, record_contents};
use crate::platform::{self, disk};

/// How many of the latest trees are searched for files and chunks.
const SOURCES: usize = 4;
/// Every file has this date, the start of 2000, so that a write to one shows.
const DATE: Duration = Duration::from_secs(946_684_800);

pub struct Assembly<'a> {
    pub cache: &'a TreeCache,
    pub remote: &'a dyn Remote,
    pub stop: &'a CancellationToken,
}

/// A file that has yet to be made, and its place.
type Missing<'m> = (&'m FileEntry, PathBuf);

impl Assembly<'_> {
    /// Blocks until the tree is here. Unless tests `cannot_write` to builds, one that is here
    /// already is mended where a test has changed it.
    pub fn get(
        &self,
        build: Digest,
        listed: &BuildManifest,
        cannot_write: bool,
    ) -> Result<CachedTree, FetchError> {
        let (held, _filling) = self.cache.hold_to_fill(build, self.stop)?;
        let (entry, is_whole) = (self.cache.entry(build), self.cache.touch(build));
        let manifest =
            match is_whole.then(|| (!cannot_write).then(|| self.manifest_of(build)).flatten()) {
                Some(None) => return Ok(held),
                Some(Some(manifest)) => manifest,
                None => self.fetch_manifest(&entry, listed)?,
            };
        // After a power cut, an unfinished tree's files may only look right.
        let is_sound = |file: &FileEntry, path: &Path| {
            looks_sound(&manifest, file, path)
                && (is_whole || self.has_contents(&manifest, file, path))
        };
        if is_whole && manifest.files().all(|file| is_sound(file, &held.path.join(&file.path))) {
            return Ok(held);
        }
        let mut missing = manifest.lay_out(&held.path)?;
        missing.retain(|(file, path)| !is_sound(file, path));
        if self.stop.is_cancelled() {
            return Err(FetchError::Stopped);
        }
        self.make(&manifest, missing, build)?;
        if !is_whole {
            record_contents(&entry)?;
        }
        platform::sync_tree(&entry)?;
        fs::write(entry.join("size"), format!("{:020}", 0))?;
        self.cache.recount();
        self.cache.evict(self.cache.capacity());
        Ok(held)
    }

    fn manifest_of(&self, build: Digest) -> Option<Manifest> {
        Manifest::read(&fs::read(self.cache.entry(build).join(MANIFEST)).ok()?).ok()
    }

    fn fetch_manifest(&self, entry: &Path, listed: &BuildManifest) -> Result<Manifest, FetchError> {
        if listed.unpacked_bytes > self.cache.capacity() {
            return Err(FetchError::TooLarge(self.cache.capacity()));
        }
        let mut packed = fs::read(entry.join(MANIFEST)).unwrap_or_default();
        if Digest::of(&packed) != listed.manifest.digest {
            self.remote.allow(listed.manifest.size)?;
            packed = self.remote.whole(listed.manifest)?;
            disk::remove_tree(entry).and_then(|()| fs::create_dir_all(entry))?;
            fs::write(entry.join(MANIFEST), &packed)?;
        }
        let manifest = Manifest::read(&packed)?;
        if manifest.unpacked_bytes() != listed.unpacked_bytes {
            return Err(ArchiveError::BadManifest(
                "its files are not of the size that was given".into(),
            )
            .into());
        }
        Ok(manifest)
    }

    fn make(
        &self,
        manifest: &Manifest,
        mut missing: Vec<Missing>,
        build: Digest,
    ) -> Result<(), FetchError> {
        let others =
            self.cache.with_manifests().into_iter().filter(|&it| it != build).take(SOURCES);
        let mut sources = Vec::from_iter(others.filter_map(|it| self.cache.hold(it).ok()));
        // What is there in part, or has been changed, still holds some good chunks.
        let remains = self.cache.entry(build).join("remains");
        disk::remove_tree(&remains).and_then(|()| fs::create_dir(&remains))?;
        let mut kept = Vec::new();
        for (number, (file, path)) in missing.iter().enumerate() {
            let aside = remains.join(number.to_string());
            kept.extend(fs::rename(path, &aside).ok().map(|()| (*file, aside)));
        }
        for source in &sources {
            self.share_files(manifest, &mut missing, source);
        }
        // Hard links in the build's archives are hard links here.
        let (mut firsts, mut twins) = (HashMap::<_, PathBuf>::new(), Vec::new());
        missing.retain(|(file, path)| {
            let first = firsts.entry(manifest.identity_of(file)).or_insert_with(|| path.clone());
            twins.extend((first != path).then(|| (*file, first.clone(), path.clone())));
            first == path
        });
        let needed = missing.iter().map(|(file, _)| manifest.size_of(file)).sum();
        self.make_room(needed, &mut sources, &remains)?;

        let mut chunks = Chunks::new(manifest, missing.iter().map(|(file, _)| *file), self.remote);
        for (file, aside) in kept {
            chunks.note_file(manifest, file, &aside, aside.metadata().map_or(0, |it| it.len()));
        }
        for source in sources.iter().rev() {
            let Some(theirs) = self.manifest_of(source.digest) else { continue };
            theirs.files().for_each(|it| {
                chunks.note_file(&theirs, it, &source.path.join(&it.path), u64::MAX)
            });
        }
        self.remote.allow(chunks.bytes_to_fetch())?;
        missing
            .iter()
            .try_for_each(|(file, path)| self.write(manifest, file, path, &mut chunks))?;
        for (file, first, path) in twins {
            // A file system allows a file only so many names.
            if fs::hard_link(first, &path).is_err() {
                self.write(manifest, file, &path, &mut chunks)?;
            }
        }
        Ok(disk::remove_tree(&remains)?)
    }

    fn share_files(&self, manifest: &Manifest, missing: &mut Vec<Missing>, source: &CachedTree) {
        let Some(theirs) = self.manifest_of(source.digest) else { return };
        let files =
            HashMap::<_, _>::from_iter(theirs.files().map(|it| (theirs.identity_of(it), &it.path)));
        missing.retain(|(file, path)| {
            let twin = files.get(&manifest.identity_of(file)).map(|it| source.path.join(it));
            let twin = twin.filter(|it| {
                looks_sound(manifest, file, it) && self.has_contents(manifest, file, it)
            });
            twin.is_none_or(|twin| fs::hard_link(twin, path).is_err())
        });
    }

    /// Gives up the sources' chunks, oldest first, only where there is no room beside them.
    fn make_room(
        &self,
        needed: u64,
        sources: &mut Vec<CachedTree>,
        on_disk: &Path,
    ) -> Result<(), FetchError> {
        self.cache.recount();
        loop {
            let limit = self.cache.capacity().saturating_sub(needed);
            self.cache.evict(if disk::free_bytes(on_disk) < needed { 0 } else { limit });
            let free = disk::free_bytes(on_disk);
            if (self.cache.bytes() <= limit && free >= needed) || sources.pop().is_none() {
                let path = on_disk.ancestors().nth(2).unwrap_or(on_disk).to_owned();
                return if free >= needed {
                    Ok(())
                } else {
                    Err(FetchError::NoRoom { path, needed, free })
                };
            }
        }
    }

    fn write(
        &self,
        manifest: &Manifest,
        file: &FileEntry,
        path: &Path,
        chunks: &mut Chunks,
    ) -> Result<(), FetchError> {
        let (mut out, path) = (File::create_new(path)?, Rc::from(path));
        for (position, chunk, offset) in manifest.chunks_of(file) {
            if self.stop.is_cancelled() {
                return Err(FetchError::Stopped);
            }
            out.write_all(&chunks.get(position)?)?;
            chunks.note_chunk(chunk, &path, offset);
        }
        out.set_modified(SystemTime::UNIX_EPOCH + DATE)?;
        Ok(disk::set_read_only(&out, file.executable)?)
    }

    fn has_contents(&self, manifest: &Manifest, file: &FileEntry, path: &Path) -> bool {
        File::open(path).is_ok_and(|mut open| {
            let mut own = manifest.chunks_of(file);
            own.all(|(_, chunk, offset)| {
                !self.stop.is_cancelled() && chunks::read(&mut open, offset, chunk).is_some()
            })
        })
    }
}

fn looks_sound(manifest: &Manifest, file: &FileEntry, path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| {
        found.is_file()
            && disk::mode_of(&found) == if file.executable && cfg!(unix) { 0o555 } else { 0o444 }
            && found.len() == manifest.size_of(file)
            && found.modified().ok() == Some(SystemTime::UNIX_EPOCH + DATE)
    })
}
