//! A whole farm inside this process: the same controller, agents and protocol, over loopback.

use std::net::Ipv4Addr;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gfxfarm_agent::client::Transport;
use gfxfarm_agent::{Agent, DeviceOptions};
use gfxfarm_controller::Controller;
use gfxfarm_jobs::id::{AgentName, RunId};
use gfxfarm_jobs::wire::{DeviceState, Role, RunQuery, RunSummary};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::cache::{Cache, Temporary};
use crate::client::Client;
use crate::exit::{Failure, Result};
use crate::farm::{Farm, path_flag};
use crate::output::note;
use crate::report::Reports;
use crate::{interrupt, watch};

/// The devices that a local farm works with.
#[derive(clap::Args)]
#[command(next_help_heading = "This machine's devices")]
pub struct Fleet {
    /// Use this many CPU agents, each counting as a host, in place of the GPUs
    #[arg(long, value_name = "N")]
    pub cpu_agents: Option<NonZeroU8>,
    /// A label for the agents, which a job's targets can ask for
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Hand this environment variable on to the tests
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
    #[command(flatten)]
    devices: DeviceOptions,
}

pub struct LocalFarm {
    farm: Farm,
    state: PathBuf,
    lab_token: String,
    agents: Tasks,
    controller: Tasks,
    /// Last, so that it is removed last.
    temporary: Option<Temporary>,
}

impl LocalFarm {
    /// For running work, in a temporary directory if no `state` is given.
    pub async fn open(state: Option<&Path>) -> Result<LocalFarm> {
        if let Some(state) = state {
            let local = LocalFarm::start(state, true).await?;
            local.cancel_open_runs().await?;
            return Ok(local);
        }
        let temporary = Cache::open()?.temporary()?;
        let mut local = LocalFarm::start(temporary.path(), true).await?;
        local.farm.flags = None;
        local.temporary = Some(temporary);
        Ok(local)
    }

    /// For reading. No agent is started, so open runs are left to wait and are not ended.
    pub async fn reopen(state: &Path) -> Result<LocalFarm> {
        LocalFarm::start(existing(state)?, false).await
    }

    async fn start(state: &Path, closed_fleet: bool) -> Result<LocalFarm> {
        let controller = Controller::start(gfxfarm_controller::Options {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            state: state.to_owned(),
            closed_fleet,
            ..Default::default()
        })
        .await?;
        let url = format!("http://{}", controller.address());
        let admin_token = controller.issue_token(Role::Admin).await?;
        let client = Client::new(&url, &admin_token, &Transport::default())?;
        let mut local = LocalFarm {
            farm: Farm { client, key: None, flags: Some(path_flag("--state", state)) },
            state: state.to_owned(),
            lab_token: controller.issue_token(Role::Lab).await?,
            agents: Tasks::default(),
            controller: Tasks::default(),
            temporary: None,
        };
        local.controller.spawn(|stop| controller.serve(stop));
        Ok(local)
    }

    /// A run whose command was killed would take over the agents of this one.
    async fn cancel_open_runs(&self) -> Result<()> {
        let runs = self.farm.client.runs(RunQuery::default()).next().await?.unwrap_or_default();
        for RunSummary { run, .. } in runs.iter().filter(|run| run.verdict.is_none()) {
            note(format_args!("Run {run} was left open; cancelling it"));
            self.farm.client.cancel(run).await?;
        }
        Ok(())
    }

    pub fn farm(&self) -> &Farm {
        &self.farm
    }

    /// Does the work and then, however that went, stops everything.
    pub async fn with<T>(mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = work(&mut self).await;
        // Agents go first, since they report to the controller as they leave.
        for stopped in [self.agents.stop().await, self.controller.stop().await] {
            if let Err(failure) = stopped {
                note(format_args!("warning: {}", failure.message));
            }
        }
        result
    }

    /// Starts agents, lets `submit` make a run, and sees that run to its end.
    pub async fn run_to_end(
        &mut self,
        fleet: &Fleet,
        needs_gpu: bool,
        reports: Reports,
        stop: &CancellationToken,
        submit: impl AsyncFnOnce(&Farm) -> Result<RunId>,
    ) -> Result {
        let run = interrupt::until(stop, async {
            self.start_agents(fleet, needs_gpu).await?;
            submit(&self.farm).await
        })
        .await?;
        let ended = tokio::select! {
            ended = stop.run_until_cancelled(watch::until_ended(&self.farm, &run)) => ended,
            failure = self.agents.failure() => Some(Err(failure)),
            failure = self.controller.failure() => return Err(failure),
        };
        match ended {
            Some(Ok(())) => {}
            Some(Err(failure)) => {
                // Left open, the run would take over the agents of the next one.
                let _ = self.farm.client.cancel(&run).await;
                return Err(failure);
            }
            None => {
                note("Interrupted; cancelling the run");
                self.farm.client.cancel(&run).await?;
            }
        }
        reports.write(&self.farm, &run).await
    }

    pub async fn start_agents(&mut self, fleet: &Fleet, needs_gpu: bool) -> Result<()> {
        let cpu_agents = match fleet.cpu_agents {
            Some(count) => count.get(),
            None if !gfxfarm_agent::gpus(&fleet.devices)?.is_empty() => {
                let gpus = self.start_agent(fleet, "local", false).await?;
                return self.await_devices(&[gpus]).await;
            }
            None if needs_gpu => {
                note("This machine has no GPU; `gfxfarm doctor` says what was looked for");
                0
            }
            None => 1,
        };
        let mut names = Vec::new();
        for number in 1..=cpu_agents {
            names.push(self.start_agent(fleet, &format!("cpu-{number}"), true).await?);
        }
        self.await_devices(&names).await
    }

    async fn start_agent(&mut self, fleet: &Fleet, name: &str, cpu: bool) -> Result<AgentName> {
        let name: AgentName = name.parse().map_err(Failure::input)?;
        let cache = Cache::open()?;
        let options = gfxfarm_agent::Options {
            shared_cache: Some(cache.builds()),
            cache_size: cache.size,
            controller: self.farm.client.url().to_owned(),
            name: Some(name.clone()),
            state: self.state.join("agents").join(name.as_str()),
            labels: fleet.labels.clone(),
            pass_env: fleet.pass_env.clone(),
            cpu,
            devices: fleet.devices.clone(),
            ..Default::default()
        };
        let agent = Agent::start(options, self.lab_token.clone()).await?;
        self.agents.spawn(|stop| agent.serve(stop));
        Ok(name)
    }

    /// A run's targets are fixed when it is submitted, so the devices must be known by then.
    async fn await_devices(&mut self, names: &[AgentName]) -> Result<()> {
        loop {
            let devices = self.farm.client.devices().await?;
            let online = || devices.iter().filter(|device| device.state != DeviceState::Offline);
            if names.iter().all(|name| online().any(|device| device.agent == *name)) {
                return Ok(());
            }
            tokio::select! {
                () = tokio::time::sleep(Duration::from_millis(10)) => {}
                failure = self.agents.failure() => return Err(failure),
            }
        }
    }
}

/// A misspelt `--state` must not become a new, empty farm.
pub fn existing(state: &Path) -> Result<&Path> {
    if state.join("blobs").is_dir() {
        return Ok(state);
    }
    Err(Failure::reading(state)("holds no farm's state; `gfxfarm run --state DIR` makes one"))
}

/// Services that are stopped together.
#[derive(Default)]
struct Tasks {
    running: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Tasks {
    fn spawn<E: Into<Failure>, F>(&mut self, serve: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = std::result::Result<(), E>> + Send + 'static,
    {
        let serving = serve(self.stop.clone());
        self.running.spawn(async move { serving.await.map_err(Into::into) });
    }

    /// Waits for one of them to end although nobody asked it to.
    async fn failure(&mut self) -> Failure {
        match self.running.join_next().await {
            Some(Ok(Ok(()))) => Failure::operating("a part of the farm stopped unasked"),
            Some(Ok(Err(failure))) => failure,
            Some(Err(panic)) => panic.into(),
            None => std::future::pending().await,
        }
    }

    async fn stop(&mut self) -> Result<()> {
        self.stop.cancel();
        let mut result = Ok(());
        while let Some(ended) = self.running.join_next().await {
            result = result.and(ended.unwrap_or_else(|panic| Err(panic.into())));
        }
        result
    }
}
