//! The seeded fault test: real processes, one run for each fault, and four checks after each.
//!
//! `GFXFARM_FAULT_SEED` picks the order, the victims and the moments, and `GFXFARM_FAULT_PASSES`
//! how often each fault comes.

mod proxy;
mod rig;
mod round;

use std::fs::{self, File};
use std::io;
use std::process::Command;

use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::wire::DeviceState;
use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use self::proxy::Weather;
use self::rig::{AGENTS, LEASE, Rig};
use self::round::Round;
use crate::harness::{Lab, PostgresServer, Process, SQLITE, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// For longer than a lease, with cases in flight.
    KillEveryController,
    /// For a moment, while results come in.
    KillController,
    FreezeController,
    KillAgent,
    FreezeAgent,
    Network(Weather),
    CrashPostgres,
    /// Likewise for a moment.
    RestartPostgres,
    FillControllerDisk,
    FillAgentDisk,
    SkewClock,
}

impl Fault {
    fn spares_leases(self) -> bool {
        use Fault::*;
        matches!(self, KillEveryController | CrashPostgres | RestartPostgres | SkewClock)
    }
}

const NEED_NO_TOOLS: [Fault; 10] = [
    Fault::KillEveryController,
    Fault::KillController,
    Fault::FreezeController,
    Fault::KillAgent,
    Fault::FreezeAgent,
    Fault::Network(Weather::Partitioned),
    Fault::Network(Weather::Deaf),
    Fault::Network(Weather::Slow(std::time::Duration::from_millis(300))),
    Fault::Network(Weather::Echoing),
    Fault::Network(Weather::Shuffling),
];

#[test]
fn one_controller_comes_through_kills_freezes_and_a_bad_network() {
    let lab = Lab::new();
    endure(Rig::start(&lab, None, 1, SQLITE, &[]), &NEED_NO_TOOLS);
}

#[test]
#[ignore = "needs PostgreSQL's server"]
fn two_controllers_come_through_the_same_and_crashes_of_postgres() {
    let (lab, postgres) = (Lab::new(), PostgresServer::start());
    let flag = postgres.flag();
    let faults = [&NEED_NO_TOOLS[..], &[Fault::CrashPostgres, Fault::RestartPostgres]].concat();
    endure(Rig::start(&lab, Some(postgres), 2, &flag, &[]), &faults);
}

#[test]
#[ignore = "needs faketime"]
fn an_agents_clock_counts_for_nothing() {
    let lab = Lab::new();
    let clock = format!("{}/{{agent}}.clock", lab.root().display());
    let environment =
        lab.false_clock(&[("FAKETIME_TIMESTAMP_FILE", &clock), ("FAKETIME_NO_CACHE", "1")]);
    AGENTS.iter().for_each(|agent| lab.write(&format!("{agent}.clock"), "+0"));
    endure(Rig::start(&lab, None, 1, SQLITE, &environment), &[Fault::SkewClock; 2]);
}

/// Runs itself again in a namespace of its own, where anyone may mount a small disk.
#[test]
#[ignore = "needs unshare and user namespaces"]
fn a_full_disk_loses_nothing_and_fails_no_case() {
    const INSIDE: &str = "GFXFARM_TEST_IN_NAMESPACE";
    if std::env::var_os(INSIDE).is_none() {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", std::thread::current().name().unwrap()]);
        command.env(INSIDE, "1");
        return crate::harness::assert_has(
            Process::start(command).wait().expect(0).stdout,
            "1 passed",
        );
    }
    let lab = Lab::new();
    let disks = format!("controller {}", AGENTS.join(" "));
    let mount = "mkdir $disk && mount -t tmpfs -o size=64m none $disk || exit";
    lab.shell(&format!("for disk in {disks}; do {mount}; done")).expect(0);
    endure(
        Rig::start(&lab, None, 1, SQLITE, &[]),
        &[Fault::FillControllerDisk, Fault::FillAgentDisk],
    );
    lab.shell(&format!("umount {disks}")).expect(0);
}

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |value| value.parse().expect(name))
}

fn seed() -> u64 {
    setting("GFXFARM_FAULT_SEED")
}

fn endure(mut rig: Rig, faults: &[Fault]) {
    let mut chance = StdRng::seed_from_u64(seed());
    let quiet = [false, true].map(|has_failure| {
        let round = Round::begin(&rig, has_failure, &mut chance);
        round.release();
        round.finish(&rig)
    });
    let mut faults = faults.repeat(setting("GFXFARM_FAULT_PASSES") as usize);
    faults.shuffle(&mut chance);
    for (number, fault) in faults.into_iter().enumerate() {
        println!("seed {}, round {number}: {fault:?}", seed());
        let has_failure: bool = chance.random();
        // This one needs reports from before the cases are held.
        if fault == Fault::Network(Weather::Shuffling) {
            rig.proxies.values().for_each(|proxy| proxy.set(Weather::Shuffling));
        }
        let round = Round::begin(&rig, has_failure, &mut chance);
        strike(fault, &mut rig, &round, &mut chance);
        let results = round.finish(&rig);
        rig.proxies.values().for_each(|proxy| proxy.set(Weather::Fair));
        round::assert_alike(&results, &quiet[usize::from(has_failure)]);
        if fault.spares_leases() {
            let mut attempts = results.cases.iter().flat_map(|case| &case.attempts);
            assert!(
                attempts.all(|it| it.outcome != Outcome::Lost),
                "a lease expired:\n{}",
                results.text
            );
        }
    }
}

/// Begins while cases are held in flight, and releases them.
fn strike(fault: Fault, rig: &mut Rig, round: &Round, chance: &mut StdRng) {
    let (lab, victim) = (rig.lab, round.busy_agents().choose(chance).unwrap().clone());
    let controller = chance.random_range(0..rig.farms.len());
    // These two sleeps are the faults' own length, and wait for nothing.
    let outlast_a_lease = || std::thread::sleep(LEASE + LEASE / 4);
    let moment = std::time::Duration::from_millis(chance.random_range(0..200));
    let release_for_a_moment = || (round.release(), std::thread::sleep(moment));
    match fault {
        Fault::KillEveryController => {
            rig.farms.iter_mut().for_each(|farm| farm.kill_controller());
            outlast_a_lease();
            rig.farms.iter_mut().for_each(|farm| farm.start_controller());
        }
        Fault::KillController => {
            release_for_a_moment();
            rig.farms[controller].kill_controller();
            rig.farms[controller].start_controller();
        }
        Fault::FreezeController => {
            release_for_a_moment();
            let controller = rig.farms[controller].controller.as_ref().unwrap();
            controller.signal(Signal::SIGSTOP);
            outlast_a_lease();
            controller.signal(Signal::SIGCONT);
        }
        Fault::KillAgent => {
            if chance.random() {
                release_for_a_moment();
            }
            rig.agents.remove(&victim).unwrap().end_with(Signal::SIGKILL);
            rig.start_agent(&victim);
        }
        Fault::FreezeAgent => {
            rig.agents[&victim].signal(Signal::SIGSTOP);
            rig.farms[0].await_state(&victim, DeviceState::Offline);
            release_for_a_moment();
            rig.agents[&victim].signal(Signal::SIGCONT);
        }
        Fault::Network(weather @ (Weather::Partitioned | Weather::Deaf)) => {
            rig.proxies[&victim].set(weather);
            if weather == Weather::Partitioned {
                rig.farms[0].await_state(&victim, DeviceState::Offline);
            }
            release_for_a_moment();
            eventually("a report is lost", || rig.proxies[&victim].mishaps() > 0);
            rig.proxies[&victim].set(Weather::Fair);
        }
        Fault::Network(weather) => {
            if weather != Weather::Shuffling {
                rig.proxies.values().for_each(|proxy| proxy.set(weather));
                round.release();
            }
            eventually("a report is affected", || rig.proxies.values().any(|it| it.mishaps() > 0));
        }
        Fault::CrashPostgres | Fault::RestartPostgres => {
            let postgres = rig.postgres.as_mut().unwrap();
            if fault == Fault::RestartPostgres {
                release_for_a_moment();
            }
            postgres.crash();
            if fault == Fault::CrashPostgres {
                outlast_a_lease();
            }
            postgres.start_again();
        }
        Fault::FillControllerDisk | Fault::FillAgentDisk => {
            let disk = if fault == Fault::FillAgentDisk { &victim } else { "controller" };
            let (filler, said) = (lab.path(&format!("{disk}/filler")), rig.complaints());
            let mut file = File::create(&filler).unwrap();
            round.release();
            // Again and again, since its owner may make room.
            eventually("an agent finds the disk full", || {
                let error = io::copy(&mut io::repeat(0), &mut file).unwrap_err();
                assert_eq!(error.kind(), io::ErrorKind::StorageFull);
                rig.complaints() > said
            });
            drop(file);
            fs::remove_file(filler).unwrap();
        }
        Fault::SkewClock => {
            for (agent, days) in AGENTS.iter().zip([400, -400, chance.random_range(-9..9)]) {
                lab.write("clock", format!("{:+}d", if chance.random() { days } else { -days }));
                fs::rename(lab.path("clock"), lab.path(&format!("{agent}.clock"))).unwrap();
            }
            rig.assert_clock_is_skewed(AGENTS[0]);
            outlast_a_lease();
        }
    }
    rig.await_controllers();
    round.release();
}
