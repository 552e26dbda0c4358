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
    #[error("it needs more than the cache's {}", ByteSize(*.0))]
    TooLarge(u64),
    /// The same, in the words of the flag that set the limit.
    #[error("it needs {} the agent's {flag} of {}", needed.map_or("more than".into(), |it| format!("{} of disk, more than", ByteSize(it).display().si())), ByteSize(*limit).display().si())]
    OverLimit { needed: Option<u64>, flag: &'static str, limit: u64 },
    #[error("it needs a download of {}, and {} of this month's --max-download are left", ByteSize(*needed).display().si(), ByteSize(*left).display().si())]
    OverAllowance { needed: u64, left: u64 },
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
        match error {
            client::Error::Refused { status: 404, .. } => Self::Missing(digest),
            error => Self::Download(error),
        }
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
