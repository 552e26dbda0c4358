//! Takes agents' polls and reports, and fetches what the policy needs to know of a listing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::report::SUITE_CASE;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{Orders, Poll, Progress, Receipt};

use super::listings::ListingCache;
use super::results::RunResults;
use crate::error::{Cause, Result};
use crate::policy::journal::{End, Execution, ShardReport};
use crate::policy::model::{Caller, Forecast, Listed, Refused};
use crate::store::{Store, Token};
use crate::system::off_thread;
use crate::writer::WriterHandle;

pub struct Agents {
    store: Store,
    writer: WriterHandle,
    listings: ListingCache,
    results: RunResults,
    lease_time: Duration,
}

impl Agents {
    pub fn new(
        store: &Store,
        writer: &WriterHandle,
        listings: &ListingCache,
        results: &RunResults,
        lease_time: Duration,
    ) -> Agents {
        Agents {
            store: store.clone(),
            writer: writer.clone(),
            listings: listings.clone(),
            results: results.clone(),
            lease_time,
        }
    }

    pub async fn poll(&self, token: &Token, poll: Poll) -> Result<Orders> {
        let orders = self.writer.poll(token.caller(), poll, self.lease_time / 3).await?;
        // It may have been revoked while the poll was held.
        if self.store.has_token(&token.id).await? {
            Ok(orders)
        } else {
            Err(Cause::UnknownToken.into())
        }
    }

    pub async fn report(&self, caller: Caller, progress: Progress) -> Result<Receipt> {
        let lease = progress.lease.clone();
        let mut report = ShardReport::try_from(progress.clone())
            .map_err(|why| Refused::Invalid(format!("the report on {lease} {why}")))?;
        if let Some(close) = &mut report.close
            && let End::Listed(digest) = close.end
        {
            match self.listed(&caller, &lease, digest).await? {
                Ok(listed) => report.listed = listed,
                Err(why) => close.end = End::SuiteFailed(Execution::because(Outcome::Failed, &why)),
            }
        }
        let reporter = caller.clone();
        let receipt =
            self.writer.call(move |farm, now| farm.report(&reporter, &lease.run, report, now));
        match receipt.await?? {
            Some(receipt) => Ok(receipt),
            None => self.keep_late_report(caller, &progress).await,
        }
    }

    /// The inner error says what is wrong with the listing, which then counts as a failure of the suite.
    async fn listed(
        &self,
        caller: &Caller,
        lease: &LeaseId,
        digest: Digest,
    ) -> Result<Result<Option<Listed>, String>> {
        let (caller, lease) = (caller.clone(), lease.clone());
        let task = self.writer.call(move |farm, _| farm.task_of(&caller, &lease));
        let Some((key, first)) = task.await??.filter(|(_, first)| *first != Some(digest)) else {
            return Ok(Ok(None));
        };
        let listing = match self.listings.get(digest).await {
            Err(error) if error.is_refusal() => {
                return Ok(Err(format!("the listing is unusable: {error}")));
            }
            listing => listing?,
        };
        let checked = Arc::clone(&listing);
        if let Err(why) = off_thread(move || check_listing(&checked)).await? {
            return Ok(Err(why));
        }
        let (cases, skipped) = (listing.names.len() as u32, listing.skipped.len() as u32);
        if let Some(first) = first {
            let first = self.listings.get(first).await?;
            let differs = off_thread(move || !have_same_cases(&first, &listing)).await?;
            return Ok(Ok(differs.then_some(Listed { digest, cases, skipped, forecast: None })));
        }
        // A run without durations is only slower, so it does not stop for the lack of them.
        let forecast = self
            .forecast(&key, Arc::clone(&listing))
            .await
            .inspect_err(|error| tracing::warn!("{error}"));
        Ok(Ok(Some(Listed {
            digest,
            cases,
            skipped,
            forecast: forecast.ok().flatten().map(Arc::new),
        })))
    }

    async fn forecast(&self, key: &str, listing: Arc<Listing>) -> Result<Option<Forecast>> {
        let Some(history) = self.store.history(key).await? else { return Ok(None) };
        let earlier = self.listings.get(history.listing()).await?;
        off_thread(move || history.forecast(&earlier.names, &listing.names)).await
    }

    async fn keep_late_report(&self, caller: Caller, progress: &Progress) -> Result<Receipt> {
        let lease = &progress.lease;
        // A run that is set aside no longer knows its leases, and has no use for the report.
        let archive = match self.results.archive(&lease.run).await {
            Err(error) if error.damage().is_some() => return Ok(Receipt::LeaseGone),
            archive => archive?,
        };
        let Some(shard) = archive.shards.get(lease.number as usize) else {
            return match self.store.run(&lease.run).await?.set_aside {
                Some(_) => Ok(Receipt::LeaseGone),
                None => Err(Refused::Unknown(format!("there is no lease {lease}")).into()),
            };
        };
        let agent = shard.device.agent.clone();
        if !self.writer.call(move |farm, _| farm.fleet().is_agent(&caller, &agent)).await? {
            return Err(Refused::Forbidden(format!("the lease {lease} is another agent's")).into());
        }
        self.store.keep_late_report(progress).await?;
        Ok(Receipt::LeaseGone)
    }
}

fn have_same_cases(one: &Listing, other: &Listing) -> bool {
    HashSet::<_>::from_iter(&one.names) == HashSet::from_iter(&other.names)
}

fn check_listing(listing: &Listing) -> Result<(), String> {
    let count = listing.names.len() + listing.skipped.len();
    if count > MAX_CASES as usize {
        return Err(format!("the listing has {count} cases, and the limit is {MAX_CASES}"));
    }
    let mut seen = HashSet::with_capacity(count + 1);
    seen.insert(SUITE_CASE);
    for name in listing.all_names() {
        let is_new = seen.insert(name);
        if !is_new {
            return Err(format!("two cases are called {name}"));
        }
    }
    Ok(())
}
