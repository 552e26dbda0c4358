//! The migration, against what the first release itself made of journals from its own simulation.

use std::sync::Arc;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::suite::Listing;
use serde::Serialize;
use serde_json::Value;

use super::Upgrade;
use crate::policy::journal::Entry;
use crate::policy::model::Time;
use crate::policy::results::{Judged, Listings};
use crate::policy::tests::world::{cases_of, replay, report_of, scores_of};

/// One run a line: its journal, and the report, cases, shards and scores that commit db6f474 gave it.
/// The runs are those of its property test: lost hosts, broken devices, volunteers, retries and all.
const RUNS: &[u8] = include_bytes!("runs.jsonl.zst");

fn runs() -> Vec<Value> {
    let text = zstd::decode_all(RUNS).unwrap();
    serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect()
}

fn upgrade(run: &Value) -> (RunId, Vec<Entry>, Upgrade) {
    let id: RunId = run["report"]["run"].as_str().unwrap().parse().unwrap();
    let mut upgrade = Upgrade::new(id.clone());
    let old: Vec<super::Entry> = serde_json::from_str(&run["journal"].to_string()).unwrap();
    let entries = old.into_iter().map(|entry| upgrade.next(entry).unwrap()).collect();
    (id, entries, upgrade)
}

fn listings(run: &Value) -> Listings {
    let names = Vec::from_iter((0..run["listed"].as_u64().unwrap()).map(|case| format!("c{case}")));
    Listings::from([(Digest::of(b"listing"), Arc::new(Listing::from(names)))])
}

/// Through its own type, which gives each number the precision that it is stored with.
#[track_caller]
fn assert_same<T: Serialize + serde::de::DeserializeOwned>(actual: T, expected: &Value) {
    let expected: T = serde_json::from_value(expected.clone()).unwrap();
    assert_eq!(serde_json::to_string(&actual).unwrap(), serde_json::to_string(&expected).unwrap());
}

#[test]
fn an_ended_run_reads_as_it_did_under_the_first_release() {
    let runs = runs();
    assert!(runs.len() > 50);
    for run in &runs {
        let (judged, listings) = (upgrade(run).2.into_ended_run().unwrap(), listings(run));
        assert_same(report_of(&judged, &listings), &run["report"]);
        assert_same(cases_of(&judged, &listings), &run["cases"]);
        let outline = judged.outline(&[], Time(0));
        let mut scores = scores_of(&judged, listings);
        // That release did not say of what kind a failure was.
        let own = scores.card.tasks.iter_mut().flat_map(|task| &mut task.own);
        let notes = own.chain(scores.scores.iter_mut().flatten()).flat_map(|it| &mut it.note);
        notes.for_each(|note| note.kinds.clear());
        assert_same(scores.card, &run["card"]);
        assert_same(scores.scores, &run["scores"]);
        assert_same(
            Vec::from_iter(outline.shards.into_iter().map(|it| it.summary)),
            &run["shards"],
        );
    }
}

#[test]
fn an_upgraded_journal_holds_every_shard_and_attempt() {
    for run in &runs() {
        let (id, journal, _) = upgrade(run);
        let today = replay(&id, &journal);
        let shards = today.outline(&[], Time(0)).shards.into_iter().map(|shard| shard.summary);
        assert_same(Vec::from_iter(shards), &run["shards"]);
        let attempts = cases_of(&today, &listings(run)).into_iter().map(|case| case.attempts.len());
        let expected = run["cases"].as_array().unwrap().iter();
        let expected = expected.map(|case| case["attempts"].as_array().unwrap().len());
        assert_eq!(attempts.sum::<usize>(), expected.sum::<usize>());
    }
}
