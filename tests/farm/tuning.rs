//! From a list of convolutions to a database.

use gfxfarm_jobs::report::{Status, Verdict};
use serde_json::Value;

use crate::harness::{Debian, Farm, Gpu, Lab, assert_has, repository};

const TUNE: &str = "kind: conv, runner: miopen, tune: true, cases: cases.txt";
const OLD_ROW: &str = "1-2-2-1x1-1-2-2-1-0x0-1x1-1x1-0-NCHW-FP32-F";

/// The stand-in is right only where each sum has one term.
fn lab_with_stand_ins() -> Lab {
    let lab = Lab::new();
    let stand_ins = repository("jobs/tests/stand_ins");
    lab.shell(&format!("mkdir -p build/bin && cp '{stand_ins}'/* build/bin")).expect(0);
    let cases = (1..=3).map(|n| format!("conv -n {n} -c 1 -k 1 -H 2 -W 2 -y 1 -x 1 -F 1\n"));
    lab.write("cases.txt", String::from_iter(cases));
    lab.write(
        "old/gfx110060.HIP.fdb.txt",
        format!("{OLD_ROW}=ConvOld:2,0,miopenConvolutionFwdAlgoDirect\n"),
    );
    lab.write(
        "old/gfx110060.db.txt",
        "2x1x2x2x1x1x1x1x1x1x0x0x0x1x1x0x1x1x0x0x1xNCHWxFP32xF=ConvOld:3\n",
    );
    lab
}

#[test]
fn the_documented_sequence_ends_in_a_database_that_has_passed_its_three_checks() {
    let lab = lab_with_stand_ins();
    let page = std::fs::read_to_string(repository("docs/databases.md")).unwrap();
    let blocks = Vec::from_iter(page.split("```").skip(1).step_by(2));
    let block = |language| blocks.iter().filter_map(move |it| it.strip_prefix(language));
    for (name, text) in ["tune.yaml", "check.yaml"].into_iter().zip(block("yaml\n")) {
        lab.write(name, text);
    }
    lab.shell("mv cases.txt convolutions.txt && mv old current && mv build rocm").expect(0);
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    let script = block("sh\n").next().unwrap();
    let ended = lab.shell(&format!(
        "set -e; export GFXFARM_URL={} GFXFARM_TOKEN={}\n{script}",
        farm.url, farm.token
    ));
    let said = ended.expect(0).stdout;
    assert_has(&said, "2 added, 1 replaced, 0 left");
    assert_has(&said, "ConvOld → ConvSearched, 4.00 times as fast");
    let checked = farm.finish("last").expect(Verdict::Passed);
    for check in ["structure", "library", "lookup"] {
        assert!(
            checked.with_status(Status::Passed).iter().any(|it| it.name.starts_with(check)),
            "{check}"
        );
    }
}

#[test]
fn a_key_with_no_verified_row_fails_and_is_merged_without_only_on_request() {
    let lab = lab_with_stand_ins();
    let real = lab.path("build/bin/MIOpenDriver");
    let fault = r#"case "$*" in *"-n 2"*) export STAND_IN_FAULT=idle_winner;; *"-n 3"*) MIOPEN_FIND_MODE=2;; esac"#;
    lab.script("driver", &format!("{fault}; exec {real:?} \"$@\""));
    lab.job_of(&format!("{TUNE}, driver: ./driver"));
    let results = lab.run(&format!("--state state {}", lab.host("local", &[Gpu::GFX1100])));
    let name = |batch| OLD_ROW.replace("-1-0x0", &format!("-{batch}-0x0"));
    results.assert_reason(&name(2), Status::Failed, "ConvSearched by itself");
    results.assert_reason(&name(3), Status::Failed, "the search wrote no find row");

    let merge = "db merge --state state --from last --out new";
    assert_has(lab.gfxfarm(merge).expect(2).stderr, "has no row for 2 keys");
    assert!(!lab.path("new").exists());
    let merged: Value = lab.gfxfarm(&format!("{merge} --allow-missing --json -")).expect(0).json();
    assert_eq!(merged[0]["added"], 1);
}

#[test]
fn a_suite_in_which_no_key_was_tuned_is_missed_too() {
    let lab = lab_with_stand_ins();
    let suites =
        format!("{{name: a, {TUNE}}}, {{name: b, {TUNE}, env: {{STAND_IN_FAULT: idle_winner}}}}");
    lab.write("job.yaml", format!("name: test\nsuites: [{suites}]"));
    lab.run(&format!("--build build --state state {}", lab.host("local", &[Gpu::GFX1100])))
        .expect(Verdict::Failed);
    let merge = lab.gfxfarm("db merge --state state --from last --out new");
    assert_has(merge.expect(2).stderr, "has no row for 3 keys");
}

#[test]
#[ignore = "needs Debian's ROCm from .ci/rocm, and bubblewrap"]
fn the_real_driver_tunes_on_two_devices_through_a_killed_agent() {
    let debian = Debian::new();
    debian.add_to_build("MIOpenDriver");
    let cases = (1..=4).map(|n| format!("conv -n {n} -c 4 -k 6 -H 9 -W 7 -p 1 -q 1\n"));
    debian.lab.write("cases.txt", String::from_iter(cases));
    // The made-up device computes only the naive kernels, and any other winner rightly fails.
    debian.job(TUNE, "MIOPEN_DEBUG_CONV_GEMM: 0, MIOPEN_DEBUG_OPENCL_CONVOLUTIONS: 0, MIOPEN_DEBUG_GCN_ASM_KERNELS: 0");
    let [a, b] = ["a", "b"].map(|name| {
        format!(
            "gfxfarm agent --name {name} --state {name} {}",
            debian.lab.host(name, &[Gpu::GFX1030])
        )
    });
    let script = format!(
        r#"set -e
        gfxfarm controller --state controller --listen 127.0.0.1:0 >url & controller=$!
        until [ -s url ]; do sleep 0.1; done
        export GFXFARM_URL=$(cut -d' ' -f3 url) GFXFARM_TOKEN=$(cat controller/admin.token)
        for name in a b; do gfxfarm token create --role lab >$name.token; done
        GFXFARM_TOKEN=$(cat a.token) {a} & a=$!
        GFXFARM_TOKEN=$(cat b.token) {b} & b=$!
        trap 'kill $a $b $controller' EXIT
        until [ $(gfxfarm devices | mawk /idle/ | wc -l) = 2 ]; do sleep 0.1; done
        run=$(gfxfarm submit job.yaml --build build)
        until du -a a 2>&1 | mawk '/ufdb.txt$/ {{ n++ }} END {{ exit !n }}'; do sleep 0.02; done
        kill -KILL $a; wait $a || true
        GFXFARM_TOKEN=$(cat a.token) {a} & a=$!
        gfxfarm report $run --wait --json - --all-cases
        gfxfarm db merge --from $run --out new >&2"#
    );
    let results = debian.shell(&script).results().expect(Verdict::Passed);
    let attempts = || results.cases.iter().flat_map(|case| &case.attempts);
    assert!(attempts().any(|it| it.outcome.to_string() == "lost"), "{}", results.text);
    assert!(attempts().any(|it| it.agent.as_str() == "b"));
    let find = debian.lab.read("new/gfx1030_36.HIP.fdb.txt");
    let keys = Vec::from_iter(find.lines().map(|row| row.split('=').next().unwrap().to_owned()));
    assert_eq!((keys.len(), keys), (12, Vec::from_iter(results.statuses().into_keys())));
}
