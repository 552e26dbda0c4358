//! A volunteer's agent gives way to its owner, on a synthetic desktop.

use std::fs;
use std::time::Instant;

use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::result::Outcome::{Interrupted, Passed};
use gfxfarm_jobs::wire::Condition;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::devices::{host, kernel_says};
use crate::farm::{Farm, is_alive, scripts, until};

const CARD: &str = "sys/class/drm/renderD128/device";
const FLAGS: [&str; 8] = [
    "--volunteer",
    "--unconfined",
    "--quiet-time",
    "1s",
    "--device",
    "0000:03:00.0",
    "--probe",
    "echo >> probed",
];

fn desktop(flags: &[&str]) -> Farm {
    let mut farm = host(&[&FLAGS, flags].concat());
    let loginctl = "#!/bin/sh\n[ $1 = show-seat ] && echo ActiveSession=2 || cat session\n";
    farm.write("bin/loginctl", loginctl);
    farm.write("session", "IdleHint=no\nLockedHint=no\n");
    let path = format!("{}:{}", farm.path("bin").display(), std::env::var("PATH").unwrap());
    farm.env.push(("PATH", path));
    farm
}

fn started(mut farm: Farm) -> Farm {
    farm.start();
    ready(&farm);
    farm
}

fn ready(farm: &Farm) {
    farm.shows(|condition| *condition == Condition::Ready);
}

/// Starts a case that does this and then never ends.
fn occupy(farm: &mut Farm, script: &str) -> LeaseId {
    let _ = fs::remove_file(farm.path("pid"));
    let lease = farm.begin(&scripts(&[&format!("echo $$ > $SITE/pid; {script} sleep 600")]));
    farm.read("pid");
    lease
}

#[track_caller]
fn stands_aside(farm: &Farm, lease: &LeaseId, words: &str) {
    let reported = farm.reported(lease);
    assert_eq!(reported.outcomes(), [Interrupted]);
    assert!(reported.gave_back().contains(words), "{reported:?}");
}

#[test]
fn pause_frees_the_gpu_costs_no_attempt_and_outlasts_a_restart() {
    let mut farm = started(desktop(&[]));
    let lease = occupy(&mut farm, "");
    until(|| farm.control("status").contains("running the suite suite"));
    assert!(farm.control("pause").contains("its owner has paused it"));
    assert!(!is_alive(&farm.read("pid")));
    stands_aside(&farm, &lease, "paused");

    farm.stop(Signal::SIGINT);
    assert!(farm.control("status").contains("not running, and stays paused"));
    farm.start();
    farm.paused_for("its owner");
    assert_eq!(fs::read(farm.path("probed")).unwrap().len(), 1, "no probe ran while paused");
    farm.control("resume");
    until(|| fs::read(farm.path("probed")).unwrap().len() == 2);
    assert_eq!(farm.run(&scripts(&["true"])).outcomes(), [Passed]);
    assert_eq!(farm.controller.wait_for(|books| Some(books.polls.last()?.devices.len())), 1);
}

#[test]
fn work_stops_on_battery_and_in_the_heat_and_comes_back() {
    let mut farm = desktop(&["--max-temperature", "80"]);
    farm.write("sys/class/power_supply/mouse/scope", "Device\n");
    farm.write("sys/class/power_supply/mouse/status", "Discharging\n");
    farm = started(farm);
    for (file, bad, good, words) in [
        ("sys/class/power_supply/BAT0/status", "Discharging", "Charging", "battery"),
        (&format!("{CARD}/hwmon/hwmon0/temp1_input"), "81000", "80000", "--max-temperature"),
    ] {
        let lease = occupy(&mut farm, "");
        farm.write(file, bad);
        stands_aside(&farm, &lease, words);
        farm.paused_for(words);
        farm.write(file, good);
        ready(&farm);
    }
}

#[test]
fn a_game_counts_as_a_load_and_a_compositor_on_a_card_stuck_at_100_does_not() {
    let mut farm = desktop(&[]);
    farm.write(&format!("{CARD}/gpu_busy_percent"), "100\n");
    // No process has this number.
    fs::create_dir_all(farm.path("proc/5000000/fd")).unwrap();
    std::os::unix::fs::symlink("/dev/dri/renderD128", farm.path("proc/5000000/fd/7")).unwrap();
    let draw = |farm: &Farm, nanoseconds: u128| {
        let client = "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t9\ndrm-engine-gfx:\t";
        farm.write("proc/5000000/fdinfo/new", &format!("{client}{nanoseconds} ns\n"));
        fs::rename(farm.path("proc/5000000/fdinfo/new"), farm.path("proc/5000000/fdinfo/7"))
            .unwrap();
    };
    let began = Instant::now();
    let draw_until = |farm: &Farm, percent: u128, words: &str| {
        until(|| {
            draw(farm, began.elapsed().as_nanos() * percent / 100);
            fs::read_to_string(farm.path("state/status.json")).is_ok_and(|it| it.contains(words))
        });
    };
    farm.start();
    draw_until(&farm, 2, "idle");
    let lease = occupy(&mut farm, "");
    draw_until(&farm, 90, "another program");
    stands_aside(&farm, &lease, "another program");
    ready(&farm);

    farm.write("sys/class/kfd/kfd/proc/5000000/queues/0/gpuid", "0");
    farm.paused_for("another program");
    farm.write(&format!("{CARD}/gpu_busy_percent"), "1\n");
    ready(&farm);
}

#[test]
fn a_display_card_waits_for_an_idle_desktop_takes_no_drill_and_stays_paused_after_a_reset() {
    let mut farm = desktop(&[]);
    farm.write(&format!("{CARD}/drm/card1/card1-DP-1/status"), "connected\n");
    farm.start();
    farm.paused_for("the desktop is in use");
    assert!(farm.controller.with(|books| books.polls.last().unwrap().devices[0].drives_display));
    farm.write("session", "IdleHint=no\nLockedHint=yes\n");
    ready(&farm);

    farm.files =
        Some(farm.tree(&[("cases.txt", b"conv -n 1 -c 1 -H 4 -W 4 -k 1 -y 1 -x 1 -F 1\n")]));
    let drill = json!({"kind": "conv", "runner": "builtin", "cases": "cases.txt",
        "drill": [{"case": "*", "fault": "stall"}]});
    let refused = farm.list(&drill);
    assert!(refused.gave_back().contains("takes no drill"), "{refused:?}");

    let lines = [
        kernel_says(7, "SMU is resuming..."),
        kernel_says(3, "ring gfx_0.0.0 timeout, signaled seq=1 in process tax-return pid 7"),
        kernel_says(3, "GPU reset begin!"),
    ];
    let writes = format!("{{ {}; }} > lines", lines.join("; ").replace(" >> $SITE/kmsg", ""));
    let ran = farm.run(&scripts(&[&format!("{writes}; cat lines >> $SITE/kmsg; sleep 600")]));
    let kernel = farm.evidence(ran.last()).kernel_log;
    assert_eq!(kernel.len(), 2, "{kernel:?}");
    assert!(!format!("{kernel:?}{:?}", ran.last()).contains("tax-return"));
    farm.paused_for("was reset");
    farm.stop(Signal::SIGINT);
    farm.start();
    farm.paused_for("was reset");
    farm.control("resume");
    ready(&farm);
}

#[test]
fn chosen_hours_close_the_machine_or_open_a_display_card() {
    let today = jiff::Timestamp::now().as_second() / 86400;
    let in_three_days = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"][today as usize % 7];
    let mut closed = desktop(&["--hours", &format!("{in_three_days} 08:00-09:00")]);
    closed.start();
    closed.paused_for("its hours are");

    let open = desktop(&["--hours", "00:00-24:00"]);
    open.write(&format!("{CARD}/drm/card1/card1-DP-1/status"), "connected\n");
    started(open);
}

#[test]
fn a_shard_that_breaks_a_cap_goes_back_and_blames_no_case() {
    let mut farm = started(desktop(&["--max-disk", "2MB", "--max-memory", "30MB"]));
    let lease = occupy(&mut farm, "head -c 3000000 /dev/zero > big;");
    stands_aside(&farm, &lease, "--max-disk");
    let lease = occupy(&mut farm, "dd if=/dev/zero bs=40M count=1 |");
    stands_aside(&farm, &lease, "--max-memory");
}

#[test]
fn choices_that_cannot_be_kept_are_refused() {
    for flag in [
        ["--reboot-command", "true"],
        ["--reset-command", "true"],
        ["--device", "gfx9999"],
        ["--headless", "0000:09:00.0"],
        ["--max-bandwidth", "5"],
        ["--max-disk", "20"],
        ["--hours", "late"],
    ] {
        let output = desktop(&flag).command().output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(flag[0]), "{output:?}");
    }
}

#[test]
fn a_case_is_charged_nothing_for_time_in_which_the_agent_stood_still() {
    let mut farm = started(desktop(&[]));
    let script = "echo $$ > $SITE/pid; until [ -e $SITE/go ]; do sleep 0.05; done";
    let lease =
        farm.begin(&crate::farm::with(scripts(&[script]), "timeouts", json!({"case": "6s"})));
    farm.read("pid");
    farm.signal(Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(7));
    farm.signal(Signal::SIGCONT);
    farm.control("status");
    farm.write("go", "");
    assert_eq!(farm.reported(&lease).outcomes(), [Passed]);
}

#[test]
fn a_desktop_from_startx_is_in_use_though_its_terminal_is_idle() {
    let mut farm = desktop(&[]);
    farm.write(&format!("{CARD}/drm/card0/card0-DP-1/status"), "connected\n");
    farm.write("session", "Type=tty\nIdleHint=yes\nLockedHint=no\n");
    farm.start();
    farm.paused_for("in use");
    farm.write("session", "Type=x11\nIdleHint=yes\nLockedHint=no\n");
    ready(&farm);
}
