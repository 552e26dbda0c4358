//! The gate's rules, on the results of simulated runs.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::wire::{Change, GateReport};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::policy::gate::{self, Control, Gate, SecondTiming, suspects};
use crate::policy::model::Time;
use crate::policy::results::{Note, Results, Timing};

const NEW_YEAR_2027: Time = Time(1_798_761_600_000);
static NO_CONTROL: Control = Control::Missing(String::new());

fn results(mut world: World, job: &str) -> Results {
    let id = world.run(job).run;
    let run = world.replay(&id);
    let mut results = world::scores_of(&run, world.listings());
    results.card.targets.iter_mut().for_each(|(_, it)| it.build = Some(Digest::of(b"build")));
    results
}

/// One act for each case, on one gfx1100.
fn night(settings: &str, acts: &'static [Act]) -> Results {
    let act = |call: &Call| {
        if let Step::Case(case) = call.step { acts[case as usize] } else { Act::Pass }
    };
    results(World::new(acts.len() as u32, act).with_hosts(1), &format!("{settings}\n{ONE_SUITE}"))
}

fn decide(run: &Results, baseline: Option<&Results>) -> GateReport {
    let gate = Gate::new(run, baseline, &run.card.gate.rules, NEW_YEAR_2027);
    gate::decide(&gate, (&[], &NO_CONTROL), (&[], &SecondTiming::Missing(String::new())))
}

/// As in `failed: c1 NewFailure, c2 Fixed`.
fn outline(report: &GateReport) -> String {
    let changes = report.changes.iter();
    let cases = changes.flat_map(|(change, it)| {
        it.cases.iter().map(move |case| format!("{} {change:?}", case.name))
    });
    format!("{}: {}", report.verdict.unwrap(), gfxfarm_jobs::text::list(cases))
}

#[test]
fn a_failure_is_new_unless_the_baseline_has_it_too() {
    use Act::{Pass, Wrong};
    let (before, after) = (night("", &[Pass, Wrong, Wrong]), night("", &[Pass, Wrong, Pass]));
    assert_eq!(outline(&decide(&after, None)), "failed: c1 NewFailure");
    assert_eq!(outline(&decide(&after, Some(&before))), "passed: c1 OldFailure, c2 Fixed");
    assert_eq!(outline(&decide(&before, Some(&after))), "failed: c2 NewFailure, c1 OldFailure");
}

#[test]
fn skipping_or_dropping_a_failing_case_is_no_fix_until_the_job_accepts_it() {
    use Act::{Pass, Skip, Wrong};
    let before = night("", &[Pass, Wrong, Wrong]);
    let decision = |settings| outline(&decide(&night(settings, &[Pass, Skip]), Some(&before)));
    assert_eq!(decision(""), "inconclusive: c2 Vanished, c1 NewlySkipped");
    let elsewhere = "gate: {accept_missing: [{case: 'c*', targets: [gfx1151]}]}";
    assert_eq!(decision(elsewhere), decision(""));
    let here = "gate: {accept_missing: [{case: 'c*', suite: s, targets: [gfx110X]}]}";
    assert_eq!(decision(here), "passed: c1 AcceptedMissing, c2 AcceptedMissing");
}

#[test]
fn a_target_with_much_excused_passes_the_gate_and_is_not_release_ready() {
    use Act::{Pass, Skip, Wrong};
    let whole = night("", &[Pass; 4]);
    let readiness = |settings: &str, acts, baseline: Option<&Results>| {
        let run = night(settings, acts);
        let mut report = decide(&run, baseline.or(Some(&run)));
        assert_eq!(report.verdict, Some(Verdict::Passed));
        report.support.remove(0).reason
    };
    let missing = "gate: {accept_missing: [{case: '*'}]}";
    let known =
        "gate: {known_issues: [{case: '*', link: 'https://example.com', expires: 2030-01-01}]}";
    for reason in [
        readiness(missing, &[Pass], Some(&whole)),
        readiness(missing, &[Pass, Skip, Skip, Skip], None),
        readiness(known, &[Pass, Wrong, Wrong, Wrong], Some(&whole)),
        readiness("", &[Pass, Wrong, Wrong, Wrong], None),
    ] {
        assert_eq!(reason.unwrap(), "3 of 4 cases were excused and did not pass");
    }
    assert_eq!(readiness(missing, &[Pass; 3], Some(&whole)), None);
}

#[test]
fn a_known_issue_holds_through_its_last_day_and_then_no_baseline_excuses_it() {
    let decision = |case: &str, expires: &str| {
        let issue = format!("{{case: {case}, link: 'https://example.com/1', expires: {expires}}}");
        let run = night(&format!("gate: {{known_issues: [{issue}]}}"), &[Act::Pass, Act::Wrong]);
        let report = decide(&run, Some(&run));
        (outline(&report), report.known_issues[0].remark())
    };
    assert_eq!(decision("c1", "2027-01-01"), ("passed: c1 KnownFailure".into(), None));
    assert_eq!(
        decision("c1", "2026-12-31"),
        ("failed: c1 ExpiredIssue".into(), Some("has expired"))
    );
    assert_eq!(decision("c0", "2027-01-01").1, None, "one pass may be luck");
    assert_eq!(decision("c9", "2027-01-01").1, Some("matches no case"));
}

#[test]
fn a_failure_that_nobody_had_to_accept_is_no_precedent() {
    let failing = |settings: &str| night(settings, &[Act::Pass, Act::Wrong]);
    let issue =
        "gate: {known_issues: [{case: c1, link: 'https://example.com', expires: 2030-01-01}]}";
    assert_eq!(outline(&decide(&failing(""), Some(&failing(issue)))), "failed: c1 NewFailure");

    let optional = "targets: [{arch: gfx1100, required: false}]";
    let before = failing(optional);
    let still_optional = decide(&before, Some(&before));
    assert_eq!(outline(&still_optional), "inconclusive: c1 OldFailure");
    assert!(!still_optional.support[0].release_ready);
    let required = failing(&format!("{optional}\ngate: {{require: [gfx1100]}}"));
    assert_eq!(outline(&decide(&required, Some(&before))), "failed: c1 NewFailure");
    assert_eq!(outline(&decide(&required, Some(&required))), "passed: c1 OldFailure");
}

#[test]
fn a_suite_that_found_no_target_is_missing_until_the_job_accepts_that() {
    let decision = |gate: &str| {
        let suite = "kind: command, cases: {c: [c]}";
        let suites = format!("[{{name: s, {suite}}}, {{name: t, targets: [gfx1101], {suite}}}]");
        let job = format!("targets: [gfx110X]\ngate: {gate}\nsuites: {suites}");
        decide(&results(World::new(1, |_| Act::Pass).with_hosts(1), &job), None)
    };
    assert_eq!(decision("{}").reasons, ["the suite t ran on no target"]);
    let accepted = decision("{accept_missing: [{case: (suite), suite: t}]}");
    assert_eq!(accepted.verdict, Some(Verdict::Passed));
    assert_says(accepted.notes, "the farm has no gfx1101");
}

#[test]
fn neither_baseline_nor_known_issue_passes_work_that_did_not_run() {
    let all =
        "gate: {known_issues: [{case: '*', link: 'https://example.com', expires: 2030-01-01}]}";
    let unlistable = World::new(2, |call| Act::Crash.when(call.step == Step::List)).with_hosts(1);
    for run in [
        night(all, &[Act::Pass, Act::Wrong, Act::Omit]),
        night(all, &[Act::Wrong]),
        results(unlistable, ONE_SUITE),
    ] {
        let report = decide(&run, Some(&run));
        assert_eq!(report.verdict, Some(Verdict::Inconclusive), "{report:#?}");
        assert!(!report.support[0].release_ready);
    }
}

#[test]
fn a_required_gpu_needs_its_own_hardware_to_have_spoken() {
    let reasons = |run: &Results| decide(run, None).reasons;
    let unserved = "targets: [gfx1100, gfx1151]\nsuites: [{name: s, kind: command, targets: [gfx1100], cases: {c: [c]}}]";
    let world = World::new(1, |_| Act::Pass).with_hosts(1);
    assert_eq!(reasons(&results(world, unserved)), ["gfx1151: nothing ran on such a device"]);
    let family = night("targets: [gfx110X]\ngate: {require: [gfx1101]}", &[Act::Pass]);
    assert_eq!(reasons(&family), ["gfx1101: nothing ran on such a device"]);
    let rows = decide(&night("gate: {require: [gfx1201]}", &[Act::Pass]), None).support;
    assert_eq!((rows[1].arch.as_str(), rows[1].build_passing), ("gfx1201", false));

    let (mut drill, mut hearsay) = (night("", &[Act::Pass]), night("", &[Act::Pass]));
    drill.card.drill = true;
    hearsay.card.targets[0].1.unconfirmed.push("owner".into());
    assert_says(reasons(&drill), "a drill is no evidence");
    assert_says(reasons(&hearsay), "no independent machine confirmed");
    assert!([drill, hearsay].iter().all(|run| !decide(run, None).support[0].sanity_tested));
}

#[test]
fn a_target_that_the_farm_has_lost_since_the_baseline_has_vanished() {
    let mut both = World::new(1, |_| Act::Pass).with_hosts(1);
    both.add_host("gfx1101", 1);
    let report = decide(&night("", &[Act::Pass]), Some(&results(both, ONE_SUITE)));
    assert_eq!(report.reasons, ["gfx1101/linux: 1 case vanished"]);
}

#[test]
fn built_in_kernels_and_sanity_suites_stop_short_of_release_ready() {
    let levels = |run: &Results| {
        let row = decide(run, None).support.remove(0);
        [row.build_passing, row.sanity_tested, row.release_ready]
    };
    let mut run = night("", &[Act::Pass]);
    assert_eq!(levels(&run), [true; 3]);
    run.card.gate.builtin.insert("s".into());
    assert_eq!(levels(&run), [true, true, false]);
    assert_eq!(levels(&night("gate: {sanity: [s]}", &[Act::Pass])), [true, true, false]);
    assert_eq!(
        levels(&night("gate: {sanity: [s]}", &[Act::Pass, Act::Wrong])),
        [true, false, false]
    );
}

/// A run of the template's task with these names, each taking 1 ms times its factor.
fn timed(template: &Results, names: Vec<String>, mut factor: impl FnMut(&str) -> f64) -> Results {
    let scores = names.iter().map(|name| {
        let timing = Some(Timing { kernel_ms: factor(name), solver: None, model: None });
        let note = Some(Box::new(Note { timing, ..Note::default() }));
        crate::policy::results::Score { note, ..template.scores[0][0].clone() }
    });
    let (scores, mut card) = (vec![scores.collect()], template.card.clone());
    let (pool, listing) = (card.devices[0].1.clone(), card.tasks[0].listing.unwrap());
    card.tasks[0].totals.push(crate::policy::results::Total {
        case_set: None,
        pool,
        model: None,
        cases: 1,
        kernel_ms: 1.0,
    });
    let names = gfxfarm_jobs::suite::Listing { names, ..Default::default() };
    Results { card, scores, listings: [(listing, names.into())].into() }
}

#[test]
fn among_a_thousand_noisy_cases_only_the_one_that_doubled_is_slower_night_after_night() {
    let (template, mut random) = (night("", &[Act::Pass]), StdRng::seed_from_u64(7));
    let (rules, names) =
        (&template.card.gate.rules, Vec::from_iter((0..1000).map(|it| format!("c{it}"))));
    let mut build = |names, is_new: bool| {
        timed(&template, names, |name| {
            let spike = if random.random_bool(0.02) && name != "c7" { 3.0 } else { 1.0 };
            random.random_range(0.85..1.15_f64)
                * spike
                * if is_new && name == "c7" { 2.0 } else { 1.0 }
        })
    };
    for _ in 0..20 {
        let (before, after) = (build(names.clone(), false), build(names.clone(), true));
        let suspects = suspects(&before, &after, &rules.performance);
        let repeated = suspects[0].cases.iter().flat_map(|(name, _)| vec![name.clone(); 7]);
        let again = [false, true].map(|is_new| build(repeated.clone().collect(), is_new));
        let gate = Gate::new(&after, Some(&before), rules, NEW_YEAR_2027);
        let report = gate::decide(
            &gate,
            (&[], &NO_CONTROL),
            (&suspects, &SecondTiming::Measured(Box::new(again))),
        );
        assert_eq!(
            Vec::from_iter(report.changes[&Change::Slower].cases.iter().map(|it| &it.name)),
            ["c7"]
        );
        assert!(report.changes[&Change::Noise].count > 100);

        let unmeasured = gate::decide(
            &gate,
            (&[], &NO_CONTROL),
            (&suspects, &SecondTiming::Missing("no device".into())),
        );
        assert_eq!(unmeasured.verdict, Some(Verdict::Inconclusive));
    }
}
