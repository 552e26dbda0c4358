//! The jobs that ship in `jobs/examples`.

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Lab, assert_has, outcomes, places, repository};

fn example(name: &str) -> String {
    format!("'{}'", repository(&format!("jobs/examples/{name}")))
}

#[test]
fn every_example_passes_check() {
    let lab = Lab::new();
    let found = lab.shell(&format!("find {} -name '*.yaml'", example(""))).expect(0).stdout;
    assert!(found.lines().count() >= 8, "{found}");
    for job in found.lines() {
        assert_has(lab.gfxfarm(&format!("check '{job}'")).expect(0).stdout, "is valid");
    }
}

#[test]
fn the_first_example_verifies_convolutions_and_a_database_and_leaves_nothing_behind() {
    let lab = Lab::new();
    let run = format!("run {} {} --json - --all-cases", example("smoke.yaml"), lab.host("a", &[]));
    let results = lab.gfxfarm(&run).results().expect(Verdict::Passed);

    assert_eq!((results.counts.passed, results.counts.total), (70, 70));
    assert_eq!(results.case("structure/gfx110060", Status::Passed).target, "any");
    assert_has(&results.text, "69 convolutions, kernels ");
    assert_has(&results.text, ", checking ");
    assert_has(results.text.lines().last().unwrap(), "on the CPU and no GPU");
    assert_eq!(lab.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn the_drill_retries_its_hang_and_its_crash_elsewhere_and_nothing_else_runs_twice() {
    let run = format!("run {} --cpu-agents 2 --json - --all-cases", example("drill.yaml"));
    let results = Lab::new().gfxfarm(&run).results().expect(Verdict::Passed);

    assert!(results.drill);
    assert_has(results.text.lines().last().unwrap(), "a drill");
    let flaky = results.with_status(Status::Flaky);
    let stories: Vec<_> = flaky.iter().map(|case| outcomes(case)).collect();
    assert_eq!(stories, [vec!["timed_out", "passed"], vec!["crashed", "passed", "passed"]]);
    assert!(flaky.iter().all(|case| places(case)[0] != places(case)[1]));
    let others = results.with_status(Status::Passed);
    assert_eq!(others.len(), 67);
    assert!(others.iter().all(|case| case.attempts.len() == 1));
}

#[test]
#[ignore = "needs MIOpen's command lists in ../shared"]
fn resnet_50_passes_on_the_cpu_at_batch_1() {
    let lab = Lab::new();
    let cases = repository("../shared/data/miopen/driver_commands/Resnet50_v1.5_FP16_BS128.txt");
    std::fs::copy(cases, lab.path("cases.txt")).unwrap();
    let suite = "{name: net, kind: conv, runner: builtin, cases: cases.txt, batch: 1}";
    lab.write("job.yaml", format!("name: resnet\nsuites: [{suite}]"));
    let counts = lab.run("--cpu-agents 2").expect(Verdict::Passed).counts;
    assert_eq!((counts.passed, counts.total), (59, 59));
}

#[test]
fn a_wrong_element_is_caught() {
    let lab = Lab::new();
    lab.write("cases.txt", "conv -n 2 -c 4 -H 8 -W 8 -k 4\n");
    lab.write(
        "job.yaml",
        "name: wrong\nsuites:\n- {name: conv, kind: conv, runner: builtin, cases: cases.txt, \
         drill: [{fault: wrong_element, case: '*-W', attempts: [1, 2, 3]}]}",
    );
    let results = lab.run("--cpu-agents 2").expect(Verdict::Failed);
    assert_eq!((results.counts.passed, results.counts.failed), (2, 1));
    assert_eq!(outcomes(results.with_status(Status::Failed)[0]), ["failed", "failed"]);
}
