//! "Build or machine?" on untidy nights, with a real googletest program.

use gfxfarm_jobs::report::{Answer, CaseReport, Status, Verdict};
use gfxfarm_jobs::wire::DeviceState;

use crate::harness::{Farm, Gpu, Lab, Results, assert_has, eventually, places};

fn farm<'a>(lab: &'a Lab, night: &str, cases: u32, lab_hosts: usize) -> Farm<'a> {
    lab.bad_night(night, cases);
    let mut farm = Farm::start(lab, "--quarantine-wait 1h");
    (1..=lab_hosts).for_each(|host| farm.gpu_agents(Gpu::GFX1100, &[&format!("lab{host}")]));
    farm
}

/// Also checks that no device of the lab's has been quarantined.
#[track_caller]
fn run(farm: &Farm, verdict: Verdict) -> Results {
    let has_volunteers = farm.devices().iter().any(|device| device.volunteer.is_some());
    let results =
        farm.run(if has_volunteers { "--build build --key key" } else { "--build build" });
    for device in farm.devices().iter().filter(|device| device.volunteer.is_none()) {
        assert_ne!(device.state, DeviceState::Quarantined, "{:?}\n{}", device.reason, results.text);
    }
    results.expect(verdict)
}

/// Passed, flaky and failed.
fn counts(results: &Results) -> [u64; 3] {
    [results.counts.passed, results.counts.flaky, results.counts.failed]
}

#[track_caller]
fn assert_blames(case: &CaseReport, answer: Answer, words: &str) {
    let blame = case.blame.as_ref().unwrap();
    assert_eq!(blame.answer, answer, "{case:#?}");
    assert_has(&blame.experiment, words);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_case_that_fails_and_spoils_its_process_is_the_only_one_failed() {
    for night in ["caught-crash", "failing-spoiler"] {
        let lab = Lab::new();
        let farm = farm(&lab, night, 100, 2);
        let results = run(&farm, Verdict::Failed);
        assert_eq!(counts(&results), [99, 0, 1], "{}", results.text);
        results.case("Suite0.Case2", Status::Failed);

        let victims = Vec::from_iter(
            results
                .cases
                .iter()
                .filter(|it| it.status == Some(Status::Passed) && it.blame.is_some()),
        );
        assert_eq!(victims.is_empty(), night == "caught-crash", "a caught crash ends its process");
        victims
            .iter()
            .for_each(|it| assert_blames(it, Answer::Build, "after Suite0.Case2 had failed"));
        let junit = farm.gfxfarm(&format!("report {} --junit -", results.run)).expect(1).stdout;
        assert_eq!(junit.matches("<system-out>").count(), victims.len());
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_case_that_passes_and_spoils_its_process_is_named_by_its_victims() {
    let lab = Lab::new();
    let results = run(&farm(&lab, "passing-spoiler", 400, 2), Verdict::Failed);
    results.case("Suite0.Case0", Status::Passed);
    assert_eq!(results.counts.flaky, 0, "{}", results.text);
    for victim in results.with_status(Status::Failed) {
        assert_blames(
            victim,
            Answer::Build,
            "order-dependent: it passes alone and fails after Suite0.Case0",
        );
    }
    assert_has(&results.text, "the build: order-dependent");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn one_off_faults_that_a_stride_deals_to_one_device_are_flaky() {
    let lab = Lab::new();
    let results = run(&farm(&lab, "one-offs", 20_000, 2), Verdict::Passed);
    assert_eq!(counts(&results), [19_990, 10, 0]);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_case_that_always_faults_is_failed_among_thirty_that_fault_once() {
    let lab = Lab::new();
    let results = run(&farm(&lab, "one-offs-and-a-defect", 100_000, 3), Verdict::Failed);
    assert_eq!(counts(&results), [99_969, 30, 1]);
    results.case("Suite7.Case777", Status::Failed);
    assert!(!results.text.contains("sick"), "{}", results.text);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn cases_that_have_become_slow_pass_and_early_stops_are_given_up() {
    let lab = Lab::new();
    let farm = farm(&lab, "slow-cases", 160, 8);
    run(&farm, Verdict::Passed);
    lab.write("slow", "");
    let results = run(&farm, Verdict::Passed);

    assert_eq!(counts(&results), [160, 0, 0]);
    assert_has(results.reasons.concat(), "16 cases took far longer than usual");
    let attempts = results.cases.iter().flat_map(|case| &case.attempts);
    let early_stops = attempts.filter(|it| it.outcome.is_failure()).count();
    // Each device may hold a lease with early stops when they are given up.
    assert!((1..4 + 8).contains(&early_stops), "{early_stops}");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_volunteers_pass_clears_no_fault_in_the_lab() {
    let lab = Lab::new();
    let mut farm = farm(&lab, "liar", 200, 1);
    farm.volunteers(Gpu::GFX1100, 1);
    let results = run(&farm, Verdict::Failed);
    assert_eq!(counts(&results), [196, 0, 4], "{}", results.text);
    farm.gfxfarm(&format!("gate {}", results.run)).expect(1);
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn one_owners_machines_neither_fail_a_build_nor_close_the_pool() {
    for night in ["bad-owner", "broken-owner"] {
        let lab = Lab::new();
        let mut farm = farm(&lab, night, 400, 1);
        farm.volunteers(Gpu::GFX1100, 2);
        let results = run(&farm, Verdict::Passed);
        assert_eq!(counts(&results), [400, 0, 0], "{}", results.text);
        let blames = Vec::from_iter(results.cases.iter().flat_map(|case| &case.blame));
        assert!(!blames.is_empty() && blames.iter().all(|it| it.answer == Answer::Machine));
        farm.gfxfarm(&format!("gate {}", results.run)).expect(0);
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn hosts_that_list_different_cases_are_named() {
    let lab = Lab::new();
    let farm = farm(&lab, "other-listing", 200, 2);
    let results = farm.run("--build build");
    assert_ne!(results.verdict, Some(Verdict::Passed));
    for words in ["does not list the same cases everywhere", "200 on lab1", "400 on lab2"] {
        assert_has(results.reasons.concat(), words);
    }
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_listing_that_changes_at_each_start_is_told_to_fix_its_seed() {
    let lab = Lab::new();
    let results = farm(&lab, "random-listing", 50, 1).run("--build build");
    assert_ne!(results.verdict, Some(Verdict::Passed));
    assert_has(results.reasons.concat(), "fix its seed");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn the_idle_lab_takes_over_from_a_slow_volunteer() {
    let lab = Lab::new();
    let mut farm = farm(&lab, "slow-volunteer", 300, 1);
    farm.volunteers(Gpu::GFX1100, 1);
    assert_eq!(counts(&run(&farm, Verdict::Passed)), [300, 0, 0]);
    // Its first shard has over thirty.
    assert!((1..=5).contains(&lab.starts("volunteer")), "{}", lab.read("ledger"));
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn a_case_that_crashes_on_one_host_is_repeated_there_and_the_host_is_described() {
    let lab = Lab::new();
    lab.set_driver("lab1", "6.14");
    lab.set_driver("lab2", "6.12");
    let mut farm = farm(&lab, "one-host", 20, 1);
    // Until it has crashed there, no other host may take the case.
    let job = lab.read("job.yaml");
    lab.write("job.yaml", format!("retry: {{attempts: 1000}}\n{job}"));
    let id = farm.submit("--build build");
    eventually("it has crashed", || {
        farm.gfxfarm(&format!("report {id} --json - --all-cases")).stdout.contains("crashed")
    });
    farm.gpu_agents(Gpu::GFX1100, &["lab2"]);
    let results = farm.finish(&id).expect(Verdict::Passed);

    let case = results.case("Suite0.Case5", Status::Flaky);
    assert_blames(case, Answer::Machine, "fails only on lab1/");
    assert_blames(case, Answer::Machine, "driver 6.14 against 6.12");
    assert!(places(case).iter().filter(|&&host| host == "lab1").count() >= 3);
}
