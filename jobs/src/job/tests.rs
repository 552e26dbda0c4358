use std::path::Path;
use std::time::Duration;

use super::*;

const JOB: &str = r#"name: nightly
vars: {version: 6.10, exe: ""}
targets:
  - gfx110X
  - {arch: gfx1151, os: windows, vars: {exe: .exe}, required: false, min_memory: 32GiB}
timeouts: {case: 90s}
suites:
  - name: sanity
    kind: command
    env: {VERSION: "${version}", LEVEL: 4}
    cases:
      info: ["${build}/bin/info${exe}", "$${HOME}"]
  - name: more
    kind: command
    needs: [sanity]
    timeouts: {case: 1h}
    variants:
      plain: {}
      spirv: {env: {FORCE: 1}, args: [--spirv]}
    cases:
      ok: [true]
"#;

fn parse_with(text: &str, set: &[(&str, &str)]) -> Result<Job, JobError> {
    let set = set.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Job::parse(&JobSource {
        file: "job.yaml".into(),
        text: text.into(),
        set,
        ..JobSource::default()
    })
}

fn refusal(from: &str, to: &str) -> String {
    assert!(JOB.contains(from));
    parse_with(&JOB.replacen(from, to, 1), &[]).unwrap_err().to_string()
}

#[test]
fn variables_come_from_the_job_the_target_and_the_command_line() {
    let job = parse_with(JOB, &[]).unwrap();
    let suite = job.resolve(&job.suites[0], &job.targets[1], None, "/b").unwrap();
    assert_eq!(suite.env["VERSION"], "6.10", "a number keeps the digits that it was written with");
    let paths: Vec<_> = suite.parts[0].kind.paths().into_iter().map(|named| named.path).collect();
    assert_eq!(paths, [Path::new("/b/bin/info.exe"), Path::new("${HOME}")]);
    assert!(suite.uses_build && !job.targets[1].required);

    let job = parse_with(JOB, &[("version", "7")]).unwrap();
    assert_eq!(
        job.resolve(&job.suites[0], &job.targets[0], None, "/b").unwrap().env["VERSION"],
        "7"
    );
}

#[test]
fn a_variant_adds_to_its_suite() {
    let job = parse_with(JOB, &[]).unwrap();
    assert!(job.suites[1].variants().eq([Some("plain"), Some("spirv")]));
    let suite = job.resolve(&job.suites[1], &job.targets[0], Some("spirv"), "/b").unwrap();
    assert_eq!((suite.env["FORCE"].as_str(), suite.args), ("1", vec!["--spirv".to_owned()]));
    assert_eq!(suite.timeouts.case, Duration::from_secs(3600));
    assert_eq!(job.timeouts.case, Duration::from_secs(90));
}

#[test]
fn each_mistake_is_named_with_its_line() {
    for (from, to, expected) in [
        (
            "timeouts: {case: 90s}",
            "timeout: {case: 90s}",
            "job.yaml:6: unknown key `timeout`; did you mean `timeouts`?",
        ),
        (
            "needs: [sanity]",
            "neds: [sanity]",
            "job.yaml:15: unknown key `neds`; did you mean `needs`?",
        ),
        (
            "timeouts: {case: 90s}",
            "gate: {sanity: [snity]}",
            "job.yaml:6: there is no suite called snity; did you mean `sanity`?",
        ),
        ("kind: command", "knid: command", "job.yaml:9: unknown key `knid`; did you mean `kind`?"),
        (
            "kind: command",
            "kind: comand",
            "job.yaml:9: kind: unknown value `comand`; did you mean `command`?",
        ),
        (
            "[sanity]",
            "[santy]",
            "job.yaml:15: needs: there is no suite called santy; did you mean `sanity`?",
        ),
        ("[sanity]", "[more]", "job.yaml:15: needs: more ends up needing itself"),
        ("case: 1h", "case: 10", "job.yaml:16: case: `10` is no duration, such as 90s, 10m or 2h"),
        ("case: 1h", "run: 1h", "job.yaml:16: timeouts: only the job can set `run`"),
        ("gfx110X", "gfx11OO", "job.yaml:4: targets: `gfx11OO` is no architecture"),
        ("${version}", "${verison}", "job.yaml:10: VERSION: unknown variable `verison`"),
        ("name: more", "name: sanity", "job.yaml:13: name: another suite is called sanity"),
        (
            "      ok: [true]",
            "      ok: [true]\n      ok: [false]",
            "job.yaml:22: suites[1].cases: `ok` is given twice",
        ),
        ("ok: [true]", "ok: []", "job.yaml:20: cases: ok has no program"),
        (
            "    needs: [sanity]",
            "    targets: [gfx1250]",
            "job.yaml:15: targets: none is among the job's",
        ),
        ("    kind: command", "\tkind: command", "job.yaml:9: "),
    ] {
        let message = refusal(from, to);
        assert!(message.starts_with(expected), "{to}: {message}");
    }
}

#[test]
fn a_misspelt_set_is_refused() {
    let message = parse_with(JOB, &[("verson", "7")]).unwrap_err().to_string();
    assert!(message.ends_with("did you mean `version`?"), "{message}");
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}# nightly\n\n{JOB}\n").replace('\n', "\r\n");
    let outline = |job: Job| format!("{:?}", (job.name, job.targets, job.timeouts, job.suites));
    assert_eq!(outline(parse_with(&saved, &[]).unwrap()), outline(parse_with(JOB, &[]).unwrap()));
}

#[test]
fn oversized_documents_are_refused() {
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(200_000), "*a, ".repeat(100));
    for (text, expected) in [
        ("#".repeat(MAX_BYTES + 1), "at most 1 MiB"),
        ("[".repeat(MAX_BYTES), "nested more than 64 levels"),
        ("- ".repeat(100_000), "recursion limit"),
        (aliases, "aliases expand"),
        (String::new(), "missing key `name`"),
    ] {
        let message = parse_with(&text, &[]).unwrap_err().to_string();
        assert!(message.contains(expected), "{expected}: {message}");
    }
}

#[test]
fn files_keep_their_places_around_the_job() {
    let root = tempfile::tempdir().unwrap();
    let job_dir = root.path().join("ci");
    std::fs::create_dir_all(job_dir.join("target")).unwrap();
    std::fs::write(job_dir.join("check.sh"), "").unwrap();
    std::fs::write(root.path().join("data.txt"), "").unwrap();
    let text = "name: j\nsuites: [{name: s, kind: command, cases: {c: [sh, ./check.sh, ../data.txt, target]}}]";
    let files = parse_with(text, &[]).unwrap().files(&job_dir).unwrap();
    let names: Vec<_> = files.entries.iter().map(|(_, name)| name.as_path()).collect();
    assert_eq!((names, files.depth), (vec![Path::new("_/check.sh"), Path::new("data.txt")], 1));

    let missing =
        parse_with(&text.replace("sh, ./check.sh", "./gone.sh"), &[]).unwrap().files(&job_dir);
    assert!(missing.unwrap_err().to_string().starts_with("job.yaml:2: cases: "));
}

#[test]
fn a_gate_block_is_checked_and_survives_the_journey_to_the_controller() {
    let with = |gate: &str| parse_with(&format!("{JOB}gate: {gate}"), &[]);
    let issue =
        "{known_issues: [{case: 'A*', link: 'https://example.com/1', expires: 2027-01-31}]}";
    let sent = serde_json::to_string(&with(issue).unwrap().gate).unwrap();
    let received: GateRules = serde_json::from_str(&sent).unwrap();
    assert_eq!(serde_json::to_string(&received).unwrap(), sent);
    for (gate, complaint) in [
        (issue.replace("01-31", "02-31"), "give a date"),
        (issue.replace("https://", "javascript:"), "http or https"),
        (issue.replace(", expires: 2027-01-31", ""), "expires"),
        ("{performance: {threshold: 0.1}}".into(), "percentage"),
        ("{performance: {repeats: 2}}".into(), "5 to 50"),
        ("{known_isues: []}".into(), "did you mean `known_issues`"),
    ] {
        let refusal = with(&gate).unwrap_err().to_string();
        assert!(refusal.starts_with("job.yaml:22:") && refusal.contains(complaint), "{refusal}");
    }
}

#[test]
fn each_spelling_of_a_boolean_is_read_and_only_the_newer_ones_shut_out_released_agents() {
    for (word, value, is_newer) in
        [("false", false, false), ("True", true, true), ("FALSE", false, true), ("yes", true, true)]
    {
        let job =
            parse_with(&JOB.replace("required: false", &format!("required: {word}")), &[]).unwrap();
        assert_eq!((job.targets[1].required, job.has_newer_settings), (value, is_newer), "{word}");
    }
    assert!(!parse_with(&JOB.replace("LEVEL: 4", "warm: True"), &[]).unwrap().has_newer_settings);
    assert!(refusal("required: false", "required: maybe").contains("neither `true` nor `false`"));
}

#[test]
fn indentation_that_only_looks_like_spaces_is_named() {
    for (from, to, words) in [
        ("  - gfx110X", "\t- gfx110X", "job.yaml:4: this line is indented with a tab"),
        ("    needs", "\tneeds", "job.yaml:15: this line is indented with a tab"),
        ("    needs", "    \tneeds", "job.yaml:15: this line is indented with a tab"),
        ("    needs", "\u{a0}\u{a0}\u{a0}\u{a0}needs", "a special space (U+00A0)"),
    ] {
        let refusal = refusal(from, to);
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn spirv_is_required_of_every_variant_but_the_native_side_of_a_comparison() {
    let required = |force: &str| {
        let text =
            JOB.replace("FORCE: 1", force).replace("    needs:", "    require: spirv\n    needs:");
        let job = parse_with(&text, &[]).unwrap();
        assert!(job.has_newer_settings);
        ["plain", "spirv"].map(|variant| {
            let suite = job.resolve(&job.suites[1], &job.targets[0], Some(variant), "/b");
            !suite.unwrap().require.is_empty()
        })
    };
    assert_eq!(required("HIP_FORCE_SPIRV_CODEOBJECT: 1"), [false, true]);
    assert_eq!(required("HIP_FORCE_SPIRV_CODEOBJECT: 0"), [true, true]);
    assert_eq!(required("HIP_FORCE_SPIRV_CODEOBJECT: False"), [true, true]);
    let by_variable =
        |value| format!("HIP_FORCE_SPIRV_CODEOBJECT: '${{on}}'}}, vars: {{on: {value}");
    assert_eq!(required(&by_variable(1)), [false, true]);
    assert_eq!(required(&by_variable(0)), [true, true]);
    assert_eq!(required("OTHER: 1"), [true, true]);
}
