//! Upgrades from the first release, and farms that mix its programs with today's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use gfxfarm_jobs::report::{CaseReport, RunState, SUITE_CASE, Status, Verdict};
use gfxfarm_jobs::wire::{
    Change, DeviceState, GateReport, RunStatus, RunSummary, ShardSummary, TokenSummary,
};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{
    AWAIT_GO, CURRENT, Farm, Gpu, HANG, Lab, NEVER, Process, Programs, Results, Visitor,
    assert_has, changes, ends, eventually, numbered, outcomes, repository,
};

const ON_GPUS: &str = "targets: [gfx1100]";
const CRASHES_ONCE: &str = "[ $GFXFARM_ATTEMPT != 1 ] || kill -SEGV $$";
const NEEDS_FIX: &str = "test -e $LAB/fixed || { echo not fixed; exit 1; }";

/// The first call in a target directory builds it.
fn first_release() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let built = Command::new(repository("tests/build-first-release")).arg(target).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
}

#[test]
#[ignore = "needs this repository's history, a C++ compiler and googletest"]
fn a_farm_of_the_first_release_reads_the_same_after_an_upgrade_and_carries_on() {
    let (old, lab) = (first_release(), Lab::new());
    let mut farm = Farm::start_with(&lab, "--public", Programs::all(&old));
    farm.gpu_agents(Gpu::GFX1100, &["a", "b"]);
    let passed = passed_run(&lab, &farm);
    farm.gfxfarm(&format!("gate {}", passed.run)).expect(0);
    let failed = failed_run(&lab, &farm);
    let decision: GateReport =
        farm.gfxfarm(&format!("gate {} --json", failed.run)).expect(1).json();
    assert_eq!(decision.baseline.as_ref(), Some(&passed.run));
    let retried = retry(&farm, &failed).expect(Verdict::Failed);
    let cancelled = cancelled_run(&lab, &farm);
    let signed = signed_run_and_schedule(&lab, &mut farm);
    let ended = [&passed, &failed, &retried, &cancelled, &signed];
    let before = answers(&farm, &ended);
    let open = open_run(&lab, &farm);

    farm.controller.take().unwrap().end_with(Signal::SIGTERM).expect(0);
    farm.programs.controller = CURRENT.into();
    farm.start_controller();

    for client in [old.as_path(), Path::new(CURRENT)] {
        farm.programs.client = client.into();
        for (question, answer) in answers(&farm, &ended) {
            let (old, client) = (&before[&question], client.display());
            assert!(
                answer.keeps(old),
                "{question}, asked by {client}:\n{answer:#?}\nwas\n{old:#?}"
            );
        }
    }
    assert_eq!(farm.gfxfarm("status").expect(0).stderr, "", "nothing is set aside");

    lab.write("go", "");
    let finished = farm.finish(&open).expect(Verdict::Passed);
    assert_eq!(finished.counts.passed, 6);
    for case in &finished.cases {
        assert_eq!((lab.starts(&case.name), case.attempts.len()), (1, 1), "{}", case.name);
    }

    lab.write("ledger", "");
    lab.write("fixed", "");
    let again = retry(&farm, &failed).expect(Verdict::Failed);
    let mut started = Vec::from_iter(lab.read("ledger").lines().map(str::to_owned));
    started.sort();
    started.dedup();
    assert_eq!(started, ["crashes", "wrong"]);
    again.case("wrong", Status::Flaky);
    for (name, status) in [("Plain.Passes", Status::Passed), ("Plain.Skips", Status::Skipped)] {
        assert_eq!(outcomes(again.case(name, status)), outcomes(failed.case(name, status)));
    }

    // Only the volunteer has a CPU device, and it takes nothing unsigned.
    farm.gfxfarm("schedule run-now yearly --wait --json").results().expect(Verdict::Passed);
    farm.gfxfarm("submit signed.yaml --build build --key key --wait").expect(0);
}

#[test]
#[ignore = "needs this repository's history"]
fn a_nightly_of_the_first_release_is_still_the_baseline_and_its_failures_have_their_kinds() {
    let lab = Lab::new();
    let mut farm = Farm::start_with(&lab, "", Programs::all(&first_release()));
    farm.cpu_agents(&["a"]);
    lab.job("", &[("good", "true"), ("check", "exec ${build}/check")]);
    farm.gfxfarm(&format!("schedule add nightly job.yaml {NEVER} --channel main")).expect(0);
    lab.script("old/check", "exit 1");
    farm.gfxfarm("publish main old --version old").expect(0);
    let old = farm.nightly().run;
    farm.gate(&format!("{old} --baseline {old}"), 0);

    farm.controller.take().unwrap().end_with(Signal::SIGTERM).expect(0);
    farm.programs = Programs::default();
    farm.start_controller();
    farm.publish(1, "kill -ABRT $$");
    let night = farm.nightly();
    assert_eq!((changes(&night), &night.baseline), (vec![(Change::ChangedFailure, 1)], &Some(old)));
    // The agent is still the first release's.
    assert_eq!(ends(&farm.ended_bisection(&night.run, "check")), ["old", "v1"]);

    farm.new_token("change");
    farm.programs.client = first_release();
    assert_eq!(changes(&farm.gate(night.run.as_str(), 1)), [(Change::NewFailure, 1)]);
    assert_has(farm.gfxfarm("token list").expect(0).stdout, " submit ");
}

#[test]
#[ignore = "needs this repository's history"]
fn what_the_first_releases_controller_would_ignore_is_refused() {
    let lab = Lab::new();
    let farm =
        Farm::start_with(&lab, "", Programs { controller: first_release(), ..Programs::default() });
    lab.job("", &[("good", "true")]);
    for flags in ["--change 1", "--case good", "--priority 1"] {
        assert_has(
            farm.gfxfarm(&format!("submit job.yaml {flags}")).expect(4).stderr,
            "newer controller",
        );
    }
}

#[test]
#[ignore = "needs this repository's history"]
fn the_first_releases_agent_and_client_work_with_todays_controller() {
    work_together(Programs { controller: CURRENT.into(), ..Programs::all(&first_release()) });
}

#[test]
#[ignore = "needs this repository's history"]
fn todays_agent_and_client_work_with_the_first_releases_controller() {
    work_together(Programs { controller: first_release(), ..Programs::default() });
}

#[test]
#[ignore = "needs this repository's history, a C++ compiler and googletest"]
fn cases_that_the_first_release_named_for_their_ctest_entries_keep_their_past() {
    let (old, lab) = (first_release(), Lab::new());
    lab.googletest("traps");
    let entries = "add_test(a ../traps --gtest_filter=Typed/*)\nadd_test(b ../traps --gtest_filter=Plain.Fail*)";
    lab.write("build/tests/CTestTestfile.cmake", entries);
    lab.shell("mv traps build").expect(0);
    let issue = "{case: 'Plain.Fails # b', link: 'https://example.com/1', expires: 2999-01-01}";
    let suite = "{name: s, kind: gtest, ctest: '${build}/tests'}";
    lab.write(
        "job.yaml",
        format!("name: test\ngate: {{known_issues: [{issue}]}}\nsuites: [{suite}]"),
    );
    let night = |program: &Path| {
        let run = |arguments: &str| Process::start(lab.command_of(program, arguments)).wait();
        let results =
            run("run job.yaml --build build --cpu-agents 1 --state state --json -").results();
        run(&format!("gate {} --state state --json -", results.run)).json::<GateReport>()
    };
    let (before, after) = (night(&old), night(Path::new(CURRENT)));
    let compared =
        lab.gfxfarm(&format!("compare {} {} --state state --json -", before.run, after.run));
    assert_eq!(compared.json::<Value>()["statuses"], Value::Array(Vec::new()));
    assert_eq!(changes(&after), changes(&before));
    let history: Value =
        lab.gfxfarm("history Typed/0.Passes --state state --json -").expect(0).json();
    assert_eq!(history[0]["results"].as_array().unwrap().len(), 2, "{history}");
}

fn work_together(programs: Programs) {
    let lab = Lab::new();
    let lists_all = programs.client == Path::new(CURRENT);
    let mut farm = Farm::start_with(&lab, "", programs);
    farm.gpu_agents(Gpu::GFX1100, &["a", "b"]);
    lab.script("build/test", "exit 0");
    lab.job(ON_GPUS, &[("good", "${build}/test"), ("shaky", CRASHES_ONCE), ("wrong", NEEDS_FIX)]);
    let failed = farm.run("--build build").expect(Verdict::Failed);
    failed.case("good", Status::Passed);
    failed.case("shaky", Status::Flaky);
    let ask = |command: &str, code| {
        farm.gfxfarm(&command.replace("RUN", failed.run.as_str())).expect(code)
    };
    assert_has(ask("logs RUN wrong", 0).stdout, "not fixed");
    assert_has(ask("repro RUN wrong", 0).stdout, "CASE=wrong");
    assert_has(ask("report RUN --junit", 1).stdout, r#"tests="3" failures="1""#);
    assert_has(ask("gate RUN", 1).stdout, "GATE FAILED");
    assert_has(ask("matrix RUN", 0).stdout, "gfx1100");
    assert_has(ask("history wrong", 0).stdout, failed.run.as_str());

    lab.write("fixed", "");
    retry(&farm, &failed).expect(Verdict::Passed);
    assert_eq!(lab.starts("good"), 1);
    for command in ["status", "devices"].into_iter().chain(lists_all.then_some("status --all")) {
        let listed = ask(command, 0);
        assert_eq!((listed.stdout.lines().count(), listed.stderr.as_str()), (3, ""), "{command}");
    }
}

fn retry(farm: &Farm, run: &Results) -> Results {
    farm.finish(farm.gfxfarm(&format!("retry {}", run.run)).expect(0).stdout.trim())
}

fn write_job(lab: &Lab, name: &str, suites: &[String]) {
    lab.write("job.yaml", format!("name: {name}\n{ON_GPUS}\nsuites:\n{}", suites.concat()));
}

fn status(farm: &Farm, run: &str) -> RunSummary {
    farm.gfxfarm(&format!("status {run} --json")).json::<RunStatus>().summary
}

fn passed_run(lab: &Lab, farm: &Farm) -> Results {
    write_job(
        lab,
        "nightly",
        &[lab.suite("sanity", "", &[("good", "echo fine"), ("wrong", "true")])],
    );
    farm.run("").expect(Verdict::Passed)
}

fn failed_run(lab: &Lab, farm: &Farm) -> Results {
    lab.googletest("traps");
    let gtest = |name, filter| {
        format!("  - {{name: {name}, kind: gtest, program: ./traps, filter: '{filter}'}}\n")
    };
    let cases = [
        ("good", "echo fine"),
        ("wrong", NEEDS_FIX),
        ("shaky", CRASHES_ONCE),
        ("crashes", "kill -SEGV $$"),
    ];
    let suites = [
        lab.suite("sanity", "", &cases),
        lab.suite("later", "needs: [sanity]", &[("blocked", "true")]),
        gtest("plain", "Plain.*"),
        gtest("leaky", "Leak/BadTearDown.Passes/0"),
    ];
    write_job(lab, "nightly", &suites);
    let failed = farm.run("").expect(Verdict::Failed);
    failed.case("shaky", Status::Flaky);
    failed.case("Plain.Skips", Status::Skipped);
    failed.case("Plain.DISABLED_Old", Status::Skipped);
    assert_eq!(outcomes(failed.case("crashes", Status::Failed))[0], "crashed");
    let is_the_suites = |case: &&CaseReport| case.name == SUITE_CASE;
    assert!(failed.with_status(Status::Failed).iter().any(is_the_suites), "{}", failed.text);
    assert!(failed.with_status(Status::NotRun).iter().any(|case| case.suite == "later"));
    failed
}

fn cancelled_run(lab: &Lab, farm: &Farm) -> Results {
    let stuck = lab.suite("stuck", "needs: [quick]", &numbered(4, HANG));
    write_job(lab, "abandoned", &[lab.suite("quick", "", &[("done", "true")]), stuck]);
    let run = farm.submit("");
    eventually("both agents hang", || lab.read("ledger").matches("case-").count() == 2);
    farm.gfxfarm(&format!("cancel {run}")).expect(0);
    eventually("the stopped shards have sent their logs", || {
        let shards = Visitor::of(&farm.url).page(&format!("/v1/runs/{run}/shards"));
        let shards: Vec<ShardSummary> = serde_json::from_str(&shards).unwrap();
        shards.iter().all(|shard| shard.cases == 0 || shard.log.is_some())
    });
    let cancelled = farm.finish(&run);
    assert_eq!((cancelled.state, cancelled.counts.not_run), (RunState::Cancelled, 4));
    cancelled
}

/// Both are for a volunteer, who checks the signatures.
fn signed_run_and_schedule(lab: &Lab, farm: &mut Farm) -> Results {
    const FLAGS: &str = "--unconfined --cpu --sysfs tmp";
    farm.gfxfarm("key create key").expect(0);
    let invitation = farm.gfxfarm("invite owner --publisher key.pub").expect(0).stdout;
    let agent =
        |arguments: String| Process::start(lab.command_of(&farm.programs.agent, &arguments));
    agent(format!("join {} --yes -- {FLAGS}", invitation.trim())).wait().expect(0);
    let volunteer = agent(format!("agent {FLAGS}"));
    let tokens: Vec<TokenSummary> = farm.gfxfarm("token list --json").expect(0).json();
    let name = tokens.last().unwrap().agent.as_ref().unwrap().to_string();
    farm.agents.insert(name.clone(), volunteer);
    farm.await_state(&name, DeviceState::Idle);

    lab.script("build/test", "echo signed");
    let suite = "{name: s, kind: command, cases: {built: ['${build}/test']}}";
    lab.write("signed.yaml", format!("name: signed\ntargets: [cpu]\nsuites: [{suite}]"));
    farm.gfxfarm("publish main build --version 1.0 --key key").expect(0);
    farm.gfxfarm("schedule add yearly signed.yaml --cron '0 0 29 2 *' --channel main --key key")
        .expect(0);
    let signed = farm.gfxfarm("schedule run-now yearly --wait --json --all-cases").results();
    eventually("the schedule has gated its run", || {
        !farm.gfxfarm("schedule list --json").stdout.contains(r#""gate": null"#)
    });
    signed.expect(Verdict::Passed)
}

/// Some of its cases have finished, one is in flight, and one has not been leased.
fn open_run(lab: &Lab, farm: &Farm) -> String {
    let early = ["early-1", "early-2", "early-3", "early-4"].map(|name| (name, "true"));
    let suites = [
        lab.suite("first", "", &early),
        lab.suite("second", "needs: [first]", &[("in-flight", AWAIT_GO)]),
        lab.suite("third", "needs: [second]", &[("unleased", "true")]),
    ];
    write_job(lab, "open", &suites);
    let run = farm.submit("");
    lab.await_start("in-flight");
    assert_eq!(status(farm, &run).counts.passed, 4);
    run
}

#[derive(Debug)]
struct Answer {
    code: Option<i32>,
    text: String,
}

impl Answer {
    /// JSON may have gained fields. What goes to standard error is for people, and may change.
    fn keeps(&self, old: &Answer) -> bool {
        let json = [self, old].map(|answer| serde_json::from_str(&answer.text).ok());
        self.code == old.code
            && match json {
                [Some(new), Some(old)] => holds(&new, &old),
                _ => self.text == old.text,
            }
    }
}

fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        // The first release's parser could change a number's last digit.
        (Value::Number(new), Value::Number(old)) if old.is_f64() => {
            (new.as_f64().unwrap() - old.as_f64().unwrap()).abs() < 1e-12
        }
        _ => new == old,
    }
}

/// Everything that can be read about these runs, by the command or route that gave it.
fn answers(farm: &Farm, runs: &[&Results]) -> BTreeMap<String, Answer> {
    let mut commands = vec!["schedule list --json".to_owned(), "channels --json".to_owned()];
    let mut routes = Vec::new();
    for results in runs {
        let (run, job) = (&results.run, &results.job);
        commands.extend([
            format!("status {run} --json"),
            format!("report {run} --json"),
            format!("report {run} --json --all-cases"),
            format!("report {run} --junit"),
            format!("logs {run}"),
            format!("gate {run} --dry-run --json"),
            format!("matrix {run} --json"),
        ]);
        routes.extend(["report", "cases", "shards"].map(|part| format!("/v1/runs/{run}/{part}")));
        for CaseReport { name, .. } in &results.cases {
            commands.push(format!("logs {run} '{name}'"));
            commands.push(format!("history '{name}' --job {job} --json"));
            routes.push(format!("/v1/runs/{run}/cases?name={name}"));
        }
    }
    commands.sort();
    commands.dedup();

    let mut answers = BTreeMap::new();
    for command in commands {
        let ended = farm.gfxfarm(&command);
        assert!(matches!(ended.code, Some(0 | 1 | 3)), "{command}: {}", ended.stderr);
        answers.insert(command, Answer { code: ended.code, text: ended.stdout });
    }
    let visitor = Visitor::of(&farm.url);
    for route in routes {
        let body = visitor.page(&route);
        answers.insert(route, Answer { code: None, text: body });
    }
    answers
}
