//! What people and their tools read afterwards.

use gfxfarm_jobs::report::{Status, Verdict};
use quick_xml::events::Event;

use crate::harness::{Gpu, Lab, assert_has, numbered};

/// The names of a well-formed document's elements.
fn elements(xml: &str) -> Vec<String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    let events = std::iter::repeat_with(|| reader.read_event().unwrap());
    let names = events.take_while(|event| *event != Event::Eof).filter_map(|event| match event {
        Event::Start(tag) | Event::Empty(tag) => {
            assert!(tag.attributes().all(|attribute| attribute.is_ok()));
            Some(String::from_utf8(tag.name().0.to_vec()).unwrap())
        }
        _ => None,
    });
    names.collect()
}

#[test]
fn json_holds_what_went_wrong_and_junit_holds_every_case() {
    let lab = Lab::new();
    let shaky = "[ $GFXFARM_ATTEMPT != 1 ] || kill -SEGV $$";
    lab.job("", &[("good", "true"), ("shaky", shaky), ("bad", "exit 1")]);
    let results = lab.gfxfarm("run job.yaml --cpu-agents 2 --json - --junit junit.xml").results();

    assert_eq!(results.cases.iter().map(|it| &it.name).collect::<Vec<_>>(), ["shaky", "bad"]);
    let junit = lab.read("junit.xml");
    let expected = "testsuites testsuite testcase testcase flakyFailure testcase failure";
    assert_eq!(elements(&junit).join(" "), expected);
    assert_has(junit, r#"<testsuites name="test" tests="3" failures="1" errors="0""#);
}

#[test]
fn junit_is_never_green_for_a_run_that_did_not_pass() {
    let lab = Lab::new();
    let errors = || {
        let junit = lab.gfxfarm("run job.yaml --cpu-agents 1 --junit -").expect(3).stdout;
        elements(&junit).iter().filter(|name| *name == "error").count()
    };
    lab.job("targets: [gfx1250]", &[("good", "true")]);
    assert_eq!(errors(), 2, "one for the suite that did not run, and one for the verdict");
    lab.job("retry: {max_flaky: 0}", &[("shaky", "[ $GFXFARM_ATTEMPT != 1 ] || kill -SEGV $$")]);
    assert_eq!(errors(), 1, "every case passed in the end, but the run is inconclusive");
}

#[test]
fn a_programs_text_steers_no_terminal_and_breaks_no_xml() {
    let lab = Lab::new();
    let text = r#"printf '\033]0;title\007\033[2J\302\233 \377 \357\277\277 <a b="&">]]> end\n'"#;
    lab.job("retry: {attempts: 1}", &[("rude", &format!("{text}; exit 1"))]);
    let run = lab.run("--cpu-agents 1 --state state --junit junit.xml");
    let read = |command| lab.gfxfarm(&format!("{command} --state state {} rude", run.run)).stdout;

    assert_eq!(elements(&lab.read("junit.xml")).last().unwrap(), "failure");
    for text in [run.text.clone(), read("logs"), read("repro"), lab.read("junit.xml")] {
        assert_has(&text, " end");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    assert!(!lab.read("junit.xml").contains('\u{ffff}'));
}

#[test]
fn the_summary_groups_failures_by_cause_and_its_next_commands_work() {
    let lab = Lab::new();
    let mut cases = numbered(9, "echo mismatch at element $$; exit 1");
    cases.extend([("good".into(), "true"), ("crash".into(), "kill -SEGV $$")]);
    lab.job("retry: {attempts: 1}", &cases);
    let summary = lab.gfxfarm("run job.yaml --cpu-agents 1 --state 'my state'").expect(1).stdout;

    assert_has(&summary, "9 failed: exited with code 1: mismatch at element");
    assert_has(&summary, "  and 6 more\n\n1 failed: ");
    assert!(summary.lines().last().unwrap().starts_with("FAILED test "), "{summary}");
    let commands: Vec<_> = summary.lines().filter(|line| line.starts_with("  gfxfarm ")).collect();
    assert_has(lab.shell(commands[0]).expect(0).stdout, "mismatch at element");
    assert_has(lab.shell(commands[1]).expect(0).stdout, "CASE=case-0");
    lab.shell(commands[2]).expect(1);
    assert_eq!((lab.starts("crash"), lab.starts("good")), (2, 1));
}

#[test]
fn repro_gives_a_script_that_fails_the_same_way_away_from_the_agent() {
    let lab = Lab::new();
    lab.script("the build/bin/tool", r#"echo "$MOOD|$1|$(cat "$2")"; exit 7"#);
    lab.write("input.txt", "data");
    let suite = r#"{name: s, kind: command, env: {MOOD: "it's $bad"}, cases:
        {good: ["true"], tool: ["${build}/bin/tool", "a \"b\" `c`", input.txt], last: ["true"]}}"#;
    lab.write("job.yaml", format!("name: test\nsuites:\n- {suite}"));
    let results = lab.run("--cpu-agents 1 --state state --build 'the build'");
    let script = lab.gfxfarm(&format!("repro {} tool --state state", results.run)).expect(0).stdout;

    std::fs::remove_dir_all(lab.path("state")).unwrap();
    assert_has(&script, &results.targets[0].build.unwrap().to_string());
    lab.write("repro.sh", script);
    let again = lab.shell("BUILD=\"$PWD/the build\" sh repro.sh").expect(7);
    assert_eq!(again.stdout, "it's $bad|a \"b\" `c`|data\n");
}

#[test]
fn repro_finds_a_program_beside_the_job_from_any_working_directory() {
    let lab = Lab::new();
    lab.script("tools/where", "cat here; exit 1");
    lab.write("data/here", "in data");
    let suite = "{name: s, kind: command, cwd: data, cases: {where: [tools/where]}}";
    lab.write("job.yaml", format!("name: test\nsuites: [{suite}]"));
    let run = lab.run("--cpu-agents 1 --state state").run.clone();
    let again = lab.shell(&format!("gfxfarm repro {run} where --state state | sh")).expect(1);
    assert_eq!(again.stdout, "in data");
}

#[test]
fn repro_of_a_convolution_runs_that_one_alone() {
    let lab = Lab::new();
    lab.write("cases.txt", "conv -n 1 -c 2 -H 4 -W 4 -k 2\n");
    let suite = "{name: c, kind: conv, runner: builtin, cases: cases.txt}";
    lab.write("job.yaml", format!("name: test\nsuites: [{suite}]"));
    let results = lab.run("--cpu-agents 1 --state state").expect(Verdict::Passed);
    let repro = format!("gfxfarm repro --state state {} {}", results.run, results.cases[1].name);
    assert_eq!(lab.shell(&format!("{repro} | sh")).expect(0).stdout.matches("passed").count(), 1);
}

#[test]
fn a_suites_outputs_come_back_through_fetch() {
    let lab = Lab::new();
    let tune = "mkdir tuned; echo fast >tuned/gfx.txt; echo junk >other.txt";
    let suite = lab.suite("tuning", "outputs: ['tuned/*.txt']", &[("tune", tune)]);
    lab.write("job.yaml", format!("name: test\nsuites:\n{suite}"));
    let results = lab.run("--cpu-agents 1 --state state");
    results.case("tune", Status::Passed);

    let place = lab.gfxfarm(&format!("fetch {} --state state --out got", results.run)).expect(0);
    assert_eq!(lab.read(&format!("{}/tuned/gfx.txt", place.stdout.trim())), "fast\n");
    assert_eq!(lab.shell("find got -type f").stdout.lines().count(), 1);
}

#[test]
fn a_closed_pipe_changes_no_exit_code_and_a_full_disk_does() {
    let lab = Lab::new();
    lab.job("retry: {attempts: 1}", &[("bad", "exit 1")]);
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = lab.command("run job.yaml --cpu-agents 1 --json -");
    let status = run.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
    assert_eq!(status.code(), Some(1));

    let full = lab.gfxfarm("run job.yaml --cpu-agents 1 --json /dev/full").expect(4);
    assert_has(full.stderr, "cannot write /dev/full");
}

#[test]
fn a_case_is_found_by_a_name_that_looks_like_part_of_a_url() {
    let lab = Lab::new();
    let name = "../a+b?name=c&job=d#e%2F";
    let suite =
        format!("{{name: s, kind: command, cases: {{'{name}': [sh, -c, 'echo odd; exit 1']}}}}");
    lab.write("job.yaml", format!("name: test\nretry: {{attempts: 1}}\nsuites: [{suite}]"));
    let run = lab.run("--cpu-agents 1 --state state").run.clone();
    let ask = |command: &str| lab.gfxfarm(&format!("{command} --state state"));

    assert_has(ask(&format!("logs {run} '{name}'")).expect(0).stdout, "\nodd\n");
    assert_has(ask(&format!("history '{name}'")).expect(0).stdout, run.as_str());
    let misspelt = ask(&format!("logs {run} '{name}x'")).expect(2);
    assert_has(misspelt.stderr, &format!("did you mean `{name}`?"));
}

#[test]
fn repro_uses_the_readers_gpus_home_and_path_and_not_the_agents() {
    let lab = Lab::new();
    lab.script(
        "build/bin/tool",
        r#"echo "${ROCR_VISIBLE_DEVICES-all}|$HOME|$(readers-own)"; exit 7"#,
    );
    lab.job("retry: {attempts: 1}", &[("tool", "${build}/bin/tool")]);
    let results =
        lab.run(&format!("--state state --build build {}", lab.host("local", &[Gpu::GFX1100])));
    lab.write(
        "repro.sh",
        lab.gfxfarm(&format!("repro {} tool --state state", results.run)).expect(0).stdout,
    );

    lab.script("elsewhere/readers-own", "echo found");
    let reader = "BUILD=$PWD/build HOME=/home/reader PATH=$PWD/elsewhere:$PATH";
    for (gpus, seen) in [("", "all"), ("ROCR_VISIBLE_DEVICES='1, 2'", "1, 2")] {
        let again = lab
            .shell(&format!("unset ROCR_VISIBLE_DEVICES; {reader} {gpus} sh repro.sh"))
            .expect(7);
        assert_eq!(again.stdout, format!("{seen}|/home/reader|found\n"));
    }
}
