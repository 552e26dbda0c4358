//! Builds the services and hands each the others that it uses.

use std::time::Duration;

use super::agents::Agents;
use super::bisections::Bisections;
use super::case_search::CaseSearch;
use super::cases::Cases;
use super::channels::Channels;
use super::experiments::Experiments;
use super::freezer::Freezer;
use super::gate::Gates;
use super::history::Histories;
use super::journals::Journals;
use super::listings::ListingCache;
use super::results::RunResults;
use super::retention::Retention;
use super::runs::Runs;
use super::schedules::Schedules;
use super::submissions::Submissions;
use crate::store::{Blobs, Store};
use crate::writer::WriterHandle;

/// It has no behaviour of its own.
pub struct Services {
    pub store: Store,
    pub blobs: Blobs,
    pub writer: WriterHandle,
    pub listings: ListingCache,
    pub journals: Journals,
    pub freezer: Freezer,
    pub results: RunResults,
    pub cases: Cases,
    pub case_search: CaseSearch,
    pub agents: Agents,
    pub runs: Runs,
    pub gates: Gates,
    pub bisections: Bisections,
    pub histories: Histories,
    pub channels: Channels,
    pub schedules: Schedules,
    pub retention: Retention,
}

impl Services {
    pub fn new(store: Store, blobs: Blobs, writer: WriterHandle, lease_time: Duration) -> Services {
        let listings = ListingCache::new(&blobs);
        let journals = Journals::new(&store, &blobs);
        let channels = Channels::new(&store, &blobs);
        let submissions = Submissions::new(&store, &blobs, &writer, &channels);
        let freezer = Freezer::new(&store, &blobs, &writer, &listings, &journals);
        let results = RunResults::new(&store, &blobs, &writer, &listings, &journals, &freezer);
        let cases = Cases::new(&store, &listings, &freezer, &results);
        let experiments = Experiments::new(&store, &writer);
        Services {
            agents: Agents::new(&store, &blobs, &writer, &listings, &results, lease_time),
            runs: Runs::new(&store, &writer, &listings, &journals, &results, &cases, &submissions),
            gates: Gates::new(&store, &writer, &journals, &results, &cases, &experiments),
            bisections: Bisections::new(&store, &writer, &journals, &results, &cases, &experiments),
            case_search: CaseSearch::new(&store, &listings, &freezer, &results),
            histories: Histories::new(&store, &listings, &freezer),
            schedules: Schedules::new(&store, &submissions),
            retention: Retention::new(&store, &blobs, &writer, &freezer),
            store,
            blobs,
            writer,
            listings,
            journals,
            freezer,
            results,
            cases,
            channels,
        }
    }
}
