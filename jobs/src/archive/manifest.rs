//! A build as content-defined chunks, so that an agent fetches only those that it lacks.
//!
//! Each distinct chunk is compressed by itself, and they lie end to end in one blob, the pack.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fastcdc::v2020::StreamCDC;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::pack::is_executable;
use super::tree::Tree;
use super::{ArchiveError, Limits, names};
use crate::blob::{self, Blob, Digest, Hasher};

/// The least, usual and greatest size. Changing them would cost every agent a whole download.
const CHUNK_BYTES: [u32; 3] = [16 << 10, 64 << 10, 256 << 10];

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pack: Blob,
    /// In the pack's order.
    chunks: Vec<Chunk>,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Chunk {
    pub digest: Digest,
    pub size: u32,
    pub packed: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Directory(PathBuf),
    Link { path: PathBuf, target: PathBuf },
    File(FileEntry),
}

#[derive(Serialize, Deserialize)]
pub struct FileEntry {
    pub path: PathBuf,
    pub executable: bool,
    /// Positions among the manifest's.
    chunks: Vec<u32>,
    /// Tells apart files that are equal, but not hard links of each other. `cp -a` keeps links, so
    /// a test that wrote to its copy of one would otherwise change the other.
    copy: u32,
}

impl Manifest {
    /// Describes a tree that has been unpacked, and writes its pack.
    pub fn of(root: &Path, mut pack: impl Write) -> Result<Manifest, ArchiveError> {
        let (mut chunks, mut entries, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
        let (mut hasher, mut size) = (Hasher::default(), 0);
        let mut compressor = zstd::bulk::Compressor::new(3).map_err(ArchiveError::Write)?;
        let mut add = |data: &[u8]| {
            let digest = Digest::of(data);
            if let Some(&position) = positions.get(&digest) {
                return Ok(position);
            }
            let packed = compressor.compress(data)?;
            pack.write_all(&packed)?;
            hasher.update(&packed);
            size += packed.len() as u64;
            positions.insert(digest, chunks.len() as u32);
            chunks.push(Chunk { digest, size: data.len() as u32, packed: packed.len() as u32 });
            io::Result::Ok(chunks.len() as u32 - 1)
        };
        let (mut copies, mut copy_of_inode) = (HashMap::<_, u32>::new(), HashMap::new());
        for found in WalkDir::new(root).min_depth(1).sort_by_file_name() {
            let found = found.map_err(|error| ArchiveError::file(root)(error.into()))?;
            let unreadable = ArchiveError::file(found.path());
            let path = found.path().strip_prefix(root).unwrap_or(found.path()).to_owned();
            entries.push(if found.file_type().is_dir() {
                Entry::Directory(path)
            } else if found.file_type().is_symlink() {
                Entry::Link { path, target: fs::read_link(found.path()).map_err(unreadable)? }
            } else {
                let file = File::open(found.path()).map_err(&unreadable)?;
                let metadata = file.metadata().map_err(&unreadable)?;
                let executable = is_executable(&metadata);
                let [least, usual, most] = CHUNK_BYTES;
                let own = StreamCDC::new(file, least, usual, most).map(|chunk| {
                    add(&chunk.map_err(|it| unreadable(it.into()))?.data)
                        .map_err(ArchiveError::Write)
                });
                let chunks = own.collect::<Result<Vec<_>, _>>()?;
                let count = copies.entry((chunks.clone(), executable)).or_default();
                let copy = inode(&metadata)
                    .map_or(*count, |it| *copy_of_inode.entry(it).or_insert(*count));
                *count += u32::from(copy == *count);
                Entry::File(FileEntry { path, executable, chunks, copy })
            });
        }
        pack.flush().map_err(ArchiveError::Write)?;
        Ok(Manifest { pack: Blob { digest: hasher.finish(), size }, chunks, entries })
    }

    /// Reads a packed one that nobody has vouched for.
    pub fn read(packed: &[u8]) -> Result<Manifest, ArchiveError> {
        let refuse = |why: &dyn ToString| ArchiveError::BadManifest(why.to_string());
        let manifest: Manifest = blob::unpack(packed).map_err(|why| refuse(&why))?;
        let is_oversized = |it: &Chunk| it.size > CHUNK_BYTES[2] || it.packed > 2 * CHUNK_BYTES[2];
        let last = manifest.files().flat_map(|file| &file.chunks).max();
        if last.is_some_and(|&it| it as usize >= manifest.chunks.len())
            || manifest.chunks.iter().any(is_oversized)
        {
            return Err(refuse(&"a chunk is missing or too large"));
        }
        manifest.files().try_for_each(|file| names::plain(&file.path).map(drop))?;
        Ok(manifest)
    }

    pub fn pack(&self) -> Blob {
        self.pack
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::File(file) => Some(file),
            _ => None,
        })
    }

    /// Each with its position among the manifest's, and its offset in the file.
    pub fn chunks_of(&self, file: &FileEntry) -> impl Iterator<Item = (usize, Chunk, u64)> {
        file.chunks.iter().scan(0, |end, &position| {
            let (chunk, offset) = (self.chunks[position as usize], *end);
            *end += u64::from(chunk.size);
            Some((position as usize, chunk, offset))
        })
    }

    pub fn size_of(&self, file: &FileEntry) -> u64 {
        self.chunks_of(file).map(|(_, chunk, _)| u64::from(chunk.size)).sum()
    }

    /// A file with several names counts once.
    pub fn unpacked_bytes(&self) -> u64 {
        let sizes = self
            .files()
            .map(|file| ((&file.chunks, file.executable, file.copy), self.size_of(file)));
        HashMap::<_, _>::from_iter(sizes).into_values().sum()
    }

    /// The same for all that may be one file on a disk, in any build.
    pub fn identity_of(&self, file: &FileEntry) -> (Digest, bool, u32) {
        let mut hasher = Hasher::default();
        self.chunks_of(file).for_each(|(_, chunk, _)| hasher.update(chunk.digest.hex().as_bytes()));
        (hasher.finish(), file.executable, file.copy)
    }

    /// Makes the directories and links that are missing, and gives each file's place. As with an
    /// archive, none of them can lead out of `root`.
    pub fn lay_out(&self, root: &Path) -> Result<Vec<(&FileEntry, PathBuf)>, ArchiveError> {
        let (mut limits, mut files) = (Limits::default(), Vec::new());
        let mut tree = Tree::open(root, &mut limits)?;
        for entry in &self.entries {
            tree.charge_entry()?;
            match entry {
                Entry::Directory(path) => tree.add_directory(&names::plain(path)?)?,
                Entry::File(file) => files.push((file, tree.place(&names::plain(&file.path)?)?)),
                Entry::Link { path, target } => {
                    let name = names::plain(path)?;
                    if !tree.place(&name)?.is_symlink() {
                        tree.add_symlink(&name, target)?;
                    }
                }
            }
        }
        Ok(files)
    }
}

impl Chunk {
    /// `None` unless these bytes of a pack are this chunk.
    pub fn unpack(&self, packed: &[u8]) -> Option<Vec<u8>> {
        zstd::bulk::decompress(packed, self.size as usize).ok().filter(|data| self.is(data))
    }

    pub fn is(&self, data: &[u8]) -> bool {
        data.len() == self.size as usize && Digest::of(data) == self.digest
    }
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(metadata))
}

#[cfg(windows)]
fn inode(_: &Metadata) -> Option<u64> {
    None
}
