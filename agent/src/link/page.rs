//! The spool's format: a directory for each lease, of numbered pages with one JSON entry a line.

use std::fs;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::{Close, Evidence, Execution};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The first of every page.
    Heading {
        lease: LeaseId,
        device: String,
    },
    InFlight(Option<CaseIndex>),
    #[serde(rename = "R")]
    Result(CaseIndex, Execution),
    /// Belongs to the next entry.
    Evidence(Box<Evidence>),
    Close(Box<Close>),
}

/// A finished page.
#[derive(Debug, Default)]
pub struct Page {
    pub number: u32,
    /// The end of the page that is not on disk, because a write failed.
    pub unsaved: Vec<u8>,
}

impl Page {
    pub fn path(directory: &Path, number: u32) -> PathBuf {
        directory.join(number.to_string())
    }

    /// A line that a crash has cut short is passed over.
    pub fn entries(&self, directory: &Path) -> Vec<Entry> {
        let mut bytes = fs::read(Page::path(directory, self.number)).unwrap_or_default();
        bytes.extend(&self.unsaved);
        bytes
            .split(|&byte| byte == b'\n')
            .filter_map(|it| serde_json::from_slice(it).ok())
            .collect()
    }
}
