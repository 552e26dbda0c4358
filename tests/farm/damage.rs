//! Stored rows that have gone bad, and results that no longer depend on them.

use gfxfarm_jobs::report::{CaseReport, Status, Verdict};
use gfxfarm_jobs::wire::{DeviceState, RunSummary};
use nix::sys::signal::Signal;

use crate::harness::{AWAIT_GO, Farm, Lab, SQLITE, Visitor, assert_has, sql};

fn restart_after(lab: &Lab, farm: &mut Farm, statement: &str) {
    farm.kill_controller();
    sql(lab, statement);
    farm.start_controller();
}

/// A route of the API or a page, as the admin.
fn get(farm: &Farm, path: &str) -> String {
    let mut visitor = Visitor::of(&farm.url);
    visitor.sign_in(&farm.token);
    let answer = visitor.send(reqwest::Method::GET, path, |it| it.bearer_auth(&farm.token));
    assert_eq!(answer.status, 200, "{path}: {}", answer.body);
    answer.body
}

fn cases(farm: &Farm, run: &str, query: &str) -> Vec<String> {
    let lines = get(farm, &format!("/v1/runs/{run}/cases?{query}"));
    lines.lines().map(|line| serde_json::from_str::<CaseReport>(line).unwrap().name).collect()
}

#[test]
fn a_damaged_journal_ends_its_own_open_run_and_no_other() {
    let damages = [
        (
            "UPDATE journal SET entries = substr(entries, 1, 20) WHERE run = 'RUN' AND position = 1",
            "cannot be read from entry 1",
        ),
        ("DELETE FROM journal WHERE run = 'RUN' AND position = 1", "lacks the entries from 1"),
        ("DELETE FROM journal WHERE run = 'RUN' AND position = 0", "lacks the entries from 0"),
        ("DELETE FROM journal WHERE run = 'RUN'", "lacks the entries from 0"),
    ];
    for (damage, why) in damages {
        let lab = Lab::new();
        let mut farm = Farm::start(&lab, SQLITE);
        lab.job("targets: [cpu]", &[("stuck", "sleep 600")]);
        let broken = farm.submit("");
        farm.cpu_agents(&["a"]);
        lab.await_start("stuck");
        lab.job("targets: [cpu]", &[("good", "true")]);
        let sound = farm.submit("");
        restart_after(&lab, &mut farm, &damage.replace("RUN", &broken));

        // The only device is free for it once the broken run's shard has been stopped.
        farm.finish(&sound).expect(Verdict::Passed);
        let results = farm.finish(&broken).expect(Verdict::Inconclusive);
        assert_has(&results.reasons[0], &format!("set aside: its journal {why}"));
        let status = farm.gfxfarm("status").expect(0);
        assert_has(status.stderr, &format!("run {broken} is set aside: its journal {why}"));
        assert_has(status.stdout, &sound);
        assert_has(farm.gfxfarm(&format!("gate {broken}")).expect(3).stdout, "set aside");
        assert_has(farm.gfxfarm(&format!("retry {broken}")).expect(2).stderr, "submit it again");
        farm.gfxfarm(&format!("cancel {broken}")).expect(0);
        farm.gfxfarm("prune --older-than 1m").expect(0);
    }
}

#[test]
fn a_damaged_host_is_named_and_comes_back_with_its_agent() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["broken", "sound"]);
    farm.stop_agent("broken", Signal::SIGTERM);
    restart_after(
        &lab,
        &mut farm,
        "UPDATE hosts SET state = substr(state, 1, 30) WHERE name = 'broken'",
    );

    let devices = farm.gfxfarm("devices").expect(0);
    assert_has(devices.stderr, "agent broken is set aside: its record cannot be read");
    assert_has(devices.stdout, "sound/");
    farm.cpu_agents(&["broken"]);
    assert_eq!(farm.states_of("broken"), [DeviceState::Idle]);
    assert_eq!(farm.gfxfarm("devices").expect(0).stderr, "");
}

#[test]
fn each_damaged_part_of_an_ended_run_costs_only_what_needs_it() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["a"]);
    lab.job("retry: {attempts: 1}", &[("good", "true"), ("bad", "exit 1")]);
    let [summary, scores, pages, sound] = [(); 4].map(|()| farm.run("").run.to_string());
    let damage = format!(
        "UPDATE runs SET summary = '{{', headline = '{{' WHERE id = '{summary}';
         UPDATE scorecards SET card = substr(card, 1, 20) WHERE run = '{scores}';
         DELETE FROM case_pages WHERE run = '{pages}'"
    );
    restart_after(&lab, &mut farm, &damage);

    let status = farm.gfxfarm("status --json -").expect(0);
    assert_has(&status.stderr, &format!("run {summary} is set aside: its summary cannot be read"));
    assert_eq!(status.json::<Vec<RunSummary>>().len(), 3);
    assert_has(farm.gfxfarm("history bad").expect(0).stdout, &sound);
    for path in ["/", "/runs", "/fleet", "/history", "/metrics"] {
        get(&farm, path);
    }
    for (command, why) in [
        (format!("gate {scores}"), format!("run {scores} is set aside: its scores")),
        (format!("logs {pages} bad"), format!("run {pages} is set aside: its cases")),
        (
            format!("report {pages} --junit junit.xml"),
            format!("run {pages} is set aside: its cases"),
        ),
    ] {
        assert_has(farm.gfxfarm(&command).expect(4).stderr, &why);
    }
    assert_has(get(&farm, &format!("/v1/runs/{pages}/report")), r#""verdict":"failed""#);
    farm.finish(&scores).expect(Verdict::Failed);
}

#[test]
fn an_ended_run_is_read_without_its_journal() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["a"]);
    lab.job("", &[("Conv-fwd", "true"), ("conv-bwd", "echo off by one; exit 1"), ("pool", "true")]);
    let run = farm.run("").expect(Verdict::Failed).run.to_string();
    let read = |farm: &Farm| {
        let commands = [
            "report RUN --json - --all-cases",
            "report RUN --junit -",
            "logs RUN conv-bwd",
            "gate RUN",
        ];
        let page = get(farm, &format!("/runs/{run}/case?name=pool"));
        (commands.map(|it| farm.gfxfarm(&it.replace("RUN", &run)).stdout), page.contains("a/cpu"))
    };
    let before = read(&farm);
    assert_has(&before.0[2], "off by one");
    restart_after(&lab, &mut farm, "DELETE FROM journal");

    assert_eq!(read(&farm), (before.0, true));
    assert_eq!(cases(&farm, &run, "contains=CONV-+"), ["Conv-fwd", "conv-bwd"]);
    assert_eq!(cases(&farm, &run, "name=conv"), [""; 0]);
    assert_has(farm.gfxfarm(&format!("retry {run}")).expect(4).stderr, "its journal lacks");
}

#[test]
fn an_open_runs_cases_are_found_in_the_same_ways() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["a"]);
    lab.job("", &[("waits", AWAIT_GO)]);
    let run = farm.submit("");
    lab.await_start("waits");
    for query in ["", "name=waits", "contains=AIT"] {
        assert_eq!(cases(&farm, &run, query), ["waits"]);
    }
    lab.write("go", "");
    farm.finish(&run).case("waits", Status::Passed);
}

#[test]
fn status_lists_every_open_run_and_says_when_it_leaves_ended_ones_out() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    lab.job("targets: [gfx1250]", &[("waits", "true")]);
    let (open, ended) = (farm.submit(""), farm.submit(""));
    farm.gfxfarm(&format!("cancel {ended}")).expect(0);
    farm.finish(&ended);
    assert!(!farm.gfxfarm("status").expect(0).stdout.contains("left out"));
    let copies = format!(
        "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 250)
         INSERT INTO runs (id, job, submitted_at, ended_at, summary, scored, frozen)
         SELECT 'copy' || n, job, submitted_at + n, ended_at, replace(summary, id, 'copy' || n), 1, 1
         FROM runs, copies WHERE id = '{ended}'"
    );
    restart_after(&lab, &mut farm, &copies);

    let listed = farm.gfxfarm("status").expect(0).stdout;
    assert_has(&listed, &open);
    assert_has(&listed, "Older runs are left out");
    assert_eq!(
        farm.gfxfarm("status --all --json -").expect(0).json::<Vec<RunSummary>>().len(),
        252
    );
}

#[test]
fn pruning_deletes_durations_and_hosts_that_nothing_has_used_since() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["gone", "stays"]);
    lab.job("", &[("good", "true")]);
    farm.run("").expect(Verdict::Passed);
    farm.stop_agent("gone", Signal::SIGTERM);
    let left = "SELECT (SELECT COUNT(*) FROM histories) || ' ' || group_concat(name) FROM (SELECT name FROM hosts ORDER BY name)";
    farm.gfxfarm("prune --older-than 1d").expect(0);
    assert_eq!(sql(&lab, left).unwrap(), "1 gone,stays");

    let age = "UPDATE histories SET updated_at = 0; UPDATE hosts SET state = json_set(state, '$.heard', 0) WHERE name = 'gone'";
    restart_after(&lab, &mut farm, age);
    farm.gfxfarm("prune --older-than 1d").expect(0);
    assert_eq!(sql(&lab, left).unwrap(), "0 stays");
}

#[test]
fn a_report_that_is_cut_short_is_named_and_stops_no_pruning() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["a"]);
    lab.job("", &[("good", "true")]);
    let run = farm.run("").run.to_string();
    let garbage = gfxfarm_jobs::blob::Digest::of(b"cut");
    let visitor = Visitor::of(&farm.url);
    let put = visitor.send(reqwest::Method::PUT, &format!("/v1/blobs/{garbage}"), |it| {
        it.bearer_auth(&farm.token).body("cut")
    });
    assert_eq!(put.status, 204, "{}", put.body);
    restart_after(&lab, &mut farm, &format!("UPDATE runs SET archive = '{garbage}'"));
    farm.gfxfarm("prune --older-than 90d").expect(0);
    assert_has(farm.gfxfarm("status").expect(0).stderr, &format!("run {run} is set aside"));
}
