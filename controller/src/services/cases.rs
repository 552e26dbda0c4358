//! Reads a run's cases: all of them, or those of one name.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::{CaseReport, SUITE_CASE, Status};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::suite::Listing;

use super::freezer::Freezer;
use super::listings::ListingCache;
use super::results::RunResults;
use crate::error::{Error, Result};
use crate::policy::journal::Kept;
use crate::policy::results::{
    CaseResult, Contents, FailureKind, Judged, Listings, Results, Score, kept_results,
};
use crate::policy::run::Run;
use crate::store::{CasePages, Part, Store};
use crate::system::off_thread;

#[derive(Clone)]
pub struct Cases {
    store: Store,
    listings: ListingCache,
    freezer: Freezer,
    results: RunResults,
}

/// All of a run's cases at one moment, still packed.
pub struct CaseList {
    contents: Contents,
    pages: CasePages,
    listings: Listings,
}

impl CaseList {
    /// Writes a line of JSON for each case whose name holds this text, in any letter case.
    pub fn write(mut self, containing: &str, to: &mut dyn Write) -> std::io::Result<()> {
        let wanted = containing.trim().to_lowercase();
        for (number, task, name) in self.contents.names(&self.listings) {
            if wanted.is_empty() || name.to_lowercase().contains(&wanted) {
                let result = self.pages.case(number).map_err(std::io::Error::other)?;
                write_line(&self.contents.report(task, name, result), to)?;
            }
        }
        Ok(())
    }
}

impl Cases {
    pub fn new(
        store: &Store,
        listings: &ListingCache,
        freezer: &Freezer,
        results: &RunResults,
    ) -> Cases {
        Cases {
            store: store.clone(),
            listings: listings.clone(),
            freezer: freezer.clone(),
            results: results.clone(),
        }
    }

    pub async fn all(&self, id: &RunId) -> Result<CaseList> {
        let open = self.results.pack_if_open(id, |packer, listings| {
            Ok(CaseList { pages: packer.cases()?.0, contents: packer.into_contents(), listings })
        });
        if let Some(open) = open.await? {
            return Ok(open);
        }
        self.freezer.ended(id, |stored| stored.is_frozen).await?;
        let read = async {
            let (contents, pages) =
                (self.store.contents(id).await?, self.store.case_pages(id).await?);
            let listings = self.listings.get_all(contents.listings().collect()).await?;
            // Once the answer has begun it is too late to say what is wrong.
            off_thread(move || {
                pages.verify(contents.total()).map(|()| CaseList { contents, pages, listings })
            })
            .await?
        };
        self.results.check(id, Part::Cases, read.await)
    }

    /// One for each task that has a case of this name.
    pub async fn named(&self, id: &RunId, name: &str) -> Result<Vec<CaseReport>> {
        if let Some(open) = self.named_if_open(id, name).await? {
            return Ok(open);
        }
        self.freezer.ended(id, |stored| stored.is_frozen).await?;
        self.results.check(id, Part::Cases, self.named_in_frozen(id, name).await)
    }

    /// What a retry of this ended run takes over.
    pub async fn kept(&self, id: &RunId) -> Result<Vec<Kept>> {
        self.freezer.ended(id, |stored| stored.is_frozen).await?;
        let read = async {
            let (contents, mut pages) =
                (self.store.contents(id).await?, self.store.case_pages(id).await?);
            off_thread(move || kept_results(&contents, |number, _, _| pages.case(number))).await?
        };
        self.results.check(id, Part::Cases, read.await)
    }

    /// Says how each failed case failed, which the first release's scores do not.
    pub async fn add_failure_kinds(&self, mut results: Results) -> Result<Results> {
        let lacks = |score: &Score| score.status == Status::Failed && score.kinds().is_empty();
        if !results.scores.iter().flatten().any(lacks) {
            return Ok(results);
        }
        let CaseList { contents, mut pages, .. } = self.all(&results.card.summary.run).await?;
        off_thread(move || {
            for (number, task, case) in contents.listed() {
                let score = results.scores.get_mut(task).and_then(|it| it.get_mut(case as usize));
                if let Some(score) = score.filter(|score| lacks(score)) {
                    score.note.get_or_insert_default().kinds =
                        FailureKind::all_of(&pages.case(number)?);
                }
            }
            Ok(results)
        })
        .await?
    }

    async fn named_in_frozen(&self, id: &RunId, name: &str) -> Result<Vec<CaseReport>> {
        let contents = self.store.contents(id).await?;
        let mut positions = HashMap::new();
        for listing in BTreeSet::from_iter(contents.listings()) {
            positions.insert(listing, self.store.positions(listing, name).await?);
        }
        let (numbers, tasks): (Vec<_>, Vec<_>) =
            contents.find(name, &positions).into_iter().unzip();
        let (mut pages, name) = (self.store.case_pages_with(id, &numbers).await?, name.to_owned());
        let report =
            move |(number, task)| Ok::<_, Error>(contents.report(task, &name, pages.case(number)?));
        off_thread(move || numbers.into_iter().zip(tasks).map(report).collect()).await?
    }

    /// Searching a listing takes a while, so that is done between two looks at the run.
    async fn named_if_open(&self, id: &RunId, name: &str) -> Result<Option<Vec<CaseReport>>> {
        let digests =
            |run: &Run| run.tasks().iter().filter_map(|it| Some(it.listing()?.digest)).collect();
        let Some(digests) = self.results.if_open(id, move |run, _, _| digests(run)).await? else {
            return Ok(None);
        };
        let (listings, own) = (self.listings.get_all(digests).await?, name.to_owned());
        let search = move || {
            let found = listings.into_iter().map(|(digest, it)| (digest, (find(&it, &own), it)));
            HashMap::<_, _>::from_iter(found)
        };
        let (found, name) = (off_thread(search).await?, name.to_owned());
        let look = self.results.if_open(id, move |run, _, now| {
            let outline = run.outline(&[], now);
            let (contents, mut cases) = (Contents::of(&outline), Vec::new());
            for (index, task) in outline.tasks.iter().enumerate() {
                let own = task.suite_case.clone().filter(|_| name == SUITE_CASE);
                let listed = task.listing.as_ref().and_then(|listed| found.get(&listed.digest));
                let results =
                    listed.into_iter().flat_map(|(found, _)| found).map(|found| match found {
                        Found::Listed(case) => {
                            run.cases(index)(*case).named(listed.map(|it| &*it.1))
                        }
                        Found::Skipped(why) => CaseResult::skipped(why),
                    });
                cases.extend(
                    own.into_iter().chain(results).map(|it| contents.report(index, &name, it)),
                );
            }
            cases
        });
        look.await
    }
}

pub fn write_line(case: &CaseReport, to: &mut dyn Write) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(case)?;
    line.push(b'\n');
    to.write_all(&line)
}

enum Found {
    Listed(CaseIndex),
    Skipped(String),
}

fn find(listing: &Listing, name: &str) -> Vec<Found> {
    let listed = (0..).zip(&listing.names).filter(|(_, own)| *own == name);
    let skipped = listing.skipped.iter().filter(|(own, _)| own == name);
    let skipped = skipped.map(|(_, why)| Found::Skipped(why.clone()));
    listed.map(|(case, _)| Found::Listed(case)).chain(skipped).collect()
}
