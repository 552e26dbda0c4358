//! Baselines, histories and names that follow the order of a channel's builds.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Change, ChannelBuild, RunSummary};

use crate::harness::{Farm, Lab, NEVER, Visitor, assert_has, changes};

fn farm_with_nightly<'a>(lab: &'a Lab, settings: &str) -> Farm<'a> {
    let mut farm = Farm::start(lab, "--public");
    farm.cpu_agents(&["a"]);
    lab.job(
        &format!("retry: {{attempts: 1}}\n{settings}"),
        &[("good", "true"), ("check", "exec ${build}/check")],
    );
    let add = format!("schedule add nightly job.yaml {NEVER} --channel main --bisect-budget 0s");
    farm.gfxfarm(&add).expect(0);
    farm
}

#[test]
fn a_build_that_is_gated_against_a_broken_nightly_does_not_excuse_the_next() {
    let lab = Lab::new();
    let farm = farm_with_nightly(&lab, "");
    farm.publish(1, "");
    let good = farm.nightly().run;
    farm.publish(2, "exit 1");
    let broken = farm.nightly().run;

    // As clients of the first release do it, with no --change.
    lab.script("proposed/check", "exit 1");
    let proposed = farm.submit("--build proposed");
    farm.gate(&format!("{proposed} --wait --baseline {broken}"), 0);
    farm.publish(3, "exit 1");
    let next = farm.nightly();
    assert_eq!((next.verdict, next.baseline), (Some(Verdict::Failed), Some(good.clone())));

    lab.script("mended/check", "");
    farm.run("--build mended").expect(Verdict::Passed);
    assert_has(farm.job_metrics().join("\n"), r#"last_run_verdict{job="test",verdict="failed"} 1"#);
    assert_has(Visitor::of(&farm.url).page("/"), "test on main");
    assert_eq!(
        farm.gate(&format!("{} --wait", farm.submit("--build main@v3")), 1).baseline,
        Some(good)
    );
}

#[test]
fn a_nightly_that_passes_only_against_another_baseline_leaves_its_line_failing() {
    let lab = Lab::new();
    let farm = farm_with_nightly(&lab, "");
    let [good, _, broken] = [1, 2, 3].map(|number| {
        farm.publish(number, "[ $BUILD = 1 ]");
        farm.nightly().run
    });
    assert_has(
        farm.gate(&format!("{broken} --baseline main"), 0).notes.join("\n"),
        "no baseline for later",
    );
    let front = || Visitor::of(&farm.url).page("/");
    assert_has(front(), "newly failed");
    farm.publish(4, "exit 1");
    let next = farm.nightly();
    assert_eq!((next.verdict, next.baseline), (Some(Verdict::Failed), Some(good)));

    farm.gfxfarm("devices drain a").expect(0);
    farm.gfxfarm(&format!("retry {}", next.run)).expect(0);
    assert_has(front(), "v4</a>, was “failed”");
}

#[test]
fn a_night_that_a_sick_machine_spoiled_is_no_baseline_for_a_change() {
    let lab = Lab::new();
    let farm = farm_with_nightly(&lab, "");
    farm.publish(1, "test ! -e $LAB/sick");
    let good = farm.nightly().run;
    lab.write("sick", "");
    farm.publish(2, "test ! -e $LAB/sick");
    assert_eq!(changes(&farm.nightly()), [(Change::MachineFailure, 1)]);
    lab.shell("rm sick").expect(0);
    lab.script("proposed/check", "exit 1");
    let change = farm.submit("--build proposed --change 1");
    assert_eq!(farm.gate(&format!("{change} --baseline main --wait"), 1).baseline, Some(good));
}

#[test]
fn a_fault_that_reaches_one_host_a_night_is_the_machines() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a", "b"]);
    lab.job("", &[("good", "true"), ("check", "exec ${build}/check")]);
    farm.gfxfarm(&format!(
        "schedule add nightly job.yaml {NEVER} --channel main --bisect-budget 0s"
    ))
    .expect(0);
    // Whichever host comes first is sick from then on.
    farm.publish(
        1,
        "mkdir $LAB/first && touch $LAB/$GFXFARM_AGENT.sick; test ! -e $LAB/$GFXFARM_AGENT.sick",
    );
    assert_eq!(changes(&farm.nightly()), [(Change::Flaky, 1)]);
    lab.shell("touch a.sick b.sick").expect(0);
    farm.publish(2, "mkdir $LAB/first; test ! -e $LAB/$GFXFARM_AGENT.sick");
    let night = farm.nightly();
    assert_eq!(night.changes[&Change::MachineFailure].count, 1);
}

#[test]
fn a_failure_of_another_kind_does_not_hide_behind_an_accepted_one() {
    let lab = Lab::new();
    let farm = farm_with_nightly(&lab, "");
    farm.publish(1, "echo 'conv.cpp:12: error 0.5 is above 0.1'; exit 1");
    let accepted = farm.nightly().run;
    farm.gate(&format!("{accepted} --baseline {accepted}"), 0);
    for (number, check, change) in [
        (2, "echo 'conv.cpp:12: error 0.7 is above 0.1'; exit 1", Change::OldFailure),
        (3, "kill -ABRT $$", Change::ChangedFailure),
        (4, "echo 'conv.cpp:90: the output is NaN'; exit 1", Change::ChangedFailure),
        (5, "echo 'conv.cpp:12: hipErrorIllegalAddress'; exit 1", Change::ChangedFailure),
    ] {
        farm.publish(number, check);
        let night = farm.nightly();
        assert_eq!(
            (changes(&night), night.verdict),
            (vec![(change, 1)], Some(change.verdict())),
            "{check}"
        );
    }
    let text = farm.gfxfarm("gate last --dry-run").expect(1).stdout;
    assert_has(text, "failed at conv.cpp:12 then, failed [");
}

#[test]
fn a_history_looks_past_its_window_for_where_a_failure_began_and_says_if_it_cannot_tell() {
    let lab = Lab::new();
    let farm = farm_with_nightly(&lab, "");
    for number in 1..=5 {
        farm.publish(number, "[ $BUILD = 1 ]");
    }
    for number in [4, 2, 5, 3] {
        farm.run(&format!("--build main@v{number}"));
    }
    let text = farm.gfxfarm("history check --runs 2").expect(0).stdout;
    assert_has(&text, "Failing at least since: v2");
    assert_has(&text, "warning: no run on record passed it");

    farm.run("--build main@v1");
    let history = farm.history("check --runs 2").remove(0);
    let shown = history.results.into_iter().map(|result| result.occasion);
    let all = history.last_passing.into_iter().chain(history.first_failing).chain(shown);
    assert_eq!(Vec::from_iter(all.map(|it| it.version.unwrap())), ["v1", "v2", "v4", "v5"]);
}

#[test]
fn a_build_that_both_passes_and_fails_is_intermittent_and_one_pass_closes_no_issue() {
    let lab = Lab::new();
    let issue = "{case: check, link: 'https://example.com/7', expires: 2999-01-01}";
    let farm = farm_with_nightly(&lab, &format!("gate: {{known_issues: [{issue}]}}"));
    farm.publish(1, "test ! -e $LAB/unlucky");
    farm.nightly();
    lab.write("unlucky", "");
    let unlucky = farm.nightly().run;
    let history = farm.history("check").remove(0);
    assert_eq!(
        (history.intermittent, history.flake_rate, history.first_failing),
        (true, 0.5, None)
    );
    assert_has(farm.gfxfarm("history check").expect(0).stdout, "Intermittent");

    let report = farm.gfxfarm(&format!("report {unlucky} --junit")).expect(1);
    assert_has(report.stderr, "known issue https://example.com/7: check");
    assert_has(report.stdout, "; known issue https://example.com/7\"");
    lab.shell("rm unlucky").expect(0);
    assert_eq!(farm.nightly().known_issues[0].remark(), None);
}

#[test]
fn a_known_issue_passes_once_it_has_done_so_three_nights_running() {
    let lab = Lab::new();
    let issue = "{case: check, link: 'https://example.com/7', expires: 2999-01-01}";
    let farm = farm_with_nightly(&lab, &format!("gate: {{known_issues: [{issue}]}}"));
    let remarks = [1, 2, 3, 4].map(|number| {
        farm.publish(number, "[ $BUILD != 1 ]");
        farm.nightly().known_issues[0].remark()
    });
    assert_eq!(remarks, [None, None, None, Some("now passes")]);
}

#[test]
fn a_published_build_goes_by_its_name_or_digest_with_its_signature_and_no_upload() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    lab.gfxfarm("key create key").expect(0);
    farm.agent(
        "pinned",
        &format!("--cpu --publisher {}", lab.read("key.pub").lines().last().unwrap()),
    );
    lab.job("", &[("check", "${build}/check")]);
    lab.script("signed/check", "");
    let digest =
        farm.gfxfarm("publish main signed --version 7.13.0a0104 --key key").expect(0).stdout;
    lab.shell("rm -r signed").expect(0);
    for name in ["main@7.13.0a0104", digest.trim()] {
        let results =
            farm.run(&format!("--build {name} --key key --case check")).expect(Verdict::Passed);
        assert_has(&results.text, "; main@7.13.0a0104; only case check");
    }
    farm.gfxfarm("publish release main@7.13.0a0104").expect(0);
    let promoted: Vec<ChannelBuild> = farm.gfxfarm("channels release --json -").expect(0).json();
    assert!(promoted[0].signer.is_some() && promoted[0].publication.name() == "7.13.0a0104");

    let warnings = |arguments: &str| farm.gfxfarm(arguments).expect(0).stderr;
    let add = format!("schedule add n job.yaml {NEVER} --key key --replace --channel");
    assert_has(warnings(&format!("{add} mian")), "published to mian; did you mean `main`?");
    assert_eq!(warnings(&format!("{add} main")), "");
    lab.script("unsigned/check", "");
    assert_has(warnings("publish main unsigned --version 2"), "this build is unsigned");
    assert_has(warnings(&format!("{add} main")), "main@2 is unsigned");
    assert_has(warnings("publish mein unsigned"), "did you mean `main`?");
    let listed = farm.gfxfarm("channels main").expect(0).stdout;
    assert!(
        listed.contains("untested  signed by ") && listed.contains("untested  unsigned"),
        "{listed}"
    );

    for (arguments, complaint) in [
        ("submit job.yaml --build main@7.13.0a0105", "did you mean `7.13.0a0104`?"),
        (
            "submit job.yaml --build mane@2",
            "there is no channel mane; the farm has main, mein, release",
        ),
        ("submit job.yaml --build main@2 --build unsigned", "alone"),
        (&format!("submit job.yaml --build {}", "0".repeat(64)), "the farm has no build"),
        ("publish main unsigned --link javascript:1", "http or https"),
        ("inspect main@2", "there is no such file"),
    ] {
        assert_has(farm.gfxfarm(arguments).expect(2).stderr, complaint);
    }
}

#[test]
fn a_run_goes_by_last_or_by_part_of_its_id() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    assert_has(farm.gfxfarm("report last").expect(2).stderr, "there is no run yet");
    lab.job("", &[("wrong", "exit 1")]);
    let first = farm.run("").run.to_string();
    lab.write(
        "job.yaml",
        format!("name: other\nsuites:\n{}", lab.suite("s", "", &[("good", "true")])),
    );
    let second = farm.run("").run.to_string();

    assert_has(farm.gfxfarm("status last").expect(0).stdout, &second);
    assert_has(farm.gfxfarm("status last --job test").expect(1).stdout, &first);
    assert_has(
        farm.gfxfarm(&format!("logs {} wrong", &first[9..17])).expect(0).stdout,
        "==> wrong",
    );
    assert_has(farm.gfxfarm("report 20").expect(2).stderr, "part of several runs' ids");
    let listed: Vec<RunSummary> = farm.gfxfarm("status --job test --json -").expect(0).json();
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it.run.as_str())), [&first]);
    assert_has(farm.gfxfarm("status --job tset").expect(2).stderr, "no job called tset");
    let markdown =
        farm.gfxfarm(&format!("compare {} last --markdown", &first[9..])).expect(0).stdout;
    assert_has(markdown, "| `wrong` | `shell on cpu/linux` | `failed` | `absent` |");
}
