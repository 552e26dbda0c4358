//! Finds a page of a run's cases by any filter.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use gfxfarm_jobs::id::{DeviceName, RunId};
use gfxfarm_jobs::report::CaseReport;
use quick_cache::sync::Cache;

use super::freezer::Freezer;
use super::listings::ListingCache;
use super::results::RunResults;
use crate::error::Result;
use crate::policy::model::TaskIndex;
use crate::policy::results::{Contents, Listings};
use crate::store::{CasePages, Part, Store};
use crate::system::off_thread;
use crate::views::{CaseFilter, CaseTable, StatusCounts};

/// A table takes 12 bytes for each case, and 16 for each failure.
const CACHED_TABLES: usize = 4;

pub struct CaseSearch {
    store: Store,
    listings: ListingCache,
    freezer: Freezer,
    results: RunResults,
    tables: Cache<RunId, Arc<CaseTable>>,
}

pub struct FoundCases {
    pub cases: Vec<CaseReport>,
    pub total: usize,
    /// As if the filter had no status.
    pub statuses: StatusCounts,
    /// All that the run has.
    pub suites: BTreeSet<String>,
    pub devices: BTreeSet<DeviceName>,
}

/// The matches, before their cases are read.
struct Rows {
    contents: Contents,
    rows: Vec<(u64, TaskIndex, String)>,
    total: usize,
    statuses: StatusCounts,
}

impl CaseSearch {
    pub fn new(
        store: &Store,
        listings: &ListingCache,
        freezer: &Freezer,
        results: &RunResults,
    ) -> CaseSearch {
        CaseSearch {
            store: store.clone(),
            listings: listings.clone(),
            freezer: freezer.clone(),
            results: results.clone(),
            tables: Cache::new(CACHED_TABLES),
        }
    }

    pub async fn find(
        &self,
        id: &RunId,
        filter: CaseFilter,
        rows: Range<usize>,
    ) -> Result<FoundCases> {
        let filter = Arc::new(filter);
        let (own_filter, own_rows) = (Arc::clone(&filter), rows.clone());
        let open = self.results.pack_if_open(id, move |packer, listings| {
            let (pages, table) = packer.cases()?;
            Rows::find(&table, packer.into_contents(), &listings, &own_filter, own_rows).read(pages)
        });
        if let Some(open) = open.await? {
            return Ok(open);
        }
        self.freezer.ended(id, |stored| stored.is_frozen).await?;
        let read = async {
            let contents = self.store.contents(id).await?;
            let listings = self.listings.get_all(contents.listings().collect());
            let table = self.tables.get_or_insert_async(id, self.table(id));
            let (listings, table) = tokio::try_join!(listings, table)?;
            let rows =
                off_thread(move || Rows::find(&table, contents, &listings, &filter, rows)).await?;
            let numbers = Vec::from_iter(rows.rows.iter().map(|(number, ..)| *number));
            let pages = self.store.case_pages_with(id, &numbers).await?;
            off_thread(move || rows.read(pages)).await?
        };
        self.results.check(id, Part::Cases, read.await)
    }

    async fn table(&self, id: &RunId) -> Result<Arc<CaseTable>> {
        if let Some(table) = self.store.case_table(id).await? {
            return Ok(Arc::new(table));
        }
        let (contents, mut pages) =
            (self.store.contents(id).await?, self.store.case_pages(id).await?);
        let listings = self.listings.get_all(contents.listings().collect()).await?;
        off_thread(move || {
            let mut table = CaseTable::default();
            for (number, task, name) in contents.names(&listings) {
                table.push(&contents, task, name, &pages.case(number)?);
            }
            Ok(Arc::new(table))
        })
        .await?
    }
}

impl Rows {
    fn find(
        table: &CaseTable,
        contents: Contents,
        listings: &Listings,
        filter: &CaseFilter,
        rows: Range<usize>,
    ) -> Rows {
        let matches = table.search((&contents, listings), filter, rows);
        let rows =
            matches.rows.into_iter().map(|(number, task, name)| (number, task, name.to_owned()));
        Rows { rows: rows.collect(), total: matches.total, statuses: matches.statuses, contents }
    }

    fn read(self, mut pages: CasePages) -> Result<FoundCases> {
        let Rows { contents, rows, total, statuses } = self;
        let cases = rows
            .iter()
            .map(|(number, task, name)| Ok(contents.report(*task, name, pages.case(*number)?)));
        Ok(FoundCases {
            cases: cases.collect::<Result<_>>()?,
            total,
            statuses,
            suites: contents.places().map(|(suite, _)| suite.to_owned()).collect(),
            devices: contents.devices().iter().cloned().collect(),
        })
    }
}
