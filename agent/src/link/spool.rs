//! The directory of unsent reports: opens a spool for each lease, and recovers those of a dead
//! agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::wire::End;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::page::{Entry, Page};
use super::privacy::Privacy;
use super::sender::{Report, ReportSender};
use super::writer::SpoolWriter;
use crate::client::Client;
use crate::platform::disk;

/// How long reports may hold up a shutdown. The next start sends what is left.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Spool {
    directory: PathBuf,
    client: Client,
    privacy: Arc<Privacy>,
    runtime: Handle,
    shutdown: CancellationToken,
}

/// The sending of one lease's reports.
pub struct Delivery {
    lease: LeaseId,
    device: String,
    task: JoinHandle<()>,
}

impl Delivery {
    pub fn lease(&self) -> &LeaseId {
        &self.lease
    }

    pub fn device(&self) -> &str {
        &self.device
    }
}

impl Spool {
    pub fn new(
        directory: PathBuf,
        client: Client,
        privacy: Arc<Privacy>,
        runtime: Handle,
        shutdown: CancellationToken,
    ) -> Spool {
        Spool { directory, client, privacy, runtime, shutdown }
    }

    pub fn privacy(&self) -> &Privacy {
        &self.privacy
    }

    /// `stop` is cancelled if the controller says that the lease has gone.
    pub fn open(
        &self,
        lease: &LeaseId,
        device: &str,
        stop: CancellationToken,
    ) -> (SpoolWriter, Delivery) {
        let directory = self.directory.join(disk::file_name(&lease.to_string()));
        let heading = (lease.clone(), device.to_owned());
        let (pages, delivery) = self.deliver(&directory, heading.clone(), stop);
        (SpoolWriter::open(directory, heading, 0, pages), delivery)
    }

    /// Sends what earlier starts left, and closes the leases that they left open.
    pub fn recover(&self) -> Vec<Delivery> {
        let mut deliveries = Vec::new();
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            match self.recover_one(&entry.path()) {
                Some(delivery) => deliveries.push(delivery),
                None => {
                    let _ = disk::remove_tree(&entry.path());
                }
            }
        }
        deliveries
    }

    fn recover_one(&self, directory: &Path) -> Option<Delivery> {
        let files = fs::read_dir(directory).ok()?.flatten();
        let mut numbers: Vec<u32> =
            files.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        let page = |number| Page { number, unsaved: Vec::new() };
        let (heading, last) = numbers.iter().rev().find_map(|&number| {
            let entries = page(number).entries(directory);
            let Some(Entry::Heading { lease, device }) = entries.first() else { return None };
            Some((
                (lease.clone(), device.clone()),
                Report::of(lease.clone(), number, entries).into_progress(),
            ))
        })?;
        let (pages, delivery) = self.deliver(directory, heading.clone(), CancellationToken::new());
        let mut unsent = Vec::from_iter((*numbers.first()?..=last.sequence).map(page));
        if last.close.is_none() {
            let (closing, mut closed) = mpsc::unbounded_channel();
            let mut writer =
                SpoolWriter::open(directory.to_owned(), heading, last.sequence + 1, closing);
            writer.set_in_flight(last.in_flight);
            let why = "the agent was killed, or its host froze or restarted";
            writer.close(End::Lost(why.to_owned()).into(), None);
            if let Ok(closing_page) = closed.try_recv() {
                unsent.push(closing_page);
            }
        }
        for page in unsent {
            let _ = pages.send(page);
        }
        Some(delivery)
    }

    fn deliver(
        &self,
        directory: &Path,
        (lease, device): (LeaseId, String),
        stop: CancellationToken,
    ) -> (UnboundedSender<Page>, Delivery) {
        let (pages, inbox) = mpsc::unbounded_channel();
        let (client, directory) = (self.client.clone(), directory.to_owned());
        let privacy = Arc::clone(&self.privacy);
        let sender = ReportSender::new(client, privacy, directory, lease.clone(), stop);
        (pages, Delivery { lease, device, task: self.runtime.spawn(sender.run(inbox)) })
    }

    /// Blocks until the last report has been acknowledged, and tells whether it was.
    pub fn wait(&self, mut delivery: Delivery) -> bool {
        self.runtime.block_on(async {
            let given_up = async {
                self.shutdown.cancelled().await;
                tokio::time::sleep(SHUTDOWN_GRACE).await;
            };
            tokio::select! {
                _ = &mut delivery.task => true,
                () = given_up => false,
            }
        })
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.task.abort();
    }
}
