//! Writes a lease's results to the spool as they happen.
//!
//! Each finished page becomes one report. The open page always names the case in flight, so a
//! restarted agent finds both the results that it had not sent and what was running when it died.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::wire::{Close, Evidence, Execution};
use tokio::sync::mpsc::UnboundedSender;

use super::page::{Entry, Page};

/// Well under the controller's limit on a request, even after one more entry of the largest size.
const PAGE_BYTES: usize = 768 << 10;
/// A page stays open for a quarter of the lease's age, within these bounds.
const PAGE_TIME: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(2));
/// How far the disk may lag behind, should the host freeze.
const SYNC_INTERVAL: Duration = Duration::from_millis(250);

pub struct SpoolWriter {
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
    written_in_flight: Option<CaseIndex>,
    has_new_entries: bool,
    has_failed_case: bool,
    began: Instant,
    page_began: Instant,
    unsynced_since: Option<Instant>,
    sync: Option<JoinHandle<io::Result<()>>>,
    failure: Option<io::Error>,
}

impl SpoolWriter {
    pub(super) fn open(
        directory: PathBuf,
        (lease, device): (LeaseId, String),
        first_page: u32,
        finished: UnboundedSender<Page>,
    ) -> SpoolWriter {
        let now = Instant::now();
        let mut writer = SpoolWriter {
            failure: fs::create_dir_all(&directory).err(),
            directory,
            lease,
            device,
            finished,
            page: Page::default(),
            file: None,
            page_bytes: 0,
            in_flight: None,
            written_in_flight: None,
            has_new_entries: false,
            has_failed_case: false,
            began: now,
            page_began: now,
            unsynced_since: None,
            sync: None,
        };
        writer.begin_page(first_page);
        writer
    }

    pub fn set_in_flight(&mut self, case: Option<CaseIndex>) {
        self.in_flight = case;
    }

    pub fn record(&mut self, case: CaseIndex, execution: Execution, evidence: Option<Evidence>) {
        self.in_flight = None;
        self.has_failed_case |= execution.outcome.is_failure();
        self.append_with(evidence, &Entry::Result(case, execution));
        if self.page_bytes > PAGE_BYTES {
            self.next_page();
        }
    }

    pub fn has_failed_case(&self) -> bool {
        self.has_failed_case
    }

    /// Writes what has been recorded, so that it survives the agent's death. It costs one `write`
    /// at most, so it can follow every batch of output.
    pub fn save(&mut self) {
        self.write();
        let allowed = (self.began.elapsed() / 4).clamp(PAGE_TIME.0, PAGE_TIME.1);
        if self.has_new_entries && self.page_began.elapsed() > allowed {
            self.next_page();
        }
        if self.unsynced_since.is_some_and(|since| since.elapsed() > SYNC_INTERVAL)
            && self.sync.as_ref().is_none_or(JoinHandle::is_finished)
            && let Some(Ok(file)) = self.file.as_ref().map(File::try_clone)
        {
            self.unsynced_since = None;
            self.sync = Some(thread::spawn(move || file.sync_all()));
        }
    }

    /// The error that kept some entries off the disk. Their reports still go out, from memory.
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
        if attached.is_err() {
            let _ = fs::remove_file(&draft);
        }
        attached
    }

    pub fn attach_bytes(&self, bytes: &[u8]) -> io::Result<Digest> {
        self.attach(|file| file.write_all(bytes))
    }

    /// Writes the last page. `evidence` belongs to a failure of the suite, if `close` reports one.
    pub fn close(mut self, close: Close, evidence: Option<Evidence>) {
        self.write();
        self.append_with(evidence, &Entry::Close(Box::new(close)));
        self.write();
        let _ = self.finished.send(self.page);
    }

    fn next_page(&mut self) {
        self.write();
        let page = std::mem::take(&mut self.page);
        // Create the next page before this one can be sent and deleted, so that a restarted agent
        // always finds the sequence number.
        self.begin_page(page.number + 1);
        let _ = self.finished.send(page);
    }

    fn begin_page(&mut self, number: u32) {
        self.page = Page { number, unsaved: Vec::new() };
        match File::create(Page::path(&self.directory, number)) {
            Ok(file) => self.file = Some(file),
            Err(error) => self.fail(error),
        }
        self.page_bytes = 0;
        self.page_began = Instant::now();
        self.written_in_flight = None;
        self.append(&Entry::Heading { lease: self.lease.clone(), device: self.device.clone() });
        self.write();
        self.has_new_entries = false;
    }

    /// The rest of this page stays in memory.
    fn fail(&mut self, error: io::Error) {
        self.file = None;
        self.failure = Some(error);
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
        self.has_new_entries = true;
    }

    fn write(&mut self) {
        if self.written_in_flight != self.in_flight {
            self.written_in_flight = self.in_flight;
            self.append(&Entry::InFlight(self.in_flight));
        }
        while let Some(file) = self.file.as_mut().filter(|_| !self.page.unsaved.is_empty()) {
            self.unsynced_since.get_or_insert_with(Instant::now);
            match file.write(&self.page.unsaved) {
                Ok(0) => self.fail(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.page.unsaved.drain(..count);
                }
                Err(error) => self.fail(error),
            }
        }
    }
}
