//! Real programs of both versions of Catch2, against their own reports.

use std::collections::BTreeMap;

use gfxfarm_jobs::report::{Status, Verdict};

use crate::harness::{Lab, assert_has, outcomes};

/// The program's own verdict on each test that lets it reach its end.
fn own_report(lab: &Lab) -> BTreeMap<String, Status> {
    lab.shell("./catch '~[wild]~[.]' -r xml -o own.xml");
    let text = lab.read("own.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let tests = document.descendants().filter(|node| node.has_tag_name("TestCase"));
    let read = |test: roxmltree::Node| {
        let result = test.last_element_child().unwrap();
        let status = match (result.attribute("success"), result.attribute("skips")) {
            (Some("false"), _) => Status::Failed,
            (_, Some("1")) => Status::Skipped,
            _ => Status::Passed,
        };
        (test.attribute("name").unwrap().to_owned(), status)
    };
    tests.map(read).collect()
}

fn agrees_with_its_own_report(version: u8) {
    let lab = Lab::new();
    lab.catch2(version);
    let mut expected = own_report(&lab);
    assert!(expected.len() >= 14, "{expected:?}");
    expected.extend(["crashes", "exits", "hangs"].map(|name| (name.to_owned(), Status::Failed)));
    // A name with `*` runs others too, so the wild ones are a suite of their own.
    let suite = |name, filter| {
        format!("{{name: {name}, kind: catch2, program: ./catch, filter: '{filter}'}}")
    };
    let suites = [suite("tame", "~[wild]~[.]"), suite("wild", "[wild]")].join(", ");
    lab.write("job.yaml", format!("name: test\ntimeouts: {{case: 5s}}\nsuites: [{suites}]"));
    let results = lab.run("--cpu-agents 2 --state state").expect(Verdict::Failed);
    results.assert_statuses(&expected);
    results.assert_reason("fails", Status::Failed, "catch.cpp:19: 1 + 1 < 2 which is 2 < 2");
    results.assert_reason("throws", Status::Failed, "no <luck>");
    results.assert_reason("has sections", Status::Failed, "the second section");
    assert_eq!(outcomes(results.case("hangs", Status::Failed))[0], "timed_out");

    let repro =
        |case| lab.shell(&format!("gfxfarm repro --state state {} '{case}' | sh", results.run));
    assert_has(repro("passes").expect(0).stdout, "success=\"true\"");
    assert_ne!(repro("throws").code, Some(0));

    lab.job_of(
        "kind: catch2, program: ./catch, filter: 'passes,[.]', args: [-r, junit, --order, rand]",
    );
    let chosen = lab.run("--cpu-agents 1").statuses();
    assert_eq!(
        chosen,
        [("hidden".into(), Status::Failed), ("passes".into(), Status::Passed)].into()
    );
}

#[test]
#[ignore = "needs a C++ compiler and Catch2 2"]
fn version_2_agrees_with_its_own_report() {
    agrees_with_its_own_report(2);
}

#[test]
#[ignore = "needs a C++ compiler and Catch2 3"]
fn version_3_agrees_with_its_own_report() {
    agrees_with_its_own_report(3);
}
