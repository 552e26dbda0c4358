//! A download in progress: the start of a blob on disk, with its hash so far.

use std::path::Path;

use gfxfarm_jobs::blob::{Digest, Hasher};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};

use super::error::Error;

/// How much of a file is read or written at a time.
pub const PIECE_BYTES: usize = 256 << 10;

pub struct PartialDownload<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    hasher: Hasher,
    size: u64,
}

impl<'a> PartialDownload<'a> {
    /// Hashes whatever an earlier download left at `path`.
    pub async fn open(path: &'a Path) -> Result<Self, Error> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(path).await.map_err(Error::file(path))?;
        let file = BufWriter::with_capacity(PIECE_BYTES, file);
        let mut partial = PartialDownload { path, file, hasher: Hasher::default(), size: 0 };
        let mut piece = vec![0; PIECE_BYTES];
        while let read @ 1.. = partial.file.read(&mut piece).await.map_err(Error::file(path))? {
            partial.count(&piece[..read]);
        }
        Ok(partial)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file.write_all(bytes).await.map_err(Error::file(self.path))?;
        self.count(bytes);
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<(), Error> {
        self.file.flush().await.map_err(Error::file(self.path))
    }

    /// This resets the hash, so call [`clear`](Self::clear) before appending again.
    pub fn take_digest(&mut self) -> Digest {
        std::mem::take(&mut self.hasher).finish()
    }

    pub async fn clear(&mut self) -> Result<(), Error> {
        self.hasher = Hasher::default();
        self.size = 0;
        let file = File::create(self.path).await.map_err(Error::file(self.path))?;
        self.file = BufWriter::with_capacity(PIECE_BYTES, file);
        Ok(())
    }

    fn count(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }
}
