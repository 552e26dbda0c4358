//! Runs of part of a job, and runs that repeat their cases.

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{AWAIT_GO, Farm, Gpu, Lab, assert_has, places};

#[test]
fn a_selection_runs_what_it_names_of_a_signed_job_and_nothing_else() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    lab.gfxfarm("key create key").expect(0);
    let key = lab.read("key.pub").lines().last().unwrap().to_owned();
    for (name, gpu) in [("navi1", Gpu::GFX1100), ("navi2", Gpu::GFX1100), ("strix", Gpu::GFX1151)] {
        farm.agent(name, &format!("{} --publisher {key}", lab.host(name, &[gpu])));
    }
    let suites = lab.suite("sanity", "", &[("boots", "exit 1")])
        + &lab.suite(
            "conv",
            "needs: [sanity]",
            &[("fwd-1", "true"), ("fwd-2", "true"), ("bwd", "true")],
        );
    lab.write(
        "job.yaml",
        format!("name: test\ntargets: [gfx110X, gfx1151, gfx1201]\nsuites:\n{suites}"),
    );
    let run = |flags: &str| farm.run(&format!("--key key {flags}")).expect(Verdict::Passed);

    assert_eq!(run("--suite conv --target gfx110X").counts.total, 3);
    assert_eq!(run("--case 'fwd-?' --target gfx1151 --target gfx1100").counts.total, 4);
    let on_one = run("--case bwd --device navi2 --repeat 3");
    assert_eq!(Vec::from_iter(on_one.cases.iter().flat_map(places)), ["navi2"; 3]);
    assert_eq!([lab.starts("boots"), lab.starts("fwd-1"), lab.starts("bwd")], [0, 3, 4]);
    let report = farm.gate(on_one.run.as_str(), 0);
    assert!(report.support.iter().all(|row| !row.release_ready));

    for (flags, complaint) in [
        ("--suite cnov", "did you mean `conv`?"),
        ("--case fwd", "--case fwd: no case matches"),
        ("--suite sanity --case bwd", "--case bwd: no case matches"),
        ("--target gfx1250", "--target gfx1250: nothing that is selected runs on it"),
        ("--device navi3", "there is no such device"),
        ("--device strix --target gfx1100", "nothing that is selected runs on it"),
        ("--repeat 1001", "1..=1000"),
    ] {
        assert_has(farm.gfxfarm(&format!("submit job.yaml {flags}")).expect(2).stderr, complaint);
    }
}

#[test]
fn repeats_are_counted_for_each_case_and_device_and_no_retry_hides_them() {
    let lab = Lab::new();
    let every_fourth = "[ $(($(grep -c racy $LAB/ledger) % 4)) != 0 ] || kill -SEGV $$";
    lab.job("", &[("racy", every_fourth), ("broken", "exit 1"), ("sound", "true")]);
    let results = lab.run("--cpu-agents 1 --state farm --repeat 40").expect(Verdict::Failed);
    assert_eq!((results.counts.failed, results.counts.flaky, results.counts.passed), (50, 0, 70));
    assert_has(&results.text, "broken  shell on cpu/linux  cpu-1/cpu  40 of 40");
    assert_has(&results.text, "racy    shell on cpu/linux  cpu-1/cpu  10 of 40");
    assert_has(&results.text, "sound   shell on cpu/linux  cpu-1/cpu  0 of 40");
    assert_eq!(lab.starts("racy"), 40);
    assert_has(lab.gfxfarm("retry last --state farm").expect(2).stderr, "a retry would hide");
    assert_eq!(lab.run("--cpu-agents 2 --case broken --repeat 30").counts.failed, 30);
}

#[test]
fn a_priority_puts_a_run_ahead_and_makes_no_side_run() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a"]);
    lab.job("vars: {who: none}", &[("only", &format!("echo ${{who}} >>$LAB/order; {AWAIT_GO}"))]);
    farm.submit("--set who=first");
    lab.await_start("only");
    let runs = ["--set who=patient --priority -5", "--set who=urgent --priority 5"]
        .map(|it| farm.submit(it));
    lab.write("go", "");
    assert!(runs.iter().all(|run| !farm.finish(run).tags.is_side_run()));
    assert_eq!(lab.read("order"), "first\nurgent\npatient\n");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn googletest_runs_only_the_selected_cases_and_a_pattern_that_finds_none_is_an_error() {
    let lab = Lab::new();
    lab.googletest("many");
    let env = format!("{{CASES: 2000, BROKEN: ',1207,', LEDGER: {:?}}}", lab.path("ledger"));
    let suite =
        |name, more| format!("{{name: {name}, kind: gtest, program: ./many, env: {env}, {more}}}");
    let suites =
        [suite("sanity", "filter: 'Suite0.*'"), suite("all", "needs: [sanity]")].join(", ");
    lab.write("job.yaml", format!("name: test\nsuites: [{suites}]"));

    let results = lab.run("--cpu-agents 2 --state farm --case 'Suite12.*' --case '*.Case150'");
    results.case("Suite12.Case1207", Status::Failed);
    assert_eq!((results.counts.passed, results.counts.total), (100, 101));
    assert_eq!([lab.starts("150"), lab.starts("151"), lab.starts("1299")], [1, 0, 1]);
    let repro = "gfxfarm repro --state farm last Suite12.Case1207 | sh";
    assert_has(lab.shell(repro).expect(1).stdout, "1 test from 1 test suite ran");

    lab.write("ledger", "");
    let repeated = lab.run("--cpu-agents 2 --case 'Suite12.Case120?' --repeat 5");
    assert_eq!((repeated.counts.failed, repeated.counts.passed), (5, 45));
    assert_eq!(lab.read("ledger").lines().count(), 50);

    let ended = lab.gfxfarm("run job.yaml --cpu-agents 1 --case 'Suite99.*'").expect(2);
    assert_has(ended.stderr, "no case matches --case Suite99.*");
    let partly =
        lab.run("--cpu-agents 1 --case '*.Case1' --case Typo").expect(Verdict::Inconclusive);
    assert_has(&partly.text, "--case Typo: no case matches");
}
