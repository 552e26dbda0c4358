//! Ended runs' cases, packed in pages so that one is read without the rest, and the index by name.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::suite::name::{NOTE, without_entry};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sqlx::{query, query_as, query_scalar};

use super::database::Store;
use super::encoding::{from_json, pack, unpack};
use super::writes::Writes;
use crate::error::{Error, Result};
use crate::policy::model::ShardNumber;
use crate::policy::results::{CaseResult, Contents};
use crate::system::off_thread;
use crate::views::CaseTable;

/// A page is closed at either limit. The second is for its JSON, since one case may have thousands
/// of findings.
const PAGE_CASES: usize = 16384;
const PAGE_BYTES: usize = 1 << 20;
const PAGE_NAMES: usize = 2048;

/// Some or all of a run's pages, by the number of the first case in each.
#[derive(Default)]
pub struct CasePages {
    packed: BTreeMap<u64, Vec<u8>>,
    /// The page that was read last, since cases are mostly read in order.
    unpacked: Option<(u64, Page<Box<RawValue>>)>,
}

/// Simple passes are kept as two columns, which pack far smaller than whole results would.
#[derive(Serialize, Deserialize)]
struct Page<C> {
    /// For every case of the page; 0 for one of `others`.
    shards: Vec<ShardNumber>,
    seconds: Vec<f32>,
    /// By position in the page.
    others: BTreeMap<usize, C>,
}

impl Page<Box<RawValue>> {
    /// Parses only this one of `others`.
    fn case(&self, position: usize) -> Option<Result<CaseResult>> {
        let simple = || CaseResult::simple_pass(self.shards[position], self.seconds[position]);
        match self.others.get(&position) {
            Some(other) => Some(from_json(other.get())),
            None => (position < self.shards.len().min(self.seconds.len())).then(|| Ok(simple())),
        }
    }
}

/// An index of one listing by name, which every run with that listing shares.
pub struct NamePages {
    listing: Digest,
    /// Each with its first name.
    pages: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Names in order, and the position of each in its listing.
type NamePage<N> = (Vec<N>, Vec<usize>);

impl CasePages {
    /// Takes every case, in the order of their numbers.
    pub fn pack(cases: impl Iterator<Item = CaseResult>) -> Result<CasePages> {
        let (mut pages, mut first, mut cases) = (CasePages::default(), 0, cases.peekable());
        while cases.peek().is_some() {
            let mut page =
                Page { shards: Vec::new(), seconds: Vec::new(), others: BTreeMap::new() };
            let mut bytes = 0;
            while page.shards.len() < PAGE_CASES && bytes < PAGE_BYTES {
                let Some(case) = cases.next() else { break };
                let simple = case.as_simple_pass();
                if simple.is_none() {
                    let json = to_raw_value(&case).map_err(Error::damaged)?;
                    bytes += json.get().len();
                    page.others.insert(page.shards.len(), json);
                }
                let (shard, seconds) = simple.unwrap_or_default();
                page.shards.push(shard);
                page.seconds.push(seconds);
            }
            pages.packed.insert(first, pack(&page)?);
            first += page.shards.len() as u64;
        }
        Ok(pages)
    }

    pub fn case(&mut self, number: u64) -> Result<CaseResult> {
        let (&first, packed) =
            self.packed.range(..=number).next_back().ok_or_else(|| missing(number))?;
        let page = match &mut self.unpacked {
            Some((own, page)) if *own == first => page,
            other => &mut other.insert((first, unpack(packed)?)).1,
        };
        page.case((number - first) as usize).ok_or_else(|| missing(number))?
    }

    /// Checks that the pages unpack, and hold just so many cases.
    pub fn verify(&self, total: u64) -> Result<()> {
        let mut next = 0;
        for (&first, packed) in &self.packed {
            if first == next {
                next += unpack::<Page<IgnoredAny>>(packed)?.shards.len() as u64;
            }
        }
        if next < total { Err(missing(next)) } else { Ok(()) }
    }

    pub fn into_packed(self) -> Vec<Vec<u8>> {
        self.packed.into_values().collect()
    }

    pub(super) async fn write(&self, run: &RunId, writes: &mut Writes<'_>) -> Result<()> {
        for (&first, cases) in &self.packed {
            let insert = "INSERT INTO case_pages (run, first_case, cases) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            writes
                .add(query(insert).bind(run.as_str()).bind(first as i64).bind(cases), cases.len())
                .await?;
        }
        Ok(())
    }
}

fn missing(number: u64) -> Error {
    Error::damaged(format!("the page with case {number} is missing"))
}

impl NamePages {
    pub fn pack(digest: Digest, listing: &Listing) -> Result<NamePages> {
        let mut names = Vec::from_iter(listing.all_names().zip(0..));
        names.sort_unstable();
        let page = |names: &[(&str, usize)]| {
            let columns: NamePage<&str> = names.iter().copied().collect();
            Ok((names[0].0.as_bytes().to_vec(), pack(&columns)?))
        };
        Ok(NamePages {
            listing: digest,
            pages: names.chunks(PAGE_NAMES).map(page).collect::<Result<_>>()?,
        })
    }

    /// The first page goes last, since it stands for all of them.
    pub(super) async fn write(&self, writes: &mut Writes<'_>) -> Result<()> {
        for (page, (first, names)) in self.pages.iter().enumerate().rev() {
            let insert = "INSERT INTO name_pages (listing, page, first_name, names)
                VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            let insert = query(insert).bind(self.listing.to_string()).bind(page as i64);
            writes.add(insert.bind(first).bind(names), names.len()).await?;
        }
        Ok(())
    }
}

impl Store {
    /// For a frozen run.
    pub async fn contents(&self, run: &RunId) -> Result<Contents> {
        let row = query_scalar("SELECT contents FROM runs WHERE id = $1 AND contents IS NOT NULL");
        let packed: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        unpack(&packed.ok_or_else(|| Error::damaged("their table of contents is missing"))?)
    }

    pub async fn case_pages(&self, run: &RunId) -> Result<CasePages> {
        let rows = query_as("SELECT first_case, cases FROM case_pages WHERE run = $1");
        let rows: Vec<(i64, _)> = rows.bind(run.as_str()).fetch_all(self.pool()).await?;
        let packed = rows.into_iter().map(|(first, cases)| (first as u64, cases)).collect();
        Ok(CasePages { packed, unpacked: None })
    }

    /// Only the pages that hold these cases.
    pub async fn case_pages_with(&self, run: &RunId, numbers: &[u64]) -> Result<CasePages> {
        let firsts =
            query_scalar("SELECT first_case FROM case_pages WHERE run = $1").bind(run.as_str());
        let firsts = BTreeSet::<i64>::from_iter(firsts.fetch_all(self.pool()).await?);
        let wanted =
            numbers.iter().filter_map(|&number| firsts.range(..=number as i64).next_back());
        let mut pages = CasePages::default();
        for &first in BTreeSet::from_iter(wanted) {
            let row =
                query_scalar("SELECT cases FROM case_pages WHERE run = $1 AND first_case = $2");
            let row = row.bind(run.as_str()).bind(first).fetch_optional(self.pool()).await?;
            pages.packed.extend(row.map(|cases| (first as u64, cases)));
        }
        Ok(pages)
    }

    /// For a frozen run. One that was frozen under schema 2 has none.
    pub async fn case_table(&self, run: &RunId) -> Result<Option<CaseTable>> {
        let row =
            query_scalar("SELECT case_table FROM runs WHERE id = $1 AND case_table IS NOT NULL");
        let packed: Option<Vec<u8>> = row.bind(run.as_str()).fetch_optional(self.pool()).await?;
        off_thread(move || packed.as_deref().map(unpack).transpose()).await?
    }

    pub async fn has_name_pages(&self, listing: Digest) -> Result<bool> {
        let first = query("SELECT page FROM name_pages WHERE listing = $1 AND page = 0");
        Ok(first.bind(listing.to_string()).fetch_optional(self.pool()).await?.is_some())
    }

    /// Where a name is in a listing. Only a run with repeats has one more than once.
    pub async fn positions(&self, listing: Digest, name: &str) -> Result<Vec<usize>> {
        let found = self.names_between(listing, name, name).await?;
        Ok(found.into_iter().map(|(_, position)| position).collect())
    }

    /// The same for the name that the first release gave a case of one of several ctest entries.
    pub async fn former_positions(&self, listing: Digest, name: &str) -> Result<Vec<usize>> {
        let (first, last) = (format!("{name}{NOTE}"), format!("{name}{NOTE}{}", char::MAX));
        let found = self.names_between(listing, &first, &last).await?.into_iter();
        let own = found.filter(|(former, _)| without_entry(former).is_some_and(|it| it == name));
        Ok(own.map(|(_, position)| position).min().into_iter().collect())
    }

    async fn names_between(
        &self,
        listing: Digest,
        first: &str,
        last: &str,
    ) -> Result<Vec<(String, usize)>> {
        let rows = query_scalar(
            "SELECT names FROM name_pages WHERE listing = $1 AND first_name <= $3 AND page >= (
                 SELECT COALESCE(MAX(page), 0) FROM name_pages WHERE listing = $1 AND first_name < $2
             ) ORDER BY page",
        );
        let rows = rows.bind(listing.to_string()).bind(first.as_bytes().to_vec());
        let mut found = Vec::new();
        for page in
            rows.bind(last.as_bytes().to_vec()).fetch_all(self.pool()).await? as Vec<Vec<u8>>
        {
            let (names, positions): NamePage<String> = unpack(&page)?;
            let named = names.into_iter().zip(positions);
            found.extend(named.filter(|(name, _)| (first..=last).contains(&name.as_str())));
        }
        Ok(found)
    }
}
