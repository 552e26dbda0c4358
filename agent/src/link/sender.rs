//! Turns a lease's spooled pages into reports, and sends them in order until each is acknowledged.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use gfxfarm_jobs::blob::{self, Blob, Digest};
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::wire::{Close, End, Evidence, EvidenceRef, Progress, Receipt};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::backoff::Backoff;
use super::page::{Entry, Page};
use super::privacy::Privacy;
use crate::client::{Client, Error};
use crate::platform::disk;

/// How many times a 403 is retried, which takes about ten seconds. See [`is_early`].
const EARLY_WAITS: u32 = 8;

/// One page, read back.
pub struct Report {
    progress: Progress,
    /// Each with the position of its result; one past the last stands for the suite's failure.
    evidence: Vec<(usize, Evidence)>,
}

impl Report {
    pub fn of(lease: LeaseId, sequence: u32, entries: Vec<Entry>) -> Report {
        let mut progress =
            Progress { lease, sequence, results: Vec::new(), in_flight: None, close: None };
        let mut evidence = Vec::new();
        for entry in entries {
            match entry {
                Entry::Heading { .. } => {}
                Entry::InFlight(case) => progress.in_flight = case,
                Entry::Evidence(seen) => evidence.push((progress.results.len(), *seen)),
                Entry::Result(case, execution) => {
                    progress.results.push((case, execution));
                    progress.in_flight = None;
                }
                Entry::Close(close) => progress.close = Some(*close),
            }
        }
        Report { progress, evidence }
    }

    pub fn into_progress(self) -> Progress {
        self.progress
    }

    fn redact(&mut self, privacy: &Privacy) {
        self.progress.results.iter_mut().for_each(|(_, execution)| privacy.execution(execution));
        self.progress.close.iter_mut().for_each(|close| privacy.close(close));
        self.evidence.iter_mut().for_each(|(_, evidence)| privacy.evidence(evidence));
    }

    fn refer_to(&mut self, blob: Digest) {
        for (index, (position, _)) in (0..).zip(&self.evidence) {
            let execution =
                match (self.progress.results.get_mut(*position), &mut self.progress.close) {
                    (Some((_, execution)), _) => execution,
                    (None, Some(Close { end: End::SuiteFailed(execution), .. })) => execution,
                    (None, _) => continue,
                };
            execution.notes.get_or_insert_default().evidence = Some(EvidenceRef { blob, index });
        }
    }
}

pub struct ReportSender {
    client: Client,
    privacy: Arc<Privacy>,
    directory: PathBuf,
    lease: LeaseId,
    stop: CancellationToken,
}

impl ReportSender {
    pub fn new(
        client: Client,
        privacy: Arc<Privacy>,
        directory: PathBuf,
        lease: LeaseId,
        stop: CancellationToken,
    ) -> ReportSender {
        ReportSender { client, privacy, directory, lease, stop }
    }

    pub async fn run(self, mut pages: UnboundedReceiver<Page>) {
        let mut is_wanted = true;
        while let Some(page) = pages.recv().await {
            let path = Page::path(&self.directory, page.number);
            let (directory, lease) = (self.directory.clone(), self.lease.clone());
            let read = move || Report::of(lease, page.number, page.entries(&directory));
            let Ok(mut report) = spawn_blocking(read).await else { return };
            report.redact(&self.privacy);
            if is_wanted {
                match self.send_with_retries(&mut report, path.clone()).await {
                    Ok(Receipt::Accepted) => {}
                    Ok(Receipt::LeaseGone) => self.stop.cancel(),
                    Err(error) => {
                        warn!("the controller refuses the reports on {}: {error}", self.lease);
                        self.stop.cancel();
                        is_wanted = false;
                    }
                }
            }
            let _ = fs::remove_file(path);
            if report.progress.close.is_some() {
                let _ = disk::remove_tree(&self.directory);
                return;
            }
        }
    }

    async fn send_with_retries(
        &self,
        report: &mut Report,
        page: PathBuf,
    ) -> Result<Receipt, Error> {
        let mut backoff = Backoff::default();
        loop {
            match self.send(report).await {
                Err(error) if !is_final(&error) || is_early(&error, &backoff) => {
                    if !backoff.has_waited() {
                        warn!("keeping a report on {} for later: {error}", self.lease);
                        let page = page.clone();
                        spawn_blocking(|| File::options().append(true).open(page)?.sync_all());
                    }
                    backoff.wait().await;
                }
                answer => return answer,
            }
        }
    }

    /// If a blob is refused for good, the report is still sent, without the reference to it.
    async fn send(&self, report: &mut Report) -> Result<Receipt, Error> {
        for (_, evidence) in &mut report.evidence {
            evidence.core_dump = self.upload(evidence.core_dump).await?;
        }
        let evidence: Vec<_> = report.evidence.iter().map(|(_, evidence)| evidence).collect();
        if !evidence.is_empty()
            && let Ok(packed) = blob::pack(&evidence)
            && let Some(blob) = self.unless_final(self.client.put_bytes(packed).await)?
        {
            report.refer_to(blob);
        }
        if let Some(close) = &mut report.progress.close {
            close.log = self.upload(close.log).await?;
            if let Some(outputs) = close.outputs {
                match self.put(outputs).await {
                    Err(error) if is_final(&error) => {
                        let mut why = format!("the outputs could not be sent: {error}");
                        self.privacy.text(&mut why);
                        (close.outputs, close.end) = (None, End::Lost(why));
                    }
                    sent => drop(sent?),
                }
            }
            if let End::Listed(listing) = close.end
                && self.upload(Some(listing)).await?.is_none()
            {
                close.end = End::GaveBack("the listing could not be sent".to_owned());
            }
        }
        self.client.post("/v1/agent/progress", &report.progress).await
    }

    async fn upload(&self, digest: Option<Digest>) -> Result<Option<Digest>, Error> {
        let Some(digest) = digest else { return Ok(None) };
        self.unless_final(self.put(digest).await)
    }

    async fn put(&self, digest: Digest) -> Result<Digest, Error> {
        let path = self.directory.join(digest.hex());
        let size = fs::metadata(&path).map_or(0, |file| file.len());
        self.client.upload(&path, Blob { digest, size }, |_| {}).await.map(|()| digest)
    }

    fn unless_final(&self, sent: Result<Digest, Error>) -> Result<Option<Digest>, Error> {
        match sent {
            Err(error) if is_final(&error) => {
                warn!("a file of {} is not kept: {error}", self.lease);
                Ok(None)
            }
            sent => sent.map(Some),
        }
    }
}

/// Whether retrying is pointless. A 401 is retried, since the token may yet be replaced.
fn is_final(error: &Error) -> bool {
    matches!(error, Error::File { .. })
        || (matches!(error.status(), Some(400 | 402..500)) && !error.may_pass())
}

/// After a restart with a new token, a report can overtake the poll that ties it to this agent.
fn is_early(error: &Error, backoff: &Backoff) -> bool {
    error.status() == Some(403) && backoff.waits() < EARLY_WAITS
}
