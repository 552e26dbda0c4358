//! Why a build or a job's files could not be had.

use std::io;
use std::path::PathBuf;

use bytesize::ByteSize;
use gfxfarm_jobs::archive::ArchiveError;
use gfxfarm_jobs::blob::Digest;

use crate::client;
use crate::platform::disk;

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the download was stopped")]
    Stopped,
    #[error("the controller no longer has {0}")]
    Missing(Digest),
    #[error("it needs more than the agent's --cache-size of {}", ByteSize(*.0))]
    TooLarge(u64),
    #[error("it needs {} under {}, where {} are free", ByteSize(*needed), path.display(), ByteSize(*free))]
    NoRoom { path: PathBuf, needed: u64, free: u64 },
    #[error(transparent)]
    Download(client::Error),
    #[error(transparent)]
    Unpack(#[from] ArchiveError),
    #[error(transparent)]
    File(#[from] io::Error),
}

impl FetchError {
    pub fn of_download(digest: Digest, error: client::Error) -> FetchError {
        if error.status() == Some(404) { Self::Missing(digest) } else { Self::Download(error) }
    }

    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Download(client::Error::File { error, .. }) | Self::File(error) => {
                disk::means_full(error)
            }
            Self::Unpack(error) => error.is_disk_full(),
            Self::NoRoom { .. } => true,
            _ => false,
        }
    }
}
