//! The stored form of a journal, and that whatever is accepted into one reads back.

use gfxfarm_jobs::result::{Details, Measurement, Outcome};
use gfxfarm_jobs::wire::{Close, End, Execution, Poll, Progress};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Entry, ShardReport};
use crate::policy::fleet::{Fleet, Host};
use crate::policy::model::{Caller, Time};

/// One entry a line, with every kind of fact.
const VERSION_2: &str = include_str!("version_2.jsonl");

#[test]
fn version_2_is_stored_as_it_always_was() {
    assert_eq!(super::VERSION, 2, "a new version needs a migration, and a sample of its own");
    for line in VERSION_2.lines() {
        let entry: Entry = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_string(&entry).unwrap(), line);
    }
}

#[test]
fn a_number_that_json_cannot_hold_is_refused_whatever_the_parser_lets_through() {
    for number in [f32::INFINITY, f32::NAN] {
        let mut details = Details::default();
        details.measurements.insert("m".into(), Measurement::Number(number.into()));
        let failed = |seconds, details: Details| {
            End::SuiteFailed(Execution::new(Outcome::Failed, seconds, details.into()))
        };
        for close in [
            failed(number, Details::default()).into(),
            failed(0.0, details).into(),
            Close { startup_seconds: Some(number), ..End::Ran.into() },
        ] {
            assert!(super::Close::try_from(close).unwrap_err().starts_with("gives an impossible"));
        }
    }
}

/// As an agent might write it, within the range of an `f32` or not.
fn number() -> impl Strategy<Value = String> {
    let edges = ["0", "-0.0", "1e-50", "3.4028235e38", "3.5e38", "1e39", "-1e39", "1e308", "-1"];
    prop_oneof![
        8 => (0.0..1e4f64).prop_map(|it| it.to_string()),
        1 => prop::sample::select(edges.to_vec()).prop_map(String::from),
        1 => prop::num::f64::NORMAL.prop_map(|it| format!("{it:e}")),
    ]
}

fn text() -> impl Strategy<Value = String> {
    r#"(?s)[\x00"\\\n\u{2028}\u{10ffff}a.]{0,6}"#.prop_map(|it| serde_json::to_string(&it).unwrap())
}

fn execution() -> impl Strategy<Value = String> {
    let outcomes = ["passed", "failed", "skipped", "crashed", "timed_out", "lost", "interrupted"];
    let fields = (
        prop::sample::select(outcomes.to_vec()),
        number(),
        number(),
        text(),
        any::<(u32, u64, bool)>(),
    );
    fields.prop_map(|(outcome, seconds, measured, text, (index, line, flag))| {
        let finding = format!(r#"{{"kind":{text},"severity":"error","file":{text},"line":{line},"message":{text}}}"#);
        let details = format!(r#"{{"reason":{text},"too_big":{flag},"measurements":{{{text}:{measured},"t":{text}}},"findings":[{finding}]}}"#);
        let evidence = format!(r#"{{"blob":"{}","index":{index}}}"#, "0".repeat(64));
        let notes = format!(r#"{{"details":{details},"stopped_early":{flag},"evidence":{evidence}}}"#);
        format!(r#"{{"o":"{outcome}","s":{seconds},"notes":{notes}}}"#)
    })
}

fn progress() -> impl Strategy<Value = String> {
    let end = prop_oneof![
        Just(r#""ran""#.to_owned()),
        execution().prop_map(|it| format!(r#"{{"suite_failed":{it}}}"#)),
        text().prop_map(|it| format!(r#"{{"gave_back":{it}}}"#)),
        text().prop_map(|it| format!(r#"{{"lost":{it}}}"#)),
    ];
    let result = (any::<u32>(), execution()).prop_map(|(case, it)| format!("[{case},{it}]"));
    let fields = (prop::collection::vec(result, 0..3), end, number(), text(), any::<[u32; 3]>());
    fields.prop_map(|(results, end, start, text, [shard, sequence, in_flight])| {
        let (results, lease) = (results.join(","), format!(r#"{{"run":"r","number":{shard}}}"#));
        let close = format!(r#"{{"end":{end},"startup_seconds":{start},"broke":{text},"runtime":{text}}}"#);
        format!(r#"{{"lease":{lease},"sequence":{sequence},"results":[{results}],"in_flight":{in_flight},"close":{close}}}"#)
    })
}

#[track_caller]
fn assert_reads_back<T: serde::Serialize + serde::de::DeserializeOwned + std::fmt::Debug>(
    value: &T,
) {
    let read: T = serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap();
    assert_eq!(format!("{read:?}"), format!("{value:?}"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_report_that_is_accepted_reads_back_the_same(json in progress()) {
        let parsed = serde_json::from_str::<Progress>(&json).ok();
        let accepted = parsed.and_then(|progress| ShardReport::try_from(progress).ok());
        prop_assume!(accepted.is_some());
        assert_reads_back(&accepted.unwrap());
    }

    #[test]
    fn a_poll_that_is_accepted_reads_back_the_same(
        text in text(),
        units: u32,
        memory in prop_oneof![Just(0), Just(u64::MAX), any::<u64>()],
        turn: u64,
    ) {
        let info = format!(r#"{{"id":"0","arch":"gfx1100","compute_units":{units},"memory_bytes":{memory}}}"#);
        let device = format!(r#"{{"info":{info},"condition":{{"paused":{{"reason":{text}}}}}}}"#);
        let poll: Poll = serde_json::from_str(&format!(
            r#"{{"protocol":1,"agent":"a","identity":{turn},"instance":{turn},"turn":{turn},"os":"linux","labels":[{text}],"devices":[{device}]}}"#
        )).unwrap();
        let mut fleet = Fleet::default();
        fleet.check_in(&Caller { token: text, volunteer: None }, &poll, Time(0)).unwrap();
        assert_reads_back::<Host>(fleet.host(&poll.agent).unwrap());
    }
}
