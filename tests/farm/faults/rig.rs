//! The farm that the faults are done to: controllers, and agents that each have a proxy.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::proxy::Proxy;
use crate::harness::{Farm, Lab, PostgresServer, Process, eventually};

pub const AGENTS: [&str; 3] = ["a", "b", "c"];
pub const LEASE: Duration = Duration::from_secs(6);

pub struct Rig<'a> {
    pub lab: &'a Lab,
    // In the order in which they are taken down.
    pub agents: BTreeMap<String, Process>,
    pub proxies: BTreeMap<String, Proxy>,
    /// One for each controller. They share a state directory, and with it the blobs.
    pub farms: Vec<Farm<'a>>,
    pub postgres: Option<PostgresServer>,
    token: String,
    /// The agents', with `{agent}` for each one's name.
    environment: &'a [(&'a str, String)],
}

impl<'a> Rig<'a> {
    pub fn start(
        lab: &'a Lab,
        postgres: Option<PostgresServer>,
        controllers: usize,
        database: &str,
        environment: &'a [(&'a str, String)],
    ) -> Rig<'a> {
        let flags = format!("{database} --lease-time {}s", LEASE.as_secs());
        let farms = Vec::from_iter((0..controllers).map(|_| Farm::start(lab, &flags)));
        let urls = || farms.iter().map(|farm| farm.url.clone()).collect();
        let proxy = |(name, seed): (&str, _)| (name.to_owned(), Proxy::start(urls(), seed));
        let proxies = AGENTS.into_iter().zip(super::seed()..).map(proxy).collect();
        let token = farms[0].new_token("lab");
        let mut rig =
            Rig { lab, agents: BTreeMap::new(), proxies, farms, postgres, token, environment };
        AGENTS.iter().for_each(|name| rig.start_agent(name));
        rig.await_idle_agents();
        rig
    }

    pub fn start_agent(&mut self, name: &str) {
        let url = &self.proxies[name].url;
        let mut command = self
            .lab
            .command(&format!("agent --cpu --controller {url} --name {name} --state {name}"));
        command.env("GFXFARM_TOKEN", &self.token).envs(self.environment_of(name));
        self.agents.insert(name.to_owned(), Process::start(command));
    }

    pub fn await_idle_agents(&self) {
        eventually("every agent is idle", || {
            let devices = self.farms[0].devices().into_iter();
            devices.filter(|it| it.state == gfxfarm_jobs::wire::DeviceState::Idle).count()
                == AGENTS.len()
        });
    }

    /// Each of a controller's connections to a database that has restarted fails one request.
    pub fn await_controllers(&self) {
        for farm in &self.farms {
            eventually("the controller answers", || farm.gfxfarm("status").code == Some(0));
        }
    }

    /// How often the agents have logged a full disk, their own or the controller's.
    pub fn complaints(&self) -> usize {
        let logs = String::from_iter(self.agents.values().map(Process::stderr));
        logs.matches("is full").count() + logs.matches("No space left").count()
    }

    pub fn assert_clock_is_skewed(&self, agent: &str) {
        let mut date = Command::new("date");
        date.arg("+%s").envs(self.environment_of(agent));
        let seen: u64 = Process::start(date).wait().expect(0).stdout.trim().parse().unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        assert!(seen.abs_diff(now) > 24 * 3600, "faketime has no effect");
    }

    fn environment_of(&self, agent: &str) -> impl Iterator<Item = (&str, String)> {
        self.environment.iter().map(move |(name, value)| (*name, value.replace("{agent}", agent)))
    }
}
