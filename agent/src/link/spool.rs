//! The directory of journals: starts new ones, and finishes those of an agent that died.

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

use super::delivery::{Courier, Report};
use super::journal::{Entry, Journal, Page};
use crate::client::Client;
use crate::disk;
use crate::privacy::Privacy;

/// How long reports may hold up a shutdown. The next start sends what is left.
const LAST_CHANCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Spool {
    pub directory: PathBuf,
    pub client: Client,
    pub privacy: Arc<Privacy>,
    pub runtime: Handle,
    pub shutdown: CancellationToken,
}

/// The sending of one lease's reports.
pub struct Delivery {
    pub lease: LeaseId,
    pub device: String,
    task: JoinHandle<()>,
}

impl Spool {
    /// `stop` is cancelled if the controller says that the lease has gone.
    pub fn open(
        &self,
        lease: &LeaseId,
        device: &str,
        stop: CancellationToken,
    ) -> (Journal, Delivery) {
        let directory = self.directory.join(disk::file_name(&lease.to_string()));
        let heading = (lease.clone(), device.to_owned());
        let (pages, delivery) = self.deliver(&directory, heading.clone(), stop);
        (Journal::open(directory, heading, 0, pages), delivery)
    }

    /// Sends what earlier starts left, and closes the leases that they left open.
    pub fn recover(&self) -> Vec<Delivery> {
        let journals = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let recover = |directory: PathBuf| {
            self.recover_one(&directory).or_else(|| disk::remove_tree(&directory).ok().and(None))
        };
        journals.map(|entry| entry.path()).filter_map(recover).collect()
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
                Report::of(lease.clone(), number, entries).progress,
            ))
        })?;
        let (pages, delivery) = self.deliver(directory, heading.clone(), CancellationToken::new());
        let unsent = (*numbers.first()?..=last.sequence).map(page);
        if last.close.is_none() {
            let (closing, mut closed) = mpsc::unbounded_channel();
            let mut journal =
                Journal::open(directory.to_owned(), heading, last.sequence + 1, closing);
            journal.set_in_flight(last.in_flight);
            let why = "the agent was killed, or its host froze or restarted";
            journal.close(End::Lost(why.to_owned()).into(), None);
            unsent.chain(closed.try_recv()).for_each(|page| drop(pages.send(page)));
        } else {
            unsent.for_each(|page| drop(pages.send(page)));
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
        let courier = Courier { client, privacy, directory, lease: lease.clone(), stop };
        (pages, Delivery { lease, device, task: self.runtime.spawn(courier.run(inbox)) })
    }

    /// Blocks until the last report has been acknowledged, and tells whether it was.
    pub fn wait(&self, mut delivery: Delivery) -> bool {
        self.runtime.block_on(async {
            let given_up = async {
                self.shutdown.cancelled().await;
                tokio::time::sleep(LAST_CHANCE).await;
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
