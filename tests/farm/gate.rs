//! The gate over a run of nights, with builds that go wrong in each way that it must tell apart.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{CaseHistory, Change, Comparison, GateReport, SupportRow};

use crate::harness::{Farm, Gpu, Lab, Visitor, assert_has, changes};

const CONVOLUTIONS: &str = r#"{name: net, kind: conv, runner: miopen, cases: "${build}/net.txt"}"#;
const CHECKS: &str = r#"{name: checks, kind: command, cases: {solver: ["${build}/check"]}}"#;
const THIRD: &str = "1-8-8-1x1-8-8-8-3-0x0-1x1-1x1-0-NCHW-FP32-F";

fn release_ready(rows: &[SupportRow]) -> Vec<&str> {
    rows.iter().filter(|row| row.release_ready).map(|row| row.arch.as_str()).collect()
}

#[test]
fn a_week_of_nightlies_gets_the_right_decision_each_morning() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["navi"]);
    farm.gpu_agents(Gpu::GFX1151, &["strix"]);
    let job = format!(
        "name: nightly\ntargets: [gfx1100, gfx1151]\ntimeouts: {{queue: 2s}}\nsuites: [{CONVOLUTIONS}, {CHECKS}]\n"
    );
    lab.write("job.yaml", &job);
    farm.gfxfarm(
        "schedule add nightly job.yaml --cron '0 3 29 2 *' --channel main --bisect-budget 0s",
    )
    .expect(0);
    let night = |day: &str, batches: &[u32], speed: &str, check: &str| {
        lab.miopen_build(day, batches, speed);
        lab.script(&format!("{day}/check"), check);
        farm.gfxfarm(&format!("publish main {day} --version {day}")).expect(0);
        let run = farm.gfxfarm("schedule run-now nightly").expect(0).stdout.trim().to_owned();
        farm.finish(&run).run.clone()
    };
    let history = || -> Vec<CaseHistory> {
        farm.gfxfarm("history solver --target gfx1100 --json -").expect(0).json()
    };

    let monday = night("monday", &[1, 2, 3], "", "true");
    let report = farm.gate(monday.as_str(), 0);
    assert_eq!(
        (changes(&report), release_ready(&report.support)),
        (vec![], vec!["gfx1100", "gfx1151"])
    );

    let tuesday = night(
        "tuesday",
        &[1, 2, 3],
        "",
        "[ $GFXFARM_AGENT != navi ] || { echo '<b>@all</b>'; exit 1; }",
    );
    let report = farm.gate(&format!("{tuesday} --markdown summary.md"), 1);
    assert_eq!(
        (changes(&report), report.baseline),
        (vec![(Change::NewFailure, 1)], Some(monday.clone()))
    );
    assert_eq!(release_ready(&report.support), ["gfx1151"]);
    assert_has(
        lab.read("summary.md"),
        "### 1 case newly failed\n\n- `solver` in `checks on gfx1100/linux`: `",
    );
    let CaseHistory { last_passing, first_failing, .. } = history().remove(0);
    assert_eq!(
        [last_passing, first_failing].map(|it| it.unwrap().version.unwrap()),
        ["monday", "tuesday"]
    );

    let flake = "[ $GFXFARM_AGENT$GFXFARM_ATTEMPT != strix1 ] || kill -SEGV $$";
    let wednesday = night("wednesday", &[1, 2, 3], "", flake);
    let report = farm.gate(wednesday.as_str(), 0);
    assert_eq!((changes(&report), report.baseline), (vec![(Change::Flaky, 1)], Some(monday)));
    let report = farm.gate(&format!("{wednesday} --baseline {tuesday} --dry-run"), 0);
    assert_eq!(changes(&report), [(Change::Flaky, 1), (Change::Fixed, 1)]);
    assert!(history()[0].first_failing.is_none());

    let slow = "[ $GFXFARM_AGENT$n != navi3 ] || ms=1300 solver=ConvSlow";
    let thursday = night("thursday", &[1, 2, 3], slow, "true");
    let report = farm.gate(thursday.as_str(), 1);
    assert_eq!(changes(&report), [(Change::Slower, 1), (Change::SolverChanged, 1)]);
    let slower = &report.changes[&Change::Slower].cases[0];
    assert_eq!((slower.name.as_str(), report.measurements.len()), (THIRD, 2));
    assert_has(slower.detail.as_ref().unwrap(), "(+30.0%)");
    let comparison: Comparison =
        farm.gfxfarm(&format!("compare {wednesday} {thursday} --json -")).expect(0).json();
    assert_eq!(Vec::from_iter(comparison.models.iter().map(|it| it.after_ms)), [3300.0, 3000.0]);

    let friday = night("friday", &[1, 2], "", "true");
    assert_eq!(changes(&farm.gate(friday.as_str(), 3)), [(Change::Vanished, 2)]);
    lab.write("accepting.yaml", format!("{job}gate: {{accept_missing: [{{case: {THIRD}}}]}}"));
    let report = farm.gate(&format!("{friday} --policy accepting.yaml --dry-run"), 0);
    assert_eq!(changes(&report), [(Change::AcceptedMissing, 2)]);
    assert_eq!(release_ready(&report.support), ["gfx1100", "gfx1151"]);

    let strix = farm.devices().into_iter().find(|device| device.arch == "gfx1151").unwrap().id;
    farm.gfxfarm(&format!("devices drain strix/{strix}")).expect(0);
    let saturday = night("saturday", &[1, 2, 3], "", "true");
    let report = farm.gate(saturday.as_str(), 3);
    assert_eq!(changes(&report), []);
    assert_has(&report.reasons[0], "gfx1151/linux: 1 case of checks did not run");
    let matrix = farm.gfxfarm(&format!("matrix {saturday} --markdown")).expect(0).stdout;
    assert_has(&matrix, "| gfx1100 | linux | ✅ | ✅ | ✅ |");
    assert_has(&matrix, "| gfx1151 | linux | no | no | no |");

    farm.gfxfarm(&format!("devices resume strix/{strix}")).expect(0);
    let sunday = night("sunday", &[1, 2, 3], "", "true");
    let report = farm.gate(sunday.as_str(), 0);
    assert_eq!((changes(&report), report.baseline), (vec![], Some(wednesday)));
    let flaky: Vec<CaseHistory> =
        farm.gfxfarm("history solver --target gfx1151 --json -").expect(0).json();
    assert_eq!((flaky[0].results.len(), flaky[0].flake_rate), (6, 1.0 / 6.0));
    assert_eq!((flaky[0].devices[0].passes, flaky[0].devices[0].failures), (6, 1));
}

#[test]
fn neither_a_lent_policy_nor_a_late_retry_lowers_the_bar_for_later_runs() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--public");
    farm.cpu_agents(&["a"]);
    lab.job("retry: {attempts: 1}", &[("good", "true"), ("shaky", "test ! -e $LAB/broken")]);
    let issue = "{case: shaky, link: 'https://example.com', expires: 2999-01-01}";
    lab.write(
        "lenient.yaml",
        format!("{}\ngate: {{known_issues: [{issue}]}}", lab.read("job.yaml")),
    );

    lab.write("broken", "");
    let monday = farm.run("").run.clone();
    farm.gate(&format!("{monday} --policy lenient.yaml"), 0);
    let tuesday = farm.run("").run.clone();
    assert_eq!(changes(&farm.gate(tuesday.as_str(), 1)), [(Change::NewFailure, 1)]);

    lab.shell("rm broken").expect(0);
    let wednesday = farm.run("").run.clone();
    farm.gate(wednesday.as_str(), 0);
    let retry = farm.gfxfarm(&format!("retry {monday}")).expect(0).stdout;
    farm.gate(&format!("{} --wait", retry.trim()), 0);
    lab.job("", &[("good", "true")]);
    let thursday = farm.run("").expect(Verdict::Passed).run.clone();
    assert_eq!(farm.gate(thursday.as_str(), 3).baseline, Some(wednesday));

    let visitor = Visitor::of(&farm.url);
    assert_has(visitor.page("/"), "1 case vanished");
    let sample = r#"gfxfarm_last_gate_verdict{job="test",verdict="inconclusive"} 1"#;
    assert_has(visitor.page("/metrics"), sample);
}

#[test]
fn twenty_runs_with_only_timing_noise_raise_no_regression() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["navi"]);
    lab.write("job.yaml", format!("name: noisy\nsuites: [{CONVOLUTIONS}]"));
    let mut suspects = 0;
    for night in (1..=20).map(|night| format!("night{night}")) {
        lab.noisy_miopen_build(&night, &[1, 2, 3]);
        let report = farm.gate(&format!("{} --wait", farm.submit(&format!("--build {night}"))), 0);
        suspects += report.changes.get(&Change::Noise).map_or(0, |noise| noise.count);
    }
    assert!(suspects >= 5, "the noise was too faint to try the gate: {suspects}");
}

#[test]
fn a_machine_that_has_slowed_down_is_not_blamed_on_the_build_even_with_no_service() {
    let lab = Lab::new();
    let host = format!("--state farm {}", lab.host("local", &[Gpu::GFX1100]));
    lab.write("job.yaml", format!("name: hot\nsuites: [{CONVOLUTIONS}]"));
    let decide = |night: &str| {
        lab.miopen_build(night, &[1], "[ ! -e $LAB/hot ] || ms=2000");
        let run = lab.run(&format!("--build {night} {host}")).expect(Verdict::Passed).run.clone();
        lab.gfxfarm(&format!("gate {run} {host} --json -")).expect(0).json::<GateReport>()
    };
    decide("monday");
    lab.write("hot", "");
    assert_eq!(changes(&decide("tuesday")), [(Change::Noise, 1)]);
}

#[test]
fn compare_gives_the_speed_up_of_one_variant_over_another() {
    let lab = Lab::new();
    let variants = "variants: {ck-off: {}, ck-on: {env: {CK: 1}}}, kind";
    lab.write(
        "job.yaml",
        format!("name: ck\nsuites: [{}]", CONVOLUTIONS.replace("kind", variants)),
    );
    lab.miopen_build("build", &[1, 4], "[ -z \"$CK\" ] || ms=$((1000 / n)) solver=ConvCk");
    let run = lab.run("--build build --cpu-agents 1 --state farm").run.clone();
    let compare = |flags| lab.gfxfarm(&format!("compare {run} --state farm --variants {flags}"));

    let comparison: Comparison = compare("ck-off ck-on --json -").expect(0).json();
    assert_eq!(Vec::from_iter(comparison.cases.iter().map(|case| case.speedup)), [1.0, 4.0]);
    let model = &comparison.models[0];
    assert_eq!((model.model.as_deref(), model.speedup), (Some("net"), 1.6));
    assert!((model.geometric_mean - 2.0).abs() < 1e-9);
    assert_has(compare("ck-off ck-on").expect(0).stdout, "ConvDirectNaiveConvFwd -> ConvCk");
    assert_has(compare("ck-off on").expect(2).stderr, "it has ck-off, ck-on");
}

#[test]
fn a_run_on_the_cpu_has_an_empty_matrix_that_says_why() {
    let lab = Lab::new();
    lab.job("", &[("fine", "true")]);
    lab.run("--state state").expect(Verdict::Passed);
    let matrix = lab.gfxfarm("matrix last --state state --json -").expect(0);
    assert_has(&matrix.stderr, "names no GPU architecture");
    assert!(matrix.json::<Vec<SupportRow>>().is_empty());
}
