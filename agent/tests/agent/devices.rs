//! Hangs and health, on two synthetic GPUs whose kernel log is a file.

use std::fs;
use std::process::Command;

use gfxfarm_jobs::fault::Fault;
use gfxfarm_jobs::result::Outcome::{Failed, Interrupted, Passed, TimedOut};
use gfxfarm_jobs::wire::{Condition, Order};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::farm::{Farm, scripts, until, with};

const GPU: &str = "0000:03:00.0";
const NEIGHBOUR: &str = "0000:07:00.0";
/// Fails while the file `sick` exists, and notes each call.
const PROBE: &str = "echo >> probed-$GFXFARM_DEVICE; ! [ -e sick ] || { echo no answer; exit 1; }";

pub fn host(flags: &[&str]) -> Farm {
    let mut farm = Farm::new(
        &[&["--sysfs", "sys", "--kernel-log", "kmsg", "--cool-down", "100ms"], flags].concat(),
    );
    for (node, bus) in [(1, 3), (2, 7)] {
        let properties = format!(
            "simd_count 192\nsimd_per_cu 2\ngfx_target_version 110000\nlocation_id {}\ndrm_render_minor {}\n",
            bus << 8,
            127 + node
        );
        farm.write(&format!("sys/class/kfd/kfd/topology/nodes/{node}/properties"), &properties);
    }
    farm.write("kmsg", "3,1,1,-;amdgpu 0000:03:00.0: GPU reset(1) failed\n");
    farm.device = GPU;
    farm
}

fn gpus(flags: &[&str]) -> Farm {
    let mut farm = host(&[&["--probe", PROBE], flags].concat());
    farm.start();
    for device in [NEIGHBOUR, GPU] {
        farm.device = device;
        assert_eq!(farm.settled(None), Condition::Ready);
    }
    farm
}

/// A command that makes the kernel seem to say this of the GPU on a bus.
pub fn kernel_says(bus: u8, text: &str) -> String {
    format!("echo '3,2,2,-;amdgpu 0000:0{bus}:00.0: amdgpu: {text}' >> $SITE/kmsg")
}

fn hang() -> String {
    format!("{}; sleep 600", kernel_says(3, "MES failed to respond to msg=REMOVE_QUEUE"))
}

fn probes(farm: &Farm, device: &str) -> usize {
    fs::read(farm.path(&format!("probed-{device}"))).map_or(0, |lines| lines.len())
}

#[test]
fn a_hang_in_the_kernel_log_ends_the_case_and_keeps_the_evidence() {
    let mut farm = gpus(&[]);
    farm.write("sys/module/amdgpu/version", "6.19.4\n");
    farm.write("sys/class/drm/renderD128/device/hwmon/hwmon3/temp1_input", "71000\n");
    farm.write("sys/class/drm/renderD128/device/devcoredump/data", "registers");
    let ran = farm.run(&scripts(&[
        "test $ROCR_VISIBLE_DEVICES = 0",
        &format!("echo launching; {}", hang()),
        "true",
    ]));
    assert_eq!(
        (ran.outcomes(), ran.last().fault()),
        (vec![Passed, TimedOut], Some(Fault::GpuHang))
    );
    assert_eq!((&ran.close.broke, probes(&farm, GPU)), (&None, 2));

    let evidence = farm.evidence(ran.last());
    assert!(
        evidence.output.starts_with("launching\n") && evidence.kernel_log[0].contains("MES failed")
    );
    assert_eq!(
        (evidence.samples[0].celsius, &*evidence.versions["driver"]),
        (Some(71.0), "6.19.4")
    );
    assert_eq!(farm.blob(evidence.core_dump.unwrap()), b"registers");
}

#[test]
fn a_fault_is_charged_even_if_the_program_exits_0_at_once() {
    let mut farm = gpus(&[]);
    let ran = farm.run(&scripts(&[&kernel_says(3, "[gfxhub] page fault (src_id:0)"), "true"]));
    assert_eq!((ran.results.len(), ran.last().fault()), (1, Some(Fault::GpuMemoryFault)));
}

#[test]
fn what_the_kill_brings_on_labels_a_silent_timeout() {
    let mut farm = gpus(&[]);
    let mut time_out =
        |script: &str| farm.run(&with(scripts(&[script]), "timeouts", json!({"case": "2s"})));
    let unexplained = time_out("sleep 600");
    assert_eq!(unexplained.last().fault(), None);
    assert!(unexplained.last().reason().unwrap().contains("whether the host or the GPU was stuck"));
    let reset = format!(
        "last() {{ {}; }}; trap last TERM; sleep 600 & wait",
        kernel_says(3, "Queue preemption failed")
    );
    assert_eq!(time_out(&reset).last().fault(), Some(Fault::GpuHang));
}

#[test]
fn harmless_lines_and_other_gpus_faults_disturb_nothing() {
    let mut farm = gpus(&[]);
    let ran = farm.run(&scripts(&[
        &kernel_says(3, "SMU is resuming..."),
        &kernel_says(7, "[gfxhub] page fault (src_id:0)"),
        "false",
    ]));
    assert_eq!((ran.outcomes(), ran.last().fault()), (vec![Passed, Passed, Failed], None));
    // Each is probed once since its start: the idle one for its fault, this one for the failed case.
    until(|| probes(&farm, NEIGHBOUR) == 2);
    assert_eq!(probes(&farm, GPU), 2);
    farm.run(&scripts(&[&kernel_says(3, "SMU is resuming..."), "true"]));
    assert_eq!(probes(&farm, GPU), 2);
}

#[test]
fn a_case_that_a_neighbours_reset_stalls_is_a_victim() {
    let mut farm = gpus(&[]);
    let victim =
        format!("{}; echo unspecified launch failure; exit 1", kernel_says(7, "GPU reset begin!"));
    let ran = farm.run(&scripts(&[&victim]));
    assert_eq!((ran.outcomes(), ran.last().fault()), (vec![Interrupted], None));
}

#[test]
fn a_device_that_fails_its_probe_is_sick_until_it_passes_one_that_was_ordered() {
    let mut farm = gpus(&[]);
    let ran = farm.run(&scripts(&[&format!("touch $SITE/sick; {}", hang())]));
    let reason = "the probe exited with code 1: no answer".to_owned();
    assert_eq!(ran.close.broke.as_ref(), Some(&reason));
    farm.order(Order::Probe { ticket: 1 });
    assert_eq!(farm.settled(Some(1)), Condition::Sick { reason });
    fs::remove_file(farm.path("sick")).unwrap();
    farm.order(Order::Probe { ticket: 2 });
    assert_eq!(farm.settled(Some(2)), Condition::Ready);
}

#[test]
fn the_owners_reset_comes_before_the_reboot_and_a_start_never_reboots() {
    let reset = "echo $GFXFARM_DEVICE > reset; [ -e beyond-help ] || rm sick";
    let mut farm = gpus(&["--reset-command", reset, "--reboot-command", "echo >> rebooted"]);
    let breaks = scripts(&[&format!("touch $SITE/sick; {}", hang())]);
    assert_eq!((farm.run(&breaks).close.broke, farm.read("reset")), (None, GPU.to_owned()));
    assert!(!farm.path("rebooted").exists());

    farm.write("beyond-help", "");
    assert!(farm.run(&breaks).close.broke.is_some());
    farm.read("rebooted");
    farm.stop(Signal::SIGTERM);
    farm.start();
    assert!(matches!(farm.settled(None), Condition::Sick { .. }));
    farm.stop(Signal::SIGTERM);
    assert_eq!(fs::read(farm.path("rebooted")).unwrap().len(), 1);
}

#[test]
fn a_probe_that_hangs_fails_at_its_deadline() {
    let mut farm = host(&["--probe", "sleep 600", "--probe-timeout", "300ms"]);
    farm.start();
    assert_eq!(
        farm.settled(None),
        Condition::Sick { reason: "the probe did not end within 300ms".into() }
    );
}

#[test]
fn idle_probes_leave_a_sleeping_gpu_asleep() {
    let mut farm = host(&["--probe", PROBE, "--probe-interval", "1ms"]);
    farm.write("sys/class/drm/renderD128/device/power/runtime_status", "suspended\n");
    farm.start();
    farm.settled(None);
    until(|| probes(&farm, NEIGHBOUR) >= 3);
    assert_eq!(probes(&farm, GPU), 1);
}

#[test]
fn a_host_without_rocm_proves_itself_with_a_build_and_keeps_that_for_later_probes() {
    let probe = r#"[ -e "$ROCM_PATH/probe" ] || exit 69; "$ROCM_PATH/probe""#;
    let mut farm = host(&["--probe", probe, "--cache-size", "1KB"]);
    farm.start();
    let build = |farm: &Farm, code: u8| {
        let probe = format!("#!/bin/sh\nexit {code}");
        farm.tree(&[("probe", probe.as_bytes()), ("lib/libamdhip64.so", &[0; 600])])
    };
    let (broken, good) = (build(&farm, 1), build(&farm, 0));

    farm.build = Some(broken.clone());
    assert!(farm.list(&scripts(&["true"])).gave_back().contains("the build's did not work"));
    let condition = farm.settled(None);
    assert!(
        matches!(condition, Condition::Unproven { rejected_builds, .. } if rejected_builds == [broken.digest()])
    );
    farm.build = Some(good);
    assert_eq!(farm.run(&scripts(&["true"])).outcomes(), [Passed]);

    // The cache has room for one build, and the broken one cannot fail a working device's probe.
    farm.build = Some(broken);
    assert_eq!(farm.run(&scripts(&[&hang()])).close.broke, None);
    farm.stop(Signal::SIGINT);
    farm.start();
    assert_eq!(farm.settled(None), Condition::Ready);
}

#[test]
fn the_runtime_that_a_program_really_loaded_is_recorded() {
    let mut farm = gpus(&[]);
    // Any mapped file of that name will do, so a copy of the shell stands in for the library.
    let ran = farm.run(&scripts(&[
        "cp /bin/sh $SITE/libamdhip64.so.7; $SITE/libamdhip64.so.7 -c 'sleep 2; true'",
    ]));
    assert!(ran.close.runtime.unwrap().ends_with("/libamdhip64.so.7"));
}

#[test]
fn doctor_names_each_gap_with_its_remedy() {
    let farm = host(&[]);
    let mut doctor = Command::new(env!("CARGO_BIN_EXE_gfxfarm-agent"));
    doctor.env_clear().env("HSA_OVERRIDE_GFX_VERSION", "11.0.0").env("ROCR_VISIBLE_DEVICES", "0");
    let output = doctor
        .args(["doctor", "--probe", "exit 1", "--sysfs"])
        .arg(farm.path("sys"))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    let text = String::from_utf8(output.stdout).unwrap();
    for words in [
        "0000:03:00.0  gfx1100  96 CUs",
        "0000:07:00.0 (gfx1100): hidden by ROCR_VISIBLE_DEVICES",
        "warning  environment: HSA_OVERRIDE_GFX_VERSION is set",
        "CAP_SYSLOG",
        "the groups `render` and `video`",
        "problem  0000:03:00.0 probe: the probe exited with code 1",
    ] {
        assert!(text.contains(words), "{words} in\n{text}");
    }
}
