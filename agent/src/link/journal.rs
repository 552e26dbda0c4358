//! Writes down what happens on a lease, as it happens.
//!
//! A journal is a directory of numbered pages, one JSON entry a line. Each finished page becomes
//! one report. The open page always names the case in flight, so a restarted agent finds there
//! both the results that it had not sent and what was running when it died.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::{Close, Evidence, Execution};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

/// Well under the controller's limit on a request, even after one more entry of the largest size.
const PAGE_BYTES: usize = 2 << 20;
/// A page stays open for a quarter of the lease's age, within these bounds.
const PAGE_TIME: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(2));
/// How far the disk may lag behind, should the host freeze.
const SYNC_INTERVAL: Duration = Duration::from_millis(250);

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
    /// The end of the page, where the disk would not take it.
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

pub struct Journal {
    directory: PathBuf,
    lease: LeaseId,
    device: String,
    finished: UnboundedSender<Page>,
    page: Page,
    /// `None` once a write to this page has failed.
    file: Option<File>,
    page_bytes: usize,
    in_flight: Option<CaseIndex>,
    /// What the page last said was in flight.
    noted: Option<CaseIndex>,
    has_news: bool,
    has_failed_case: bool,
    began: Instant,
    page_began: Instant,
    unsynced_since: Option<Instant>,
    sync: Option<JoinHandle<io::Result<()>>>,
    failure: Option<io::Error>,
}

impl Journal {
    pub(super) fn open(
        directory: PathBuf,
        (lease, device): (LeaseId, String),
        first_page: u32,
        finished: UnboundedSender<Page>,
    ) -> Journal {
        let now = Instant::now();
        let mut journal = Journal {
            failure: fs::create_dir_all(&directory).err(),
            directory,
            lease,
            device,
            finished,
            page: Page::default(),
            file: None,
            page_bytes: 0,
            in_flight: None,
            noted: None,
            has_news: false,
            has_failed_case: false,
            began: now,
            page_began: now,
            unsynced_since: None,
            sync: None,
        };
        journal.begin_page(first_page);
        journal
    }

    pub fn set_in_flight(&mut self, case: Option<CaseIndex>) {
        self.in_flight = case;
    }

    pub fn record(&mut self, case: CaseIndex, execution: Execution, evidence: Option<Evidence>) {
        self.in_flight = None;
        self.has_failed_case |= execution.outcome.is_failure();
        self.append_with(evidence, &Entry::Result(case, execution));
        if self.page_bytes > PAGE_BYTES {
            self.turn_page();
        }
    }

    pub fn has_failed_case(&self) -> bool {
        self.has_failed_case
    }

    /// Puts what has been recorded beyond the reach of the agent's death. One `write` at most, so
    /// it can follow every batch of output.
    pub fn save(&mut self) {
        self.write();
        let allowed = (self.began.elapsed() / 4).clamp(PAGE_TIME.0, PAGE_TIME.1);
        if self.has_news && self.page_began.elapsed() > allowed {
            self.turn_page();
        }
        if self.unsynced_since.is_some_and(|since| since.elapsed() > SYNC_INTERVAL)
            && self.sync.as_ref().is_none_or(JoinHandle::is_finished)
            && let Some(Ok(file)) = self.file.as_ref().map(File::try_clone)
        {
            self.unsynced_since = None;
            self.sync = Some(thread::spawn(move || file.sync_all()));
        }
    }

    /// Why the journal is no longer all on disk. Its reports still go out, from memory.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    /// Keeps a blob that an entry will name.
    pub fn attach(&self, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<Digest> {
        let draft = self.directory.join("draft");
        let attached = File::create(&draft).and_then(|mut file| write(&mut file)).and_then(|()| {
            let digest = Digest::of_reader(File::open(&draft)?)?.digest;
            fs::rename(&draft, self.directory.join(digest.hex())).map(|()| digest)
        });
        attached.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    pub fn attach_bytes(&self, bytes: &[u8]) -> io::Result<Digest> {
        self.attach(|file| file.write_all(bytes))
    }

    /// The evidence is that of a failure of the suite.
    pub fn close(mut self, close: Close, evidence: Option<Evidence>) {
        self.write();
        self.append_with(evidence, &Entry::Close(Box::new(close)));
        self.write();
        let _ = self.finished.send(self.page);
    }

    fn turn_page(&mut self) {
        self.write();
        let page = std::mem::take(&mut self.page);
        // The next page exists before this one can be sent and deleted, so the count is never lost.
        self.begin_page(page.number + 1);
        let _ = self.finished.send(page);
    }

    fn begin_page(&mut self, number: u32) {
        self.page = Page { number, unsaved: Vec::new() };
        let file = File::create(Page::path(&self.directory, number));
        self.file = file.map_err(|error| self.failure = Some(error)).ok();
        (self.page_bytes, self.page_began, self.noted) = (0, Instant::now(), None);
        self.append(&Entry::Heading { lease: self.lease.clone(), device: self.device.clone() });
        self.write();
        self.has_news = false;
    }

    fn append_with(&mut self, evidence: Option<Evidence>, entry: &Entry) {
        if let Some(evidence) = evidence {
            self.append(&Entry::Evidence(Box::new(evidence)));
        }
        self.append(entry);
    }

    fn append(&mut self, entry: &Entry) {
        let before = self.page.unsaved.len();
        serde_json::to_writer(&mut self.page.unsaved, entry).expect("entries are plain data");
        self.page.unsaved.push(b'\n');
        self.page_bytes += self.page.unsaved.len() - before;
        self.has_news = true;
    }

    fn write(&mut self) {
        if self.noted != self.in_flight {
            self.noted = self.in_flight;
            self.append(&Entry::InFlight(self.in_flight));
        }
        while let Some(file) = self.file.as_mut().filter(|_| !self.page.unsaved.is_empty()) {
            self.unsynced_since.get_or_insert_with(Instant::now);
            match file.write(&self.page.unsaved) {
                Ok(0) => (self.file, self.failure) = (None, Some(io::ErrorKind::WriteZero.into())),
                Ok(count) => drop(self.page.unsaved.drain(..count)),
                Err(error) => (self.file, self.failure) = (None, Some(error)),
            }
        }
    }
}
