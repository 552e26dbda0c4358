//! A controller and its agents, each a process of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};

use gfxfarm_jobs::wire::{DeviceState, DeviceSummary};
use nix::sys::signal::Signal;

use super::{CURRENT, Ended, Gpu, Lab, Process, Results, eventually};

/// Which `gfxfarm` is started for each part.
pub struct Programs {
    pub controller: PathBuf,
    pub agent: PathBuf,
    pub client: PathBuf,
}

impl Programs {
    pub fn all(program: &Path) -> Programs {
        Programs { controller: program.into(), agent: program.into(), client: program.into() }
    }
}

impl Default for Programs {
    fn default() -> Programs {
        Programs::all(Path::new(CURRENT))
    }
}

pub struct Farm<'a> {
    pub(super) lab: &'a Lab,
    pub url: String,
    pub token: String,
    pub programs: Programs,
    flags: String,
    environment: Vec<(&'static str, String)>,
    // In this order, so that agents can still take their leave.
    pub agents: BTreeMap<String, Process>,
    pub controller: Option<Process>,
    _database: Option<Postgres<'a>>,
}

impl<'a> Farm<'a> {
    /// `flags` are the controller's.
    pub fn start(lab: &'a Lab, flags: &str) -> Farm<'a> {
        Farm::start_in(lab, flags, Vec::new())
    }

    pub fn start_in(
        lab: &'a Lab,
        flags: &str,
        environment: Vec<(&'static str, String)>,
    ) -> Farm<'a> {
        Farm::launch(lab, flags, environment, Programs::default())
    }

    pub fn start_with(lab: &'a Lab, flags: &str, programs: Programs) -> Farm<'a> {
        Farm::launch(lab, flags, Vec::new(), programs)
    }

    fn launch(
        lab: &'a Lab,
        flags: &str,
        environment: Vec<(&'static str, String)>,
        programs: Programs,
    ) -> Farm<'a> {
        // A loopback address of its own keeps the port free while the controller restarts.
        static FARMS: AtomicU8 = AtomicU8::new(1);
        let number = FARMS.fetch_add(1, Ordering::Relaxed);
        let database =
            (!flags.contains("--database")).then(|| Postgres::fresh(lab, number)).flatten();
        let database_flag = database.iter().map(|it| format!(" --database '{}'", it.url()));
        let mut farm = Farm {
            lab,
            url: format!("http://127.{}.0.{number}:0", 1 + std::process::id() % 250),
            token: String::new(),
            flags: database_flag.fold(flags.to_owned(), |flags, more| flags + &more),
            programs,
            environment,
            agents: BTreeMap::new(),
            controller: None,
            _database: database,
        };
        farm.start_controller();
        farm.token = lab.read("controller/admin.token").trim().to_owned();
        farm
    }

    pub fn start_controller(&mut self) {
        let address = self.url.trim_start_matches("http://");
        let arguments = format!("controller --state controller --listen {address} {}", self.flags);
        let mut command = self.lab.command_of(&self.programs.controller, &arguments);
        command.envs(self.environment.clone());
        let mut controller = Process::start(command);
        eventually("the controller listens", || {
            assert!(controller.status().is_none(), "{}", controller.stderr());
            controller.stdout().ends_with('\n')
        });
        self.url = controller.stdout().split_whitespace().last().unwrap().to_owned();
        self.controller = Some(controller);
    }

    pub fn log(&self) -> String {
        self.controller.as_ref().unwrap().stderr()
    }

    pub fn kill_controller(&mut self) {
        self.controller.take().unwrap().end_with(Signal::SIGKILL);
    }

    pub fn spawn_as(&self, token: &str, arguments: &str) -> Process {
        self.spawn_program(&self.programs.client, token, arguments)
    }

    fn spawn_program(&self, program: &Path, token: &str, arguments: &str) -> Process {
        let mut command = self.lab.command_of(program, arguments);
        command.env("GFXFARM_URL", &self.url).env("GFXFARM_TOKEN", token);
        Process::start(command)
    }

    pub fn gfxfarm(&self, arguments: &str) -> Ended {
        self.spawn_as(&self.token, arguments).wait()
    }

    pub fn new_token(&self, role: &str) -> String {
        self.gfxfarm(&format!("token create --role {role}")).expect(0).stdout.trim().to_owned()
    }

    /// Starts an agent and waits until its devices are known and have been probed.
    pub fn agent_via(&mut self, url: &str, name: &str, flags: &str) {
        let arguments = format!("agent --controller {url} --name {name} --state {name} {flags}");
        let mut agent =
            self.spawn_program(&self.programs.agent, &self.new_token("lab"), &arguments);
        eventually(&format!("{name} has joined"), || {
            assert!(agent.status().is_none(), "{}", agent.stderr());
            let states = self.states_of(name);
            let is_up = |state: &_| !matches!(state, DeviceState::Offline | DeviceState::Probing);
            !states.is_empty() && states.iter().all(is_up)
        });
        self.agents.insert(name.to_owned(), agent);
    }

    pub fn agent(&mut self, name: &str, flags: &str) {
        self.agent_via(&self.url.clone(), name, flags);
    }

    pub fn cpu_agents(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.agent(name, "--cpu"));
    }

    /// Hosts with one made-up GPU each.
    pub fn gpu_agents(&mut self, gpu: Gpu, names: &[&str]) {
        names.iter().for_each(|name| self.agent(name, &self.lab.host(name, &[gpu])));
    }

    /// Machines of one owner, with one made-up GPU each, whose probes fail while `desktops.sick`
    /// exists. They take work that is signed with `key`.
    pub fn volunteers(&mut self, gpu: Gpu, machines: usize) {
        self.lab.gfxfarm("key create key").expect(0);
        for machine in 0..machines {
            let (name, sick) = (format!("desktop{machine}"), self.lab.path("desktops.sick"));
            let hardware = self.lab.hardware(&name, &[gpu]);
            let flags = format!("--unconfined {hardware} --probe 'test ! -e {}'", sick.display());
            let in_its_home = |arguments: &str| {
                let mut command = self.lab.command(arguments);
                command.env("HOME", self.lab.path(&name));
                Process::start(command)
            };
            let invitation = self.gfxfarm("invite owner --publisher key.pub").expect(0).stdout;
            in_its_home(&format!("join {} --yes -- {flags}", invitation.trim())).wait().expect(0);
            let agent = in_its_home(&format!("agent {flags}"));
            self.agents.insert(name, agent);
        }
        eventually("the volunteers have joined", || {
            let is_ready =
                |it: &DeviceSummary| it.volunteer.is_some() && it.state == DeviceState::Idle;
            self.devices().into_iter().filter(is_ready).count() == machines
        });
    }

    pub fn stop_agent(&mut self, name: &str, signal: Signal) -> Ended {
        self.agents.remove(name).unwrap().end_with(signal)
    }

    pub fn devices(&self) -> Vec<DeviceSummary> {
        self.gfxfarm("devices --json -").expect(0).json()
    }

    pub fn states_of(&self, agent: &str) -> Vec<DeviceState> {
        let own = self.devices().into_iter().filter(|device| device.agent.as_str() == agent);
        own.map(|device| device.state).collect()
    }

    pub fn await_state(&self, agent: &str, state: DeviceState) {
        eventually(&format!("{agent} is {state}"), || self.states_of(agent) == [state]);
    }

    /// Submits `job.yaml` and gives the run's id.
    pub fn submit(&self, flags: &str) -> String {
        self.gfxfarm(&format!("submit job.yaml {flags}")).expect(0).stdout.trim().to_owned()
    }

    pub fn finish(&self, run: &str) -> Results {
        self.gfxfarm(&format!("report {run} --wait --json - --all-cases")).results()
    }

    pub fn run(&self, flags: &str) -> Results {
        self.finish(&self.submit(flags))
    }
}

/// A database of its own on the server that `GFXFARM_TEST_POSTGRES` names.
struct Postgres<'a> {
    lab: &'a Lab,
    server: reqwest::Url,
    name: String,
}

impl<'a> Postgres<'a> {
    fn fresh(lab: &'a Lab, number: u8) -> Option<Postgres<'a>> {
        let server = std::env::var("GFXFARM_TEST_POSTGRES").ok()?.parse().unwrap();
        let name = format!("gfxfarm_farm_{}_{number}", std::process::id());
        lab.shell(&format!("psql '{server}' -c 'CREATE DATABASE {name}'")).expect(0);
        Some(Postgres { lab, server, name })
    }

    fn url(&self) -> reqwest::Url {
        let mut url = self.server.clone();
        url.set_path(&self.name);
        url
    }
}

impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        self.lab.shell(&format!("psql '{}' -c 'DROP DATABASE {} (FORCE)'", self.server, self.name));
    }
}
