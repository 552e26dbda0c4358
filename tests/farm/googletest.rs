//! Real googletest programs, through the whole farm.

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Lab, assert_has, outcomes};

fn lab_with(program: &str, settings: &str) -> Lab {
    let lab = Lab::new();
    lab.googletest(program);
    let settings = settings.replace("$LAB", lab.root().to_str().unwrap());
    let suite = format!("{{name: s, kind: gtest, program: ./{program}, {settings}}}");
    lab.write("job.yaml", format!("name: test\ntimeouts: {{case: 5s}}\nsuites: [{suite}]"));
    lab
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn each_trap_comes_out_right_and_repro_runs_one_case() {
    use Status::*;
    let lab = lab_with("traps", "filter: '-Order/*:Leak/*'");
    let results = lab.run("--cpu-agents 2 --state state").expect(Verdict::Failed);
    let expected = [
        ("Plain.Passes", Passed),
        ("Plain.Fails", Failed),
        ("Plain.Skips", Skipped),
        ("Plain.DISABLED_Old", Skipped),
        ("Plain.LeavesItsLineOpen", Passed),
        ("Dying.ExitsWithZero", Failed),
        ("Dying.CrashesOnce", Flaky),
        ("Dying.HangsOnce", Flaky),
        ("Dying.ComesAfter", Passed),
        ("AbortDeathTest.Dies", Passed),
        ("BadSetUp.LooksSkipped", Failed),
        ("Typed/0.Passes", Passed),
        ("Typed/1.Passes", Passed),
        ("Smoke/Sized.IsEven/0", Passed),
        ("Smoke/Sized.IsEven/1", Failed),
    ];
    for (name, status) in expected {
        results.case(name, status);
    }
    assert_eq!(results.counts.total, expected.len() as u64);

    let repro = format!("gfxfarm repro --state state {} Plain.Fails | sh", results.run);
    assert_has(lab.shell(&repro).expect(1).stdout, "1 test from 1 test suite ran");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_case_that_fails_only_after_another_is_failed_as_order_dependent() {
    let lab = lab_with("traps", "filter: 'Order/*', retry_whole_shard: true");
    let results = lab.run("--cpu-agents 1 --state state").expect(Verdict::Failed);
    let victim = results.with_status(Status::Failed)[0];
    assert_has(&victim.name, "Victim");
    assert_has(victim.reason.as_ref().unwrap(), "order-dependent");
    assert_eq!(results.counts.flaky, 0, "{}", results.text);

    let repro = format!("gfxfarm repro --state state {} {}", results.run, victim.name);
    lab.shell(&format!("{repro} | sh")).expect(0);
    lab.shell(&format!("{repro} --whole-shard | sh")).expect(1);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_failed_tear_down_is_not_hidden_by_a_later_crash() {
    let results =
        lab_with("traps", "filter: 'Leak/*'").run("--cpu-agents 2").expect(Verdict::Failed);
    let own = results.case("(suite)", Status::Failed);
    assert_has(own.reason.as_ref().unwrap(), "tear-down failed");
    assert_eq!(results.counts.failed, 1);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_dead_shard_loses_only_its_suspect() {
    let env = "{CASES: 3000, LEDGER: $LAB/ledger, CRASH: ',0,1501,2999,', HANG: ',700,'}";
    let lab = lab_with("many", &format!("env: {env}"));
    let results = lab.run("--cpu-agents 2").expect(Verdict::Passed);

    assert_eq!((results.counts.passed, results.counts.flaky), (2996, 4));
    assert_eq!(outcomes(results.case("Suite7.Case700", Status::Flaky)), ["timed_out", "passed"]);
    // A crash is also tried once more where it came, to tell chance from that host.
    let suspects = ["0", "700", "1501", "2999"].map(|case| lab.starts(case));
    assert_eq!(suspects, [3, 2, 3, 3]);
    assert_eq!(lab.read("ledger").lines().count(), 2996 + suspects.iter().sum::<usize>());
}
