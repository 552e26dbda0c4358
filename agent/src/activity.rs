//! What an agent has downloaded, run and found, kept in its state directory for its owner.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

const FILE: &str = "activity.json";
const FINDINGS_KEPT: usize = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// The local year and month that `downloaded` is for.
    month: (i16, i8),
    downloaded: u64,
    pub cases: u64,
    pub failures: u64,
    /// The latest shards with failures, newest first.
    pub findings: Vec<String>,
    /// Why the controller has refused this agent, until it next starts.
    pub refusal: Option<String>,
}

#[derive(Clone)]
pub struct ActivityLog {
    file: PathBuf,
    activity: Arc<Mutex<Activity>>,
}

fn this_month() -> (i16, i8) {
    let now = jiff::ZonedDateTime::now();
    (now.year(), now.month())
}

impl Activity {
    pub fn read(state: &Path) -> Activity {
        let text = fs::read(state.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    pub fn downloaded_this_month(&self) -> u64 {
        if self.month == this_month() { self.downloaded } else { 0 }
    }

    pub fn add_download(&mut self, bytes: u64) {
        (self.downloaded, self.month) =
            (self.downloaded_this_month().saturating_add(bytes), this_month());
    }

    pub fn add_finding(&mut self, finding: String) {
        self.findings.retain(|earlier| *earlier != finding);
        self.findings.insert(0, finding);
        self.findings.truncate(FINDINGS_KEPT);
    }
}

impl ActivityLog {
    pub fn open(state: &Path) -> ActivityLog {
        ActivityLog {
            file: state.join(FILE),
            activity: Arc::new(Mutex::new(Activity::read(state))),
        }
    }

    /// The state directory.
    pub fn directory(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub fn downloaded_this_month(&self) -> u64 {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner).downloaded_this_month()
    }

    /// A failed write loses nothing yet, since the next one holds all of it.
    pub fn change(&self, change: impl FnOnce(&mut Activity)) {
        let mut activity = self.activity.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut activity);
        let draft = self.file.with_extension("new");
        let written = fs::write(&draft, serde_json::json!(*activity).to_string());
        let _ = written.and_then(|()| fs::rename(draft, &self.file));
    }
}
