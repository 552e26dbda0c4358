//! The gate's control run: the last good build, on the device where a new one failed.

use gfxfarm_jobs::report::{Answer, Status, Verdict};
use gfxfarm_jobs::wire::{Change, GateReport};

use crate::harness::{Farm, Gpu, Lab, Visitor, assert_has};

/// Each cause's answer and number of cases.
fn answers(report: &GateReport) -> Vec<(Answer, u64)> {
    report.causes.iter().map(|cause| (cause.blame.answer, cause.cases)).collect()
}

/// Makes the build `regressed`, in which one case always fails.
fn regress(lab: &Lab) {
    lab.script("regressed/bad_night", r#"REGRESSED=1 exec "$(dirname "$0")/real" "$@""#);
    lab.shell("cp build/bad_night regressed/real").expect(0);
}

fn upgrade_driver(lab: &Lab, host: &str) {
    lab.write("upgraded", "");
    lab.set_driver(host, "6.14");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn failures_after_a_driver_upgrade_are_the_machines_and_a_regression_beside_them_is_the_builds() {
    let lab = Lab::new();
    lab.bad_night("new-driver", 100);
    regress(&lab);
    lab.set_driver("lab1", "6.12");
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["lab1"]);
    assert_has(farm.gfxfarm("devices").expect(0).stdout, "6.12");
    let good = farm.run("--build build").run.clone();
    farm.gfxfarm(&format!("gate {good}")).expect(0);

    upgrade_driver(&lab, "lab1");
    let run = farm.run("--build build").expect(Verdict::Failed).run.clone();
    let early: GateReport = farm.gfxfarm(&format!("gate {run} --json -")).expect(1).json();
    assert!(early.awaits_control && early.changes[&Change::NewFailure].count == 10);
    let ended = farm.gfxfarm(&format!("gate {run} --wait --json - --markdown gate.md")).expect(3);
    let report: GateReport = ended.json();
    assert_eq!(answers(&report), [(Answer::Machine, 10)]);
    assert_eq!(Vec::from_iter(report.changes.keys()), [&Change::MachineFailure]);
    let mut visitor = Visitor::of(&farm.url);
    visitor.sign_in(&farm.token);
    let page = visitor.page(&format!("/runs/{run}"));
    let own = farm.gfxfarm(&format!("report {run} --json -")).expect(1);
    for text in [own.stdout, own.stderr.clone()] {
        assert_has(text, "the last good build now fails too");
    }
    for text in [ended.stderr, lab.read("gate.md"), page, own.stderr] {
        assert_has(&text, "the machine");
        assert_has(&text, "driver 6.14 against 6.12");
    }

    let run = farm.run("--build regressed").run.clone();
    let report: GateReport = farm.gfxfarm(&format!("gate {run} --wait --json -")).expect(1).json();
    assert_eq!(answers(&report), [(Answer::Machine, 10), (Answer::Build, 1)]);
    assert_has(&report.causes[1].blame.experiment, "the last good build passes on the same device");
    let control = farm.finish(report.controls[1].as_str());
    assert_eq!((control.counts.total, control.counts.failed), (4, 4), "only its own cases run");
}

#[test]
#[ignore = "needs a C++ compiler and googletest"]
fn one_machine_with_no_controller_runs_its_own_control() {
    let lab = Lab::new();
    lab.bad_night("new-driver", 100);
    regress(&lab);
    lab.set_driver("local", "6.12");
    let local = format!("--state state {}", lab.host("local", &[Gpu::GFX1100]));
    let night = |build: &str, exit| -> GateReport {
        let run = lab.run(&format!("--build {build} {local}")).run.clone();
        lab.gfxfarm(&format!("gate {run} {local} --json -")).expect(exit).json()
    };
    night("build", 0);
    assert_eq!(answers(&night("regressed", 1)), [(Answer::Build, 1)]);
    upgrade_driver(&lab, "local");
    let report = night("build", 3);
    assert_eq!(answers(&report), [(Answer::Machine, 10)]);
    assert_has(&report.causes[0].blame.experiment, "driver 6.14 against 6.12");
}

#[test]
fn a_report_gives_the_controls_answer_only_to_the_cases_that_it_is_about() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.cpu_agents(&["a", "b"]);
    let mut cases = vec![
        ("fine", "true"),
        ("old", "false"),
        ("wordy", "echo wrong; false"),
        ("sick", "test ! -e $LAB/sick"),
    ];
    lab.job("", &cases);
    let first = farm.run("").run.clone();
    farm.gate(&format!("{first} --baseline {first}"), 0);
    lab.write("sick", "");
    cases.push(("new", "false"));
    lab.job("", &cases);
    let run = farm.submit("");
    farm.gate(&format!("{run} --wait"), 1);
    let results = farm.finish(&run);
    let answer = |name| results.case(name, Status::Failed).blame.as_ref().unwrap().answer;
    assert_eq!(answer("sick"), Answer::Machine);
    assert_eq!(["old", "wordy", "new"].map(answer), [Answer::Build; 3]);
}
