//! One controller under a made-up fleet, on loopback: its size, its pace and what it stores.

mod crowd;
pub mod failures;
pub mod table;

use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use gfxfarm_jobs::report::{Report, Verdict};
use gfxfarm_jobs::wire::DeviceState;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

use self::crowd::{Crowd, Script};
use crate::harness::{Farm, Lab, PostgresServer, SQLITE, eventually};
use crate::{Figures, median, megabytes, timed};

const AGENTS: usize = 10_000;
/// Cases so long that each is a shard of its own.
const FLEET: Script =
    Script { agents: AGENTS, arch: "gfx1100", cases: AGENTS, seconds: |_| 400.0, fails: |_| false };
/// Half the default, so twice the heartbeats and half the slack.
const LEASE: Duration = Duration::from_secs(30);
const STORED_RUNS: usize = 30;

/// 10,000 agents hold a lease each while they all reconnect, and again while the controller restarts.
pub fn fleet(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, &format!("{SQLITE} --lease-time {}s", LEASE.as_secs()));
    let (seconds, crowd) = timed(|| gather(&farm, FLEET));
    figures.show("10000 agents join at once", seconds, "s");
    crowd.let_shards_finish(false);
    let run = submit(&lab, &farm, FLEET);
    let seconds =
        timed(|| eventually("all have a lease", || crowd.tally().leased.load(Relaxed) >= AGENTS)).0;
    figures.show("  each has a lease, after a submission", seconds, "s");

    let (mut peak, mut offline) = (0, 0);
    for (wave, what) in
        [(1, "  all are back, after a cut"), (2, "  all are back, after SIGKILL and a restart")]
    {
        crowd.disconnect();
        if wave == 2 {
            farm.kill_controller();
            farm.start_controller();
        }
        crowd.connect(wave);
        figures.show(what, timed(|| await_wave(&farm, FLEET, wave)).0, "s");
        let before = cpu_seconds(&farm);
        sleep(LEASE + LEASE / 6);
        let share = (cpu_seconds(&farm) - before) / (LEASE + LEASE / 6).as_secs_f64();
        figures.show("    the controller's share of a core, holding them", 100.0 * share, "%");
        offline += farm.devices().iter().filter(|device| device.state != DeviceState::Busy).count();
        peak = peak.max(farm.controller.as_mut().unwrap().peak_bytes());
    }
    crowd.let_shards_finish(true);
    let seconds = timed(|| await_pass(&farm, &run, FLEET)).0;
    figures.show("  all have reported, 500 at a time", seconds, "s");
    let tally = crowd.tally();
    let expired = offline + tally.revoked.load(Relaxed) + tally.leased.load(Relaxed) - AGENTS;
    figures.at_most("  signs of a false expiry", expired as f64, "", 0.0);
    peak = peak.max(farm.controller.as_mut().unwrap().peak_bytes());
    figures.at_most("  the controller's peak memory", megabytes(peak), "MB", 1000.0);
}

/// 64 agents finish shards as fast as they get them, beside 10,000 that are idle.
pub fn shards(figures: &mut Figures) {
    const BUSY: Script = Script { agents: 64, arch: "gfx1201", cases: 10_000, ..FLEET };
    let postgres = PostgresServer::start();
    for (name, database) in [("SQLite", SQLITE.to_owned()), ("PostgreSQL", postgres.flag())] {
        let lab = Lab::new();
        let mut farm = Farm::start(&lab, &database);
        let (_idle, busy) = (gather(&farm, FLEET), gather(&farm, BUSY));
        let before = cpu_seconds(&farm);
        let run = submit(&lab, &farm, BUSY);
        await_pass(&farm, &run, BUSY);
        let tally = busy.tally();
        eventually("all are answered", || {
            tally.finished.load(Relaxed) == tally.leased.load(Relaxed)
        });
        let (shards, cpu) = (tally.finished.load(Relaxed) as f64, cpu_seconds(&farm) - before);
        let (first, last) = tally.span.lock().unwrap().unwrap();
        let mut waits = tally.waits.lock().unwrap().clone();
        waits.sort();

        let pace = shards / (last - first).as_secs_f64();
        figures.at_least(
            &format!("{name}: {shards} shards, each with its log"),
            pace,
            "a s",
            500.0,
        );
        let wait = waits[waits.len() * 99 / 100].as_secs_f64();
        figures.at_most("  the wait for a lease, 99th percentile", wait * 1e3, "ms", 250.0);
        figures.show("  the controller's CPU time for each", cpu / shards * 1e3, "ms");
        first_case(&lab, &mut farm, figures);
    }
}

/// From starting `gfxfarm submit` to the case's own reading of the clock, on a real agent.
fn first_case(lab: &Lab, farm: &mut Farm, figures: &mut Figures) {
    farm.cpu_agents(&["real"]);
    lab.job("targets: [cpu]", &[("first", "date +%s%N >$LAB/began")]);
    let delay = |_| {
        sleep(Duration::from_millis(rand::random_range(200..400)));
        let submitted = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        farm.run("").expect(Verdict::Passed);
        let began = Duration::from_nanos(lab.read("began").trim().parse().unwrap());
        (began - submitted).as_secs_f64() * 1e3
    };
    let delays = Vec::from_iter((0..20).map(delay));
    let longest = delays.iter().copied().fold(0.0, f64::max);
    figures.show("  from a submission to its first case, median of 20", median(delays), "ms");
    figures.at_most("  the longest of them", longest, "ms", 250.0);
}

/// The same 600,000 cases again and again, on eight agents.
pub fn storage(figures: &mut Figures) {
    const NIGHTLY: Script = Script { agents: 8, arch: "gfx1100", cases: 600_000, seconds, ..FLEET };
    /// From 1 ms to 1 s by the case, within a tenth from run to run, in whole milliseconds.
    fn seconds(case: u32) -> f32 {
        let usual = 1000f32
            .powf(case.wrapping_mul(case).wrapping_mul(2_654_435_761) as f32 / u32::MAX as f32);
        (usual * rand::random_range(0.9..1.1)).round() / 1e3
    }
    let labs = [Lab::new(), Lab::new()];
    let farms = labs.each_ref().map(|lab| Farm::start(lab, SQLITE));
    let _crowds = farms.each_ref().map(|farm| gather(farm, NIGHTLY));
    let (full, fresh) = ((&labs[0], &farms[0]), (&labs[1], &farms[1]));
    let run = |(lab, farm): (&Lab, &Farm)| {
        let seconds = timed(|| await_pass(farm, &submit(lab, farm, NIGHTLY), NIGHTLY)).0;
        // Freezing the report must not fall into the other farm's turn.
        sleep(Duration::from_secs(2));
        seconds
    };
    let bytes = || {
        let du = labs[0].shell("du -sk controller").expect(0).stdout;
        du.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
    };
    run(fresh);
    run(full);
    let first_bytes = bytes();
    (1..STORED_RUNS).for_each(|_| _ = run(full));
    let each = megabytes(bytes() - first_bytes) / (STORED_RUNS - 1) as f64;
    figures.at_most("a repeated run of 600000 passing cases, on disk", each, "MB", 10.0);

    // In turns, since a machine's speed drifts by more than the difference sought.
    let (early, late) = (0..7).map(|_| (run(fresh), run(full))).unzip();
    let (early, late) = (median(early), median(late));
    figures.show("  from submission to report, with 1 to 7 runs stored", early, "s");
    figures.at_most("  with 30 to 36 stored", late / early, "times", 1.1);
}

fn gather(farm: &Farm, script: Script) -> Crowd {
    let (_, files) = getrlimit(RLIMIT_NOFILE).unwrap();
    assert!(files > 12_000, "each agent takes a socket, and `ulimit -Hn` allows only {files}");
    setrlimit(RLIMIT_NOFILE, files, files).unwrap();
    let crowd = Crowd::gather(farm, script);
    await_wave(farm, script, 0);
    crowd
}

fn await_wave(farm: &Farm, script: Script, wave: u32) {
    let label = [format!("wave-{wave}")];
    eventually("the whole crowd has connected", || {
        sleep(Duration::from_millis(250));
        let devices = farm.devices().into_iter();
        devices.filter(|it| it.arch == script.arch && it.labels == label).count() == script.agents
    });
}

fn submit(lab: &Lab, farm: &Farm, script: Script) -> String {
    let suite = "{name: load, kind: gtest, program: /never/started}";
    lab.write("job.yaml", format!("name: load\ntargets: [{}]\nsuites: [{suite}]", script.arch));
    farm.submit("")
}

fn await_pass(farm: &Farm, run: &str, script: Script) {
    let report: Report = farm.gfxfarm(&format!("report {run} --wait --json -")).expect(0).json();
    assert_eq!(report.counts.passed, script.cases as u64);
}

fn cpu_seconds(farm: &Farm) -> f64 {
    farm.controller.as_ref().unwrap().cpu_seconds()
}
