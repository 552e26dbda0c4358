//! Two weeks of a busy channel, with everything else that people run in between.

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{Change, ChannelBuild, GateReport};

use crate::harness::{
    Farm, Gpu, Lab, NEVER, Receiver, Visitor, assert_has, changes, ends, eventually,
};

const BUILDS_A_DAY: u32 = 3;
const REGRESSION: std::ops::Range<u32> = 11..17;
const INTERMITTENT_FROM: u32 = 20;
const SLOW_FROM: u32 = 31;
const CONVOLUTION: &str = "1-8-8-1x1-8-8-8-1-0x0-1x1-1x1-0-NCHW-FP32-F";

/// From its build on, `racy` fails every third time. On its first night it happens to pass.
fn check() -> String {
    let (first, end) = (REGRESSION.start, REGRESSION.end);
    format!(
        r#"case $1 in
steady) [ $BUILD -lt {first} ] || [ $BUILD -ge {end} ] || {{ echo "sum.cpp:7: wrong sum"; exit 1; }} ;;
racy) echo >>$LAB/races.$BUILD
  turn=$(($(wc -l <$LAB/races.$BUILD) + (BUILD > 21 ? 2 : 0)))
  [ $BUILD -lt {INTERMITTENT_FROM} ] || [ $((turn % 3)) != 0 ] || {{ echo "race.cpp:9: torn"; exit 1; }} ;;
esac"#
    )
}

/// All that a side run must leave alone.
fn record(farm: &Farm, night: &GateReport) -> String {
    let histories = ["steady", "racy"].map(|case| format!("{:?}", farm.history(case)));
    let again =
        farm.gfxfarm(&format!("gate {} --dry-run --json -", night.run)).json::<GateReport>();
    format!("{histories:?} {:?} {:?}", farm.job_metrics(), again.baseline)
}

/// A pull request that mends everything, one that is tried on one case, and a case run many times.
fn run_side_runs(lab: &Lab, farm: &Farm, day: u32) {
    lab.miopen_build("proposed", &[1], "");
    lab.script("proposed/check", &format!("# {day}"));
    let change = farm.submit(&format!("--build proposed --change {day} --commit abc{day}"));
    farm.gate(&format!("{change} --baseline main --wait"), 0);
    let quick = farm.submit("--build proposed --change quick --case steady");
    assert!(
        !farm
            .gate(&format!("{quick} --baseline main --wait"), 0)
            .changes
            .contains_key(&Change::Vanished)
    );
    farm.run("--build main@v1 --case racy --repeat 2").expect(Verdict::Passed);
}

#[test]
fn each_thing_that_lands_is_traced_to_its_build_and_no_side_run_touches_the_record() {
    let (lab, receiver) = (Lab::new(), Receiver::reluctant());
    let mut farm = Farm::with_webhook(&lab, &receiver);
    farm.gpu_agents(Gpu::GFX1100, &["navi"]);
    let cases = [("steady", "${build}/check steady"), ("racy", "${build}/check racy")];
    let convolutions = r#"  - {name: net, kind: conv, runner: miopen, cases: "${build}/net.txt"}"#;
    let suites = lab.suite("checks", "", &cases) + convolutions;
    lab.write("job.yaml", format!("name: nightly\ntargets: [gfx1100]\nsuites:\n{suites}"));
    farm.gfxfarm(&format!("schedule add nightly job.yaml {NEVER} --channel main")).expect(0);

    let mut nights = Vec::new();
    for day in 1..=14 {
        for number in (day - 1) * BUILDS_A_DAY + 1..=day * BUILDS_A_DAY {
            let speed = if number >= SLOW_FROM { "ms=1400" } else { "" };
            lab.miopen_build(&format!("v{number}"), &[1], speed);
            farm.publish(number, &check());
        }
        let night = farm.nightly();
        if [4, 5, 8, 12].contains(&day) {
            let before = record(&farm, &night);
            run_side_runs(&lab, &farm, day);
            assert_eq!(record(&farm, &night), before, "day {day}");

            // An old good build, by its name and by its files.
            let old = farm.run(if day % 2 == 0 { "--build main@v2" } else { "--build v5" });
            farm.gate(old.expect(Verdict::Passed).run.as_str(), 0);
            let failing = r#"gfxfarm_last_gate_verdict{job="nightly",verdict="failed"} 1"#;
            assert_has(farm.job_metrics().join("\n"), failing);
        }
        if day == 5 {
            let history = farm.history("steady").remove(0);
            let turn = [history.last_passing, history.first_failing]
                .map(|it| it.unwrap().version.unwrap());
            assert_eq!((turn, history.untested_builds), (["v9", "v12"].map(String::from), Some(2)));
            farm.ended_bisection(&night.run, "steady");
            assert_has(farm.gfxfarm("history steady").expect(0).stdout, "was broken by main@v11");
        }
        nights.push(night);
    }

    let initial = |night: &GateReport| night.verdict.unwrap().to_string().remove(0);
    assert_eq!(String::from_iter(nights.iter().map(initial)), "pppffppfffffff");
    let baseline = |day: usize| nights[day - 1].baseline_builds[0].name();
    assert_eq!([4, 5, 6, 8, 14].map(baseline), ["v9", "v9", "v9", "v21", "v21"]);
    assert_eq!(changes(&nights[13]), [(Change::NewFailure, 1), (Change::Slower, 1)]);

    let traced = |day: usize, case| farm.ended_bisection(&nights[day - 1].run, case);
    let (regression, race, slowdown) =
        (traced(4, "steady"), traced(8, "racy"), traced(11, CONVOLUTION));
    assert_eq!(
        [&regression, &race, &slowdown].map(ends),
        [["v10", "v11"], ["v19", "v20"], ["v30", "v31"]]
    );
    assert_has(&race.notes[0], "intermittent");
    assert_has(&race.notes[0], "99% sure");
    assert_has(&slowdown.notes[0], "(+40.0%)");
    let again = [traced(5, "steady"), traced(14, "racy"), traced(14, CONVOLUTION)];
    assert_eq!(
        again.map(|it| it.id),
        [regression, race, slowdown].map(|it| it.id),
        "each is traced once"
    );

    let morning = &nights[3].run;
    let report = farm.gfxfarm(&format!("report {morning}")).expect(1).stdout;
    let gate =
        farm.gfxfarm(&format!("gate {morning} --dry-run --markdown gate.md")).expect(1).stdout;
    for text in [
        report,
        gate,
        lab.read("gate.md"),
        Visitor::of(&farm.url).page(&format!("/runs/{morning}")),
    ] {
        assert_has(&text, "main@v12");
        assert_has(&text, "main@v11 (commit c0ffee11)");
        assert_has(&text, "https://example.com/11");
    }
    eventually("the webhook has heard", || receiver.accepted("bisection.ended").len() == 3);
    for kind in ["run.finished", "gate.decided"] {
        assert_eq!(receiver.accepted(kind)[0].body["data"]["builds"][0]["version"], "v3");
    }

    let builds: Vec<ChannelBuild> = farm.gfxfarm("channels main --json -").expect(0).json();
    let verdicts = [9, 11, 12].map(|number| builds[number - 1].verdict);
    assert_eq!(
        (builds.len(), verdicts),
        (42, [Some(Verdict::Passed), None, Some(Verdict::Failed)])
    );
}
