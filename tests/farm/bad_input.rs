//! Mistakes get exit 2 and a message that names the place and the cause, before anything runs.

use crate::harness::{Lab, assert_has};

#[track_caller]
fn refusal(lab: &Lab, arguments: &str) -> String {
    let ended = lab.gfxfarm(arguments).expect(2);
    assert_eq!((ended.stdout.as_str(), lab.read("ledger").as_str()), ("", ""));
    ended.stderr
}

#[test]
fn a_wrong_job_file_is_refused_with_its_line_and_a_suggestion() {
    let lab = Lab::new();
    lab.job("timeout: {case: 1s}", &[("good", "true")]);
    for command in ["check", "run"] {
        let message = refusal(&lab, &format!("{command} job.yaml"));
        assert_has(&message, "job.yaml:2:");
        assert_has(&message, "did you mean `timeouts`?");
    }
}

#[test]
fn a_file_that_is_no_job_is_refused_quickly() {
    let lab = Lab::new();
    lab.write("latin1.yaml", b"name: test\n# caf\xe9\n");
    lab.write("empty.yaml", "");
    assert_has(refusal(&lab, "check latin1.yaml"), "latin1.yaml:2: this is not UTF-8");
    assert_has(refusal(&lab, "check empty.yaml"), "empty.yaml");
    assert_has(refusal(&lab, "check absent.yaml"), "absent.yaml");
    assert_has(refusal(&lab, "check /dev/zero"), "at most 1 MiB");
}

#[test]
fn a_wrong_case_list_is_refused_with_its_own_line() {
    let lab = Lab::new();
    lab.write("cases.txt", "conv -n 1\nMIOpenDriver conv --batchsise 2\n");
    let suite = "{name: c, kind: conv, runner: builtin, cases: cases.txt}";
    lab.write("job.yaml", format!("name: test\nsuites: [{suite}]"));
    assert_has(refusal(&lab, "run job.yaml"), "cases.txt:2:");
}

#[test]
fn files_as_windows_saves_them_list_the_same_cases() {
    let lab = Lab::new();
    let job =
        "name: test\n\n# note\nsuites:\n- {name: c, kind: conv, runner: builtin, cases: c.txt}\n";
    let cases = "conv -n 1 -F 1\n\n# note\nconv -n 2 -F 1\n";
    let listed = |save: fn(&str) -> String| {
        lab.write("job.yaml", save(job));
        lab.write("c.txt", save(cases));
        lab.gfxfarm("check job.yaml --list").expect(0).stdout
    };
    let clean = listed(str::to_owned);
    assert_eq!(clean.lines().next(), Some("# c on cpu/linux: 2 cases"));
    assert_eq!(listed(|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))), clean);
}

#[test]
fn wrong_flags_are_refused_before_anything_runs() {
    let lab = Lab::new();
    lab.job("vars: {category: quick}", &[("good", "true")]);
    for (flags, cause) in [
        ("--set catgory=full", "did you mean `category`?"),
        ("--set category", "NAME=VALUE"),
        ("--cpu-agents 0", "--cpu-agents"),
        ("--json - --junit -", "the same place"),
        ("--json absent/report.json", "absent/report.json"),
        ("--json job.yaml", "job.yaml: looks like an input"),
        ("--build absent.tar.gz", "absent.tar.gz"),
        ("--build ''", "empty"),
        ("--build job.yaml#sha256=abc", "64 hexadecimal digits"),
        (
            "--build .#sha256=0000000000000000000000000000000000000000000000000000000000000000",
            "no digest",
        ),
    ] {
        assert_has(refusal(&lab, &format!("run job.yaml {flags}")), cause);
    }
}

#[test]
fn a_job_that_uses_a_build_needs_one_and_a_build_that_no_target_would_test_is_refused() {
    let lab = Lab::new();
    lab.job("", &[("tool", "${build}/bin/tool")]);
    assert_has(refusal(&lab, "run job.yaml"), "suite shell needs a build");
    lab.gfxfarm("check job.yaml").expect(0);

    lab.job("targets: [{arch: cpu, build: own}]", &[("good", "true")]);
    assert_has(refusal(&lab, "run job.yaml --build ."), "would go untested");
}

#[test]
fn no_mistake_leaves_an_older_report_standing() {
    let lab = Lab::new();
    for command in ["run absent.yaml", "submit absent.yaml --wait", "report r --state absent"] {
        lab.write("junit.xml", "<testsuites/>");
        refusal(&lab, &format!("{command} --junit junit.xml"));
        assert_eq!(lab.read("junit.xml"), "", "{command}");
    }
}

#[test]
fn a_misspelt_state_directory_does_not_become_a_new_farm() {
    let lab = Lab::new();
    assert_has(refusal(&lab, "status --state stat"), "holds no farm's state");
    assert!(!lab.path("stat").exists());
}
