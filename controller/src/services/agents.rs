//! Takes agents' polls and reports, and fetches what the policy needs to know of a listing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::report::SUITE_CASE;
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::selection::MAX_CASES;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{Orders, Poll, Progress, Receipt};

use super::listings::ListingCache;
use super::results::RunResults;
use crate::error::{Cause, Error, Result};
use crate::policy::journal::{End, Execution, ShardReport};
use crate::policy::model::{Caller, Forecast, Listed, Refused, Subset};
use crate::store::{Blobs, Store, Token};
use crate::system::off_thread;
use crate::writer::WriterHandle;

pub struct Agents {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
    listings: ListingCache,
    results: RunResults,
    lease_time: Duration,
}

impl Agents {
    pub fn new(
        store: &Store,
        blobs: &Blobs,
        writer: &WriterHandle,
        listings: &ListingCache,
        results: &RunResults,
        lease_time: Duration,
    ) -> Agents {
        Agents {
            store: store.clone(),
            blobs: blobs.clone(),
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
        let Some(task) = task.await??.filter(|task| task.listing != Some(digest)) else {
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
        if let Some(first) = task.listing {
            let (first, listed) = (self.listings.get(first).await?, Listed::new(digest, &listing));
            let differs = off_thread(move || !have_same_cases(&first, &listing)).await?;
            return Ok(Ok(differs.then_some(listed)));
        }
        let (mut listed, listing) = match task.choice {
            None => (Listed::new(digest, &listing), listing),
            Some(choice) => match off_thread(move || choice.apply(digest, &listing)).await? {
                Ok((own, subset)) => self.store_subset(own, subset).await?,
                Err(why) => return Ok(Err(why)),
            },
        };
        // With durations a slow repeat would be stopped early and run again.
        if listed.rounds().is_none() {
            // A run without them is only slower, so it does not stop for the lack of them.
            let forecast = self.forecast(&task.history_key, listing).await;
            let forecast = forecast.inspect_err(|error| tracing::warn!("{error}"));
            listed.forecast = forecast.ok().flatten().map(Arc::new);
        }
        Ok(Ok(Some(listed)))
    }

    async fn store_subset(&self, own: Listing, subset: Subset) -> Result<(Listed, Arc<Listing>)> {
        let (packed, own) = off_thread(move || (blob::pack(&own), own)).await?;
        let packed = packed.map_err(Error::damaged)?;
        // The same bytes may be there already, unused and about to be pruned.
        self.store.note_wanted(Digest::of(&packed)).await?;
        let listed = Listed::new(self.blobs.put(packed).await?, &own);
        Ok((Listed { subset: Some(Arc::new(subset)), ..listed }, Arc::new(own)))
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
