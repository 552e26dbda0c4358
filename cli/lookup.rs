//! Finds a case in a run, and the processes that made one of its attempts.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{AttemptReport, CaseReport};
use gfxfarm_jobs::text::suggestion;
use gfxfarm_jobs::wire::{Place, ShardLog, ShardSummary};

use crate::exit::{Failure, Result};
use crate::farm::Farm;

/// A name can recur in each suite, variant and target.
#[derive(clap::Args)]
pub struct CaseFilter {
    /// Only in this suite
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Only in this variant
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Only on targets that start with this, such as gfx1151
    #[arg(long)]
    target: Option<String>,
}

impl CaseFilter {
    /// At least one, the worst first.
    pub async fn find(&self, farm: &Farm, run: &RunId, name: &str) -> Result<Vec<CaseReport>> {
        let named = farm.client.cases(run, Some(name)).await?;
        let mut cases = named.iter()?.collect::<io::Result<Vec<_>>>()?;
        if cases.is_empty() {
            let notable = farm.client.report(run).await?.cases;
            let names = notable.iter()?.map(|case| Ok(case?.name));
            let names = names.collect::<io::Result<BTreeSet<_>>>()?;
            let hint = suggestion(name, names.iter().map(String::as_str));
            return Err(Failure::input(format_args!("run {run} has no case `{name}`{hint}")));
        }
        let first = cases[0].origin();
        cases.retain(|case| self.admits(&case.suite, &case.variant, &case.target));
        if cases.is_empty() {
            return Err(Failure::input(format_args!("`{name}` is not there, but in {first}")));
        }
        cases.sort_by_key(|case| Reverse(case.status));
        Ok(cases)
    }

    pub fn admits_shard(&self, shard: &ShardSummary) -> bool {
        let place = shard.name.rsplit_once(" on ").map_or("", |(_, place)| place);
        self.admits(&shard.choice.suite, &shard.choice.variant, place)
    }

    pub fn admits_place(&self, place: &Place) -> bool {
        self.admits(&place.suite, &place.variant, &place.target)
    }

    fn admits(&self, suite: &str, variant: &Option<String>, target: &str) -> bool {
        self.suite.as_ref().is_none_or(|wanted| wanted == suite)
            && (self.variant.is_none() || self.variant == *variant)
            && self.target.as_ref().is_none_or(|wanted| target.starts_with(wanted))
    }
}

/// The shard of an attempt, with only those of its processes that were given the case.
pub struct AttemptLog<'a> {
    pub shard: &'a ShardSummary,
    pub log: ShardLog,
}

impl<'a> AttemptLog<'a> {
    /// `None` if the shard sent no log, as when its agent was lost.
    pub async fn of(
        farm: &Farm,
        case: &CaseReport,
        attempt: &AttemptReport,
        shards: &'a [ShardSummary],
    ) -> Result<Option<AttemptLog<'a>>> {
        let shard = shards.iter().find(|shard| shard.number == attempt.shard);
        let Some((shard, log)) = shard.and_then(|it| Some((it, it.log?))) else { return Ok(None) };
        let mut log = farm.client.shard_log(log).await?;
        let listing = match shard.listing {
            Some(listing) => Some(farm.client.listing(listing).await?),
            None => None,
        };
        log.keep_only(&case.name, listing.as_ref());
        Ok(Some(AttemptLog { shard, log }))
    }
}
