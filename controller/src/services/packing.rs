//! Turns a judged run into its stored forms, one case at a time.

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::report::CaseReport;
use gfxfarm_jobs::wire::ShardSummary;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::policy::results::{
    Contents, Judged, Listings, RunOutline, StreamedReport, every_case, notable_cases,
};
use crate::store::{CasePages, ScorePages};
use crate::views::{CaseTable, Overview};

/// What an ended run's row points to in the blob store.
#[derive(Serialize, Deserialize)]
pub struct Archive {
    /// A packed [`Report`](gfxfarm_jobs::report::Report).
    pub report: Digest,
    pub shards: Vec<ShardSummary>,
    pub news: Vec<String>,
}

pub struct Packer<'a> {
    run: &'a dyn Judged,
    outline: &'a RunOutline,
    listings: &'a Listings,
    contents: Contents,
}

impl<'a> Packer<'a> {
    pub fn new(run: &'a dyn Judged, outline: &'a RunOutline, listings: &'a Listings) -> Packer<'a> {
        Packer { run, outline, listings, contents: Contents::of(outline) }
    }

    pub fn report(&self) -> Result<Vec<u8>> {
        let report = StreamedReport { head: &self.outline.report, cases: || self.reported_cases() };
        blob::pack(&report).map_err(Error::damaged)
    }

    pub fn overview(&self) -> Overview {
        Overview::of(self.outline, || self.reported_cases())
    }

    pub fn cases(&self) -> Result<(CasePages, CaseTable)> {
        let (mut table, mut names) = (CaseTable::default(), self.contents.names(self.listings));
        let cases = every_case(self.run, self.outline, self.listings).inspect(|case| {
            if let Some((_, task, name)) = names.next() {
                table.push(&self.contents, task, name, case);
            }
        });
        Ok((CasePages::pack(cases)?, table))
    }

    pub fn scores(&self) -> Result<ScorePages> {
        ScorePages::pack(self.run, self.outline, self.listings)
    }

    pub fn into_contents(self) -> Contents {
        self.contents
    }

    fn reported_cases(&self) -> impl Iterator<Item = CaseReport> {
        self.contents.reports(notable_cases(self.run, self.outline, usize::MAX), self.listings)
    }
}
