//! Finds a build's chunks in files that are here already, and fetches the others.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use gfxfarm_jobs::archive::manifest::{Chunk, FileEntry, Manifest};
use gfxfarm_jobs::blob::{Blob, Digest};

use super::error::FetchError;
use crate::client;

/// Chunks that lie together in the pack are fetched together, up to this much.
const REQUEST_BYTES: u64 = 8 << 20;

/// The controller's blobs.
pub trait Remote {
    /// Refuses a download that the owner's limit has no room for.
    fn allow(&self, bytes: u64) -> Result<(), FetchError>;

    fn whole(&self, blob: Blob) -> Result<Vec<u8>, FetchError>;

    fn range(&self, digest: Digest, range: Range<u64>) -> Result<Vec<u8>, FetchError>;
}

pub struct Chunks<'a> {
    manifest: &'a Manifest,
    remote: &'a dyn Remote,
    /// Where each begins in the pack, and then the pack's end.
    offsets: Vec<u64>,
    /// The positions of those that the files to be made have.
    wanted: HashMap<Digest, usize>,
    /// For each position, a file and an offset where it should be. It is checked when it is read.
    local: Vec<Option<(Rc<Path>, u64)>>,
    /// The last answer, and the positions that it holds.
    fetched: (Range<usize>, Vec<u8>),
}

impl<'a> Chunks<'a> {
    pub fn new<'f>(
        manifest: &'a Manifest,
        files: impl Iterator<Item = &'f FileEntry>,
        remote: &'a dyn Remote,
    ) -> Self {
        let ends = manifest.chunks().iter().scan(0, |end, chunk| {
            *end += u64::from(chunk.packed);
            Some(*end)
        });
        let wanted = files.flat_map(|file| manifest.chunks_of(file));
        Chunks {
            manifest,
            remote,
            offsets: [0].into_iter().chain(ends).collect(),
            wanted: wanted.map(|(position, chunk, _)| (chunk.digest, position)).collect(),
            local: vec![None; manifest.chunks().len()],
            fetched: Default::default(),
        }
    }

    /// Notes that the start of this file, of any build, is at `path`.
    pub fn note_file(&mut self, manifest: &Manifest, file: &FileEntry, path: &Path, bytes: u64) {
        let path = Rc::from(path);
        for (_, chunk, offset) in manifest.chunks_of(file) {
            if offset + u64::from(chunk.size) <= bytes {
                self.note_chunk(chunk, &path, offset);
            }
        }
    }

    pub fn note_chunk(&mut self, chunk: Chunk, path: &Rc<Path>, offset: u64) {
        if let Some(&position) = self.wanted.get(&chunk.digest) {
            self.local[position] = Some((Rc::clone(path), offset));
        }
    }

    pub fn bytes_to_fetch(&self) -> u64 {
        let remote = self.wanted.values().filter(|&&position| self.local[position].is_none());
        remote.map(|&position| u64::from(self.manifest.chunks()[position].packed)).sum()
    }

    pub fn get(&mut self, position: usize) -> Result<Vec<u8>, FetchError> {
        let (chunks, pack) = (self.manifest.chunks(), self.manifest.pack().digest);
        let place = self.local[position].as_ref();
        if let Some(data) = place
            .and_then(|(path, offset)| read(&mut File::open(path).ok()?, *offset, chunks[position]))
        {
            return Ok(data);
        }
        if !self.fetched.0.contains(&position) {
            let is_due = |&next: &usize| {
                self.local[next].is_none()
                    && self.wanted.contains_key(&chunks[next].digest)
                    && self.offsets[next + 1] - self.offsets[position] <= REQUEST_BYTES
            };
            let end = position + 1 + (position + 1..chunks.len()).take_while(is_due).count();
            self.fetched = (
                position..end,
                self.remote.range(pack, self.offsets[position]..self.offsets[end])?,
            );
        }
        let [start, end] = [position, position + 1]
            .map(|it| self.offsets[it] - self.offsets[self.fetched.0.start]);
        let data = self
            .fetched
            .1
            .get(start as usize..end as usize)
            .and_then(|it| chunks[position].unpack(it));
        data.ok_or(FetchError::Download(client::Error::Corrupt(pack)))
    }
}

/// `None` unless the file has this chunk there.
pub fn read(file: &mut File, offset: u64, chunk: Chunk) -> Option<Vec<u8>> {
    let mut data = vec![0; chunk.size as usize];
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut data)).ok()?;
    chunk.is(&data).then_some(data)
}
