//! Is the build or the machine at fault? Real agents on made-up GPUs.

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::report::{Status, Verdict};
use gfxfarm_jobs::wire::DeviceState;

use crate::harness::{
    Farm, Gpu, HANG, HANG_LINE, Lab, RUNTIME_HANG, assert_has, numbered, outcomes, places,
};

fn quarantined(farm: &Farm) -> Vec<String> {
    let devices = farm.devices().into_iter().filter(|it| it.state == DeviceState::Quarantined);
    devices.map(|device| device.agent.to_string()).collect()
}

#[test]
fn a_softmax_that_hangs_the_gpu_once_is_flaky_and_the_run_passes() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a", "b"]);
    let softmax = format!("[ $GFXFARM_ATTEMPT != 1 ] || {{ echo reducing; {HANG_LINE}; {HANG}; }}");
    let mut cases = numbered(6, "true");
    cases.push(("softmax".into(), &softmax));
    // Only the kernel log can end the case in time.
    lab.job("timeouts: {case: 1h}", &cases);
    let results = farm.run("").expect(Verdict::Passed);

    assert_eq!((results.counts.passed, results.counts.flaky), (6, 1));
    let softmax = results.case("softmax", Status::Flaky);
    assert_eq!(softmax.attempts[0].fault, Some(Fault::GpuHang));
    assert_ne!(places(softmax)[0], places(softmax)[1]);
    assert_eq!(quarantined(&farm), [""; 0]);
    let evidence = farm.gfxfarm(&format!("logs {} softmax", results.run)).expect(0).stdout;
    for part in ["\nreducing\n", "MES failed to respond", "61 °C"] {
        assert_has(&evidence, part);
    }
}

#[test]
fn a_case_far_beyond_its_usual_time_is_stopped_early_and_that_alone_never_fails_it() {
    let lab = Lab::new();
    let slow_once = format!("! rm $LAB/slow 2>/dev/null || {HANG}");
    lab.job("timeouts: {case: 1h}\nretry: {attempts: 1}", &[("quick", &slow_once)]);
    lab.run("--cpu-agents 1 --state state").expect(Verdict::Passed);

    lab.write("slow", "");
    let results = lab.run("--cpu-agents 1 --state state").expect(Verdict::Passed);
    assert_eq!(outcomes(&results.cases[0]), ["timed_out", "passed"]);
}

#[test]
fn a_harmless_kernel_line_or_another_devices_fault_blames_nobody() {
    let lab = Lab::new();
    let noise = "printf '%s\\n' \"4,1,1,-;amdgpu $GFXFARM_DEVICE: SMU driver if version not matched\" \
                 '3,2,2,-;amdgpu 0000:77:00.0: [gfxhub] page fault (src_id:0 ring:24 vmid:8)' \
                 >>$LAB/local.kmsg; sleep 1";
    lab.job("", &[("calm", noise)]);
    lab.run(&lab.host("local", &[Gpu::GFX1100])).case("calm", Status::Passed);
}

#[test]
fn a_sick_pool_is_named_and_the_other_targets_results_stand() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1151, &["sick-1", "sick-2", "sick-3"]);
    farm.gpu_agents(Gpu::GFX1100, &["well"]);
    // A hash stands for chance, so that every run of this test sees the same faults.
    let draw = "$(echo $CASE $GFXFARM_ATTEMPT | cksum | cut -d' ' -f1)";
    let script =
        format!("[ $GFXFARM_AGENT = well ] || [ $(({draw} % 10)) -ge 3 ] || {RUNTIME_HANG}");
    lab.job("retry: {fault_budget: 3}", &numbered(40, &script));
    let results = farm.run("").expect(Verdict::Inconclusive);

    assert_eq!(results.counts.failed, 0);
    assert_has(results.target("gfx1151").reasons.join("\n"), "gfx1151:40/linux");
    let well = results.target("gfx1100");
    assert_eq!((well.verdict, well.counts.passed), (Some(Verdict::Passed), 40));
}

#[test]
fn a_device_that_breaks_is_quarantined_the_run_passes_and_it_returns_once_well() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "--quarantine-wait 1s");
    farm.gpu_agents(Gpu::GFX1100, &["a", "b", "bad"]);
    let script = format!(
        "if [ $GFXFARM_AGENT = bad ]; then touch $LAB/bad.sick; {RUNTIME_HANG}; fi; \
         until [ -e $LAB/bad.sick ]; do sleep 0.05; done"
    );
    lab.job("", &numbered(12, &script));
    let results = farm.run("").expect(Verdict::Passed);

    farm.await_state("bad", DeviceState::Quarantined);
    let attempts = results.cases.iter().flat_map(|case| &case.attempts);
    let on_bad: Vec<_> = attempts.filter(|attempt| attempt.agent.as_str() == "bad").collect();
    assert!(!on_bad.is_empty() && on_bad.iter().all(|attempt| !attempt.counted), "{on_bad:?}");
    std::fs::remove_file(lab.path("bad.sick")).unwrap();
    farm.await_state("bad", DeviceState::Idle);
}

#[test]
fn a_lone_device_that_begins_to_miscalculate_does_not_fail_the_build() {
    let lab = Lab::new();
    lab.job("", &numbered(3, "touch $LAB/local.sick; exit 1"));
    let results = lab.run(&lab.host("local", &[Gpu::GFX1100])).expect(Verdict::Inconclusive);
    assert_eq!((results.counts.failed, results.counts.not_run), (0, 3));
}

#[test]
fn a_case_that_skips_because_its_gpu_has_gone_is_tried_elsewhere() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a", "b"]);
    let program = r#"case $* in *list_tests*) printf 'Gpu.\n  Works\n'; exit;; esac
        echo '[ RUN      ] Gpu.Works'; result='       OK '
        if [ $GFXFARM_ATTEMPT = 1 ]; then
            printf 't.cc:1: Skipped\nno ROCm-capable device is detected\n'; result='  SKIPPED '
        fi
        echo "[$result] Gpu.Works (0 ms)"; echo '[==========] 1 test from 1 test suite ran.'"#;
    lab.script("tests", program);
    lab.write("job.yaml", "name: test\nsuites: [{name: s, kind: gtest, program: ./tests}]");
    let results = farm.run("").expect(Verdict::Passed);
    assert_eq!(results.case("Gpu.Works", Status::Flaky).attempts[0].fault, Some(Fault::NoDevice));
}

#[test]
fn a_device_that_passes_its_probe_but_gets_answers_wrong_is_an_outlier() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a", "b", "bad"]);
    let script = "if [ $GFXFARM_AGENT = bad ]; then echo >>$LAB/wrong; exit 1; fi; \
                  until [ -e $LAB/wrong ] && [ $(wc -l <$LAB/wrong) -ge 3 ]; do sleep 0.05; done";
    lab.job("", &numbered(30, script));
    farm.run("").expect(Verdict::Passed);
    assert_eq!(quarantined(&farm), ["bad"]);
}

#[test]
fn a_case_that_hangs_every_device_is_failed_after_two() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a", "b", "c"]);
    let killer = format!("{HANG_LINE}; {HANG}");
    lab.job("retry: {attempts: 5}", &[("good", "true"), ("killer", &killer)]);
    let results = farm.run("").expect(Verdict::Failed);

    results.case("killer", Status::Failed);
    assert_eq!((lab.starts("killer"), results.counts.passed), (2, 1));
    assert_eq!(quarantined(&farm), [""; 0]);
}

#[test]
fn a_build_that_crashes_everything_fails_quickly_and_quarantines_nothing() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a", "b", "c"]);
    lab.job("", &numbered(300, "kill -SEGV $$"));
    let results = farm.run("").expect(Verdict::Failed);

    assert!(results.counts.not_run >= 150, "{}", results.counts);
    assert_eq!(quarantined(&farm), [""; 0]);
}

#[test]
fn a_reset_of_one_gpu_costs_its_neighbours_case_no_attempt() {
    let lab = Lab::new();
    let host = lab.host("local", &[Gpu::GFX1100, Gpu::GFX1151]);
    let script = format!(
        "[ ! -e $LAB/reset ] || exit 0; \
         if [ $GFXFARM_DEVICE = 0000:03:00.0 ]; then \
           until [ -e $LAB/neighbour ]; do sleep 0.05; done; {HANG_LINE}; \
           echo \"3,2,2,-;amdgpu $GFXFARM_DEVICE: amdgpu: GPU reset begin!\" >>$LAB/local.kmsg; \
           touch $LAB/reset; {HANG}; \
         fi; \
         touch $LAB/neighbour; until [ -e $LAB/reset ]; do sleep 0.05; done; {RUNTIME_HANG}"
    );
    lab.job("retry: {attempts: 1}", &[("work", &script)]);
    let results = lab.run(&host);
    assert_eq!(results.target("gfx1151").verdict, Some(Verdict::Passed), "{}", results.text);
    assert_eq!(results.target("gfx1100").counts.failed, 1);
}
