//! Trying a card with no farm, and telling others what happened.

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Gpu, Lab, assert_has, numbered};

#[test]
fn the_examples_go_by_name_with_no_checkout() {
    let lab = Lab::new();
    assert_eq!(
        lab.gfxfarm("run smoke --cpu-agents 1 --json -")
            .results()
            .expect(Verdict::Passed)
            .counts
            .passed,
        70
    );
    let refusal = lab.gfxfarm("run smok").expect(2).stderr;
    for name in refusal.trim().split_once("the examples are ").unwrap().1.split(", ") {
        assert_has(lab.gfxfarm(&format!("check {name}")).expect(0).stdout, "is valid");
    }
}

#[test]
fn a_shared_report_has_the_card_driver_build_and_failures_and_no_name_or_path() {
    let lab = Lab::new();
    let host = lab.host("desktop", &[Gpu::GFX1100]);
    lab.set_driver("desktop", "6.14.14");
    lab.script("nightly/test", "echo \"$PWD/kernel.cpp:7: <b>wrong</b> in $0, of $HOME\"; exit 1");
    lab.job("", &[("broken", "${build}/test"), ("fine", "true")]);
    lab.gfxfarm(&format!("run job.yaml --build nightly {host} --share bug")).expect(1);
    for shared in [lab.read("bug.md"), lab.read("bug.html")] {
        for part in ["gfx1100", "6.14.14", "nightly", "sha256:", "broken", "kernel.cpp:7"] {
            assert_has(&shared, part);
        }
        assert!(!shared.contains("gfxfarm-test-") && !shared.contains("/tmp"), "{shared}");
    }
    assert!(!lab.read("bug.html").contains("<b>"));
}

#[test]
fn junit_can_leave_out_the_plain_passes() {
    let lab = Lab::new();
    lab.job("", &[numbered(5, "true"), vec![("broken".to_owned(), "false")]].concat());
    lab.gfxfarm("run job.yaml --cpu-agents 1 --junit junit.xml --junit-without-passes").expect(1);
    let junit = lab.read("junit.xml");
    let document = roxmltree::Document::parse(&junit).unwrap();
    let cases = document.descendants().filter(|it| it.has_tag_name("testcase"));
    assert_eq!(
        Vec::from_iter(cases.map(|it| it.attribute("name").unwrap())),
        ["(5 cases that passed or were skipped)", "broken"]
    );
}
