//! What a volunteer's agent costs while it waits for work.

use std::fs;
use std::time::Duration;

use gfxfarm_jobs::wire::DeviceState;
use nix::sys::signal::Signal;

use crate::harness::{Farm, Gpu, Lab};
use crate::{Figures, megabytes, timed};

/// The unit of the times in /proc.
const TICKS_A_SECOND: f64 = 100.0;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.agent("desk", &format!("--volunteer {}", lab.host("desk", &[Gpu::GFX1100])));
    // It has worked before, as an idle agent usually has.
    lab.write("job.yaml", "name: j\nsuites: [{name: s, kind: command, cases: {a: ['true']}}]");
    assert_eq!(farm.run("").counts.passed, 1);
    farm.await_state("desk", DeviceState::Idle);

    let process = farm.agents["desk"].id();
    let read = |file| fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    // User and system time, its own and its children's.
    let ticks = || -> f64 {
        let stat = read("stat");
        let fields = stat.rsplit(')').next().unwrap().split_whitespace();
        fields.skip(11).take(4).map(|field| field.parse::<f64>().unwrap()).sum()
    };
    let before = ticks();
    let (seconds, ()) = timed(|| std::thread::sleep(Duration::from_secs(60)));
    let share = (ticks() - before) / TICKS_A_SECOND / seconds;
    figures.at_most("an idle agent's use of a core, over a minute", 100.0 * share, "%", 0.5);
    let status = read("status");
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    let kibibytes: u64 = resident.split_whitespace().next().unwrap().parse().unwrap();
    figures.at_most("an idle agent's resident memory", megabytes(kibibytes << 10), "MB", 30.0);

    let script = "{name: s, kind: command, cases: {a: [sh, -c, \"trap '' TERM; sleep 600\"]}}";
    lab.write("job.yaml", format!("name: j\nsuites: [{script}]"));
    farm.submit("");
    std::thread::sleep(Duration::from_secs(2));
    farm.await_state("desk", DeviceState::Busy);
    let (seconds, _) = timed(|| lab.gfxfarm("agent pause --state desk").expect(0));
    figures.at_most("pause, of a test that ignores TERM", seconds, "s", 5.0);
    farm.stop_agent("desk", Signal::SIGINT);
}
