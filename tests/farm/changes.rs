//! Pull requests, and the token that may run nothing else.

use gfxfarm_jobs::report::{RunState, Verdict};
use gfxfarm_jobs::wire::{Change, GateReport, RunStatus};

use crate::harness::{
    AWAIT_GO, Farm, Gpu, Lab, NEVER, SQLITE, Visitor, assert_has, changes, eventually, numbered,
    sql,
};

fn status(farm: &Farm, run: &str) -> RunStatus {
    farm.gfxfarm(&format!("status {run} --json -")).json()
}

#[test]
fn a_change_is_held_to_the_channel_only_in_what_it_selects_and_is_never_a_baseline() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--public");
    farm.cpu_agents(&["a"]);
    let write_job = |quick: &[(&str, &str)]| {
        let suites = lab.suite("quick", "", quick)
            + &lab.suite("long", "", &numbered(30, "${build}/check $CASE"));
        lab.write("job.yaml", format!("name: test\nretry: {{attempts: 1}}\nsuites:\n{suites}"));
    };
    write_job(&[
        ("smoke-1", "true"),
        ("smoke-2", "true"),
        ("smoke-3", "exit 1"),
        ("other", "true"),
    ]);
    farm.publish(1, "");
    farm.publish(2, "");
    let newest = farm.run("--build main@v2").run.clone();
    farm.run("--build main@v1");
    farm.publish(3, "");

    lab.script("proposed/check", "[ $1 = case-0 ]");
    let propose =
        |flags: &str| farm.submit(&format!("--build proposed --change 'MIOpen#42' {flags}"));
    let quick = propose("--commit 9f3c2ab --case 'smoke-*'");
    let report = farm.gate(&format!("{quick} --baseline main --wait"), 0);
    assert_eq!((changes(&report), report.baseline), (vec![(Change::OldFailure, 1)], Some(newest)));
    let pages = ["/runs?side=1".to_owned(), format!("/runs/{quick}")]
        .map(|it| Visitor::of(&farm.url).page(&it));
    let commands =
        ["status", "report last", "report last --junit", "gate last --dry-run --baseline main"];
    for text in commands.map(|it| farm.gfxfarm(it).stdout).into_iter().chain(pages) {
        assert_has(text, "change MIOpen#42 at 9f3c2ab");
    }

    write_job(&[("smoke-1", "true"), ("smoke-3", "exit 1")]);
    let report = farm.gate(&format!("{} --baseline main --wait", propose("--case 'smoke-*'")), 3);
    assert_eq!(report.changes[&Change::Vanished].cases[0].name, "smoke-2");
    assert_eq!(changes(&report), [(Change::Vanished, 1), (Change::OldFailure, 1)]);

    farm.gate(
        &format!("{} --baseline main --wait --markdown comment.md", propose("--suite long")),
        1,
    );
    let comment = lab.read("comment.md");
    assert!(comment.starts_with("## Gate failed") && comment.len() < 3000, "{comment}");

    let own = farm.run("--build proposed --suite quick").run.clone();
    assert_eq!(farm.gate(own.as_str(), 1).baseline, None);
    for (baseline, complaint) in
        [(quick.as_str(), "cannot be a baseline"), ("mian", "did you mean `main`?")]
    {
        assert_has(
            farm.gfxfarm(&format!("gate {own} --baseline {baseline}")).expect(2).stderr,
            complaint,
        );
    }
}

#[test]
fn a_new_commit_cancels_its_changes_earlier_runs_and_no_others() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("", &[("one", AWAIT_GO), ("two", AWAIT_GO)]);
    let flags =
        ["--change 1 --commit a --case one", "--change 1 --commit a --case two", "--change 2", ""];
    let runs = flags.map(|flags| farm.submit(flags));
    let states = || runs.each_ref().map(|run| status(&farm, run).summary.state);
    assert_eq!(states(), [RunState::Running; 4]);
    let latest = farm.submit("--change 1 --commit b");
    assert_eq!(
        states(),
        [RunState::Cancelled, RunState::Cancelled, RunState::Running, RunState::Running]
    );
    assert_has(
        farm.finish(&runs[0]).text,
        &format!("run {latest} of the same change took its place"),
    );
    lab.write("go", "");
    farm.finish(&latest).expect(Verdict::Passed);
}

#[test]
fn a_change_token_runs_only_its_own_changes_and_only_where_they_are_welcome() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["trusting"]);
    lab.job(
        "priority: 50",
        &[("where", "echo $GFXFARM_AGENT >>$LAB/agents; test -e ${build}/check")],
    );
    lab.script("proposed/check", "");
    farm.gfxfarm(&format!("schedule add nightly job.yaml {NEVER} --channel main")).expect(0);
    let [token, other] = [(); 2].map(|()| farm.new_token("change"));
    assert_has(farm.gfxfarm("token list").expect(0).stdout, " change ");

    let submit = "submit job.yaml --build proposed --change 1";
    let run = farm.spawn_as(&token, submit).wait().expect(0).stdout.trim().to_owned();
    eventually("it says why it waits", || {
        status(&farm, &run).work[0]
            .waiting
            .as_ref()
            .is_some_and(|why| why.contains("--accept-changes"))
    });
    for (holder, arguments, complaint) in [
        (&token, "submit job.yaml --build proposed", "only with --change"),
        (&token, &format!("{submit} --priority 1"), "priority above 0"),
        (&token, "publish main proposed", "a change token may not"),
        (&token, "schedule remove nightly", "a change token may not"),
        (&token, &format!("retry {run}"), "a change token may not"),
        (&other, &format!("cancel {run}"), "not submitted with this change token"),
        (&other, &format!("gate {run}"), "not submitted with this change token"),
    ] {
        assert_has(farm.spawn_as(holder, arguments).wait().expect(4).stderr, complaint);
    }
    let rival = farm.spawn_as(&other, submit).wait().expect(0).stdout;
    farm.spawn_as(&other, &format!("cancel {}", rival.trim())).wait().expect(0);

    farm.agent("throwaway", "--cpu --accept-changes");
    let gated: GateReport =
        farm.spawn_as(&token, &format!("gate {run} --wait --json -")).wait().expect(0).json();
    assert_has(gated.notes.join("\n"), "priority is lowered to 0");
    assert_eq!(lab.read("agents"), "throwaway\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_that_confines_tests_takes_a_change_tokens_runs() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.agent("confined", "--cpu --confine");
    lab.write("job.yaml", "name: test\nsuites: [{name: s, kind: command, cases: {c: ['true']}}]");
    farm.spawn_as(&farm.new_token("change"), "submit job.yaml --change 1 --wait").wait().expect(0);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_variable_that_selects_fewer_cases_makes_none_vanish_but_the_one_that_was_removed() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.googletest("many");
    let suite = "{name: s, kind: gtest, program: '${build}/check', filter: '${filter}'}";
    lab.write("job.yaml", format!("name: test\nvars: {{filter: '*'}}\nsuites: [{suite}]"));
    let program = |cases| format!("CASES={cases} exec {:?} \"$@\"", lab.path("many"));
    farm.publish(1, &program(300));
    farm.run("--build main@v1").expect(Verdict::Passed);

    let propose = |cases, exit| {
        lab.script("proposed/check", &program(cases));
        let run = farm.submit("--build proposed --change 1 --set 'filter=Suite2.*'");
        farm.gate(&format!("{run} --baseline main --wait"), exit)
    };
    assert_eq!(changes(&propose(300, 0)), []);
    let removal = propose(299, 3);
    assert_eq!(changes(&removal), [(Change::Vanished, 1)]);
    assert_eq!(removal.changes[&Change::Vanished].cases[0].name, "Suite2.Case299");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_change_leaves_no_listing_or_duration_for_other_runs() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["a"]);
    lab.googletest("many");
    lab.script("build/check", &format!("CASES=5 exec {:?} \"$@\"", lab.path("many")));
    lab.write(
        "job.yaml",
        "name: test\nsuites: [{name: s, kind: gtest, program: '${build}/check'}]",
    );
    let lessons = |flags: &str| {
        farm.run(&format!("--build build {flags}")).expect(Verdict::Passed);
        sql(
            &lab,
            "SELECT (SELECT COUNT(*) FROM listings) || ' ' || (SELECT COUNT(*) FROM histories)",
        )
        .unwrap()
    };
    assert_eq!([lessons("--change 1"), lessons("")], ["0 0", "1 1"]);
}

#[test]
fn a_change_cannot_pass_by_removing_a_targets_cases_or_those_that_last_night_left_unrun() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["navi"]);
    farm.gpu_agents(Gpu::GFX1151, &["strix"]);
    let targets = "[{arch: gfx1100, vars: {dir: x}}, {arch: gfx1151, vars: {dir: y}}]";
    let sanity = lab.suite("sanity", "", &[("fine", "true"), ("up", "test ! -e $LAB/down")]);
    let unit = "  - {name: unit, kind: ctest, needs: [sanity], dir: '${build}/${dir}'}";
    lab.write("job.yaml", format!("name: test\ntargets: {targets}\nsuites:\n{sanity}{unit}"));
    for (dir, name) in
        [("v1/x", "smoke"), ("v1/y", "smoke"), ("cut/x", "smoke"), ("cut/y", "other")]
    {
        lab.write(&format!("{dir}/CTestTestfile.cmake"), format!("add_test({name} true)"));
    }
    farm.publish(1, "");
    farm.run("--build main@v1").expect(Verdict::Passed);
    lab.write("down", "");
    farm.run("--build main@v1").expect(Verdict::Failed);
    lab.shell("rm down").expect(0);
    for flags in ["--case smoke", ""] {
        let change = farm.submit(&format!("--build cut --change 1 {flags}"));
        let report = farm.gate(&format!("{change} --baseline main --wait"), 3);
        assert_eq!(changes(&report), [(Change::Vanished, 1)], "{flags}");
    }
}
