//! `agent`: starts a worker for each device and the poll, and shuts them down in order.

use std::sync::Arc;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::device::{DeviceInfo, Os};
use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::wire::{AgentVersion, Condition, PROTOCOL, Poll};
use tokio::runtime::Handle;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tracing::{info, info_span};

use super::options::Options;
use super::setup::find_devices;
use super::state_dir::StateDir;
use super::status::limits_line;
use crate::activity::ActivityLog;
use crate::cache::{DownloadLimits, TreeCache, TreeFetcher};
use crate::client::Client;
use crate::devices::{Device, DeviceTable};
use crate::error::Error;
use crate::health::{HealthMonitor, KnownGoodRuntimes};
use crate::host::{DeviceContext, Host};
use crate::link::{Poller, Privacy, Spool};
use crate::owner::{OwnerLimits, StatusWriter};
use crate::shard::{InputCache, LeaseVerifier, Worker};

pub struct Agent {
    options: Options,
    name: AgentName,
    client: Client,
    state: StateDir,
    host: Arc<Host>,
    privacy: Arc<Privacy>,
    devices: Vec<Device>,
    /// Cancelled to have the agent finish its current leases and then exit.
    drain: CancellationToken,
}

impl Agent {
    /// Locks the state directory and finds the devices. It does not call the controller yet.
    pub async fn start(options: Options, token: String) -> Result<Agent, Error> {
        spawn_blocking(move || {
            let options = options.enrolled()?;
            let client = Client::with(&options.controller, &token, &options.transport)?
                .with_rate_limit(options.choices.max_bandwidth.map(|cap| cap.0));
            let name = match &options.name {
                Some(name) => name.clone(),
                None if options.choices.volunteer => {
                    let why = "a volunteer's host name is not sent, so choose a name".to_owned();
                    return Err(Error::BadOption { flag: "--name", why });
                }
                None => sysinfo::System::host_name()
                    .unwrap_or_default()
                    .parse()
                    .map_err(Error::BadHostName)?,
            };
            let (host, devices) = find_devices(name.as_str(), &options)?;
            let privacy = Arc::new(privacy(&options)?);
            let state = StateDir::open(&options.state)?;
            let drain = CancellationToken::new();
            Ok(Agent { options, name, client, state, host, privacy, devices, drain })
        })
        .await?
    }

    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.devices.iter().map(|device| device.info.clone()).collect()
    }

    pub(super) fn drain_token(&self) -> CancellationToken {
        self.drain.clone()
    }

    /// Works until `stop` or until the controller refuses this agent. Either way it then ends its
    /// children and gives their work back.
    pub async fn serve(self, stop: CancellationToken) -> Result<(), Error> {
        let Agent { options, name, client, state, host, privacy, devices, drain } = self;
        let (runtime, shutdown) = (Handle::current(), stop.child_token());
        // Should this future be dropped, the workers still stop.
        let _stop_workers = shutdown.clone().drop_guard();
        let table = DeviceTable::new(shutdown.clone());
        let (activity, version) = (ActivityLog::open(state.root()), AgentVersion::own());
        activity.change(|activity| activity.refusal = None);
        let heading = format!("{name}, working for {} (agent {version})", client.url());
        let status_writer =
            StatusWriter::create(state.root(), heading, limits_line(&options.choices))?;
        let cache_size =
            options.choices.max_disk.unwrap_or(options.cache_size).min(options.cache_size);
        let trees = TreeCache::new(
            options.shared_cache.clone().unwrap_or_else(|| state.cache()),
            cache_size.0,
        );
        let limits = DownloadLimits {
            size_flag: if options.choices.max_disk == Some(cache_size) {
                "--max-disk"
            } else {
                "--cache-size"
            },
            bytes_a_month: options.choices.max_download.map(|cap| cap.0),
            tests_cannot_write: options.choices.confines() && cfg!(unix),
        };
        let cache =
            TreeFetcher::new(trees, client.clone(), runtime.clone(), limits, activity.clone());
        let spool = Spool::new(
            state.spool(),
            client.clone(),
            Arc::clone(&privacy),
            runtime.clone(),
            shutdown.clone(),
        );
        // Reports of a device that no longer exists stay in this list, and are still sent.
        let mut unsent = spool.recover();

        let mut ready = Vec::new();
        for hardware in devices {
            let id = hardware.info.id.clone();
            info!(
                "{name}/{id} is a {} with {} compute units",
                hardware.info.arch, hardware.info.compute_units
            );
            let own: Vec<_> = unsent.extract_if(.., |delivery| delivery.device() == id).collect();
            let condition = match own.first() {
                Some(delivery) => {
                    Condition::Busy { lease: delivery.lease().clone(), stopping: true }
                }
                None => Condition::Probing,
            };
            let (handle, commands) = table.add(hardware.info.clone(), condition);
            let device =
                Arc::new(DeviceContext::new(&host, hardware, &state.owner(), state.work(&id)));
            let limits = OwnerLimits::new(
                Arc::clone(&device),
                options.choices.clone(),
                handle.clone(),
                Arc::clone(&cache),
                state.root().to_owned(),
            );
            let known_good =
                KnownGoodRuntimes::load(state.passed(&id), state.known_good(&id), cache.trees());
            let health = HealthMonitor::new(Arc::clone(&device), known_good, handle.clone());
            let verifier = options
                .publisher
                .clone()
                .map(|key| LeaseVerifier::new(key, options.labels.clone()));
            let inputs =
                InputCache::new(Arc::clone(&cache), client.clone(), runtime.clone(), verifier);
            let worker = Worker::new(
                device,
                health,
                inputs,
                spool.clone(),
                handle,
                commands,
                activity.clone(),
            );
            ready.push((limits, worker, own));
        }
        // Workers start only once each holds its known-good build, which another might evict.
        let mut workers = JoinSet::new();
        for (limits, worker, unsent) in ready {
            let span = info_span!("agent", agent = %name);
            workers.spawn_blocking(move || {
                let _span = span.entered();
                limits.start();
                worker.run(unsent);
            });
        }

        let mut abilities = Ability::of_this_version();
        abilities.extend(options.choices.runs_untrusted_code().then_some(Ability::UntrustedCode));
        let poll = Poll {
            protocol: PROTOCOL,
            agent: name,
            identity: state.identity(),
            instance: rand::random(),
            turn: 0,
            os: Os::HOST,
            labels: options.labels,
            devices: Vec::new(),
            publisher: options.publisher,
            leaving: false,
            abilities,
            version: Some(version),
        };
        let mut poller = Poller::new(client, table.clone(), privacy, poll);
        let mut was_idle = false;
        let mut result = tokio::select! {
            () = shutdown.cancelled() => Ok(()),
            () = status_writer.follow(&table) => Ok(()),
            () = table.drained(&drain) => Ok(()),
            () = table.idle_for(options.ephemeral) => {
                info!("leaving, since no work has come");
                was_idle = true;
                Ok(())
            }
            refusal = poller.run() => {
                activity.change(|activity| activity.refusal = Some(refusal.to_string()));
                Err(refusal.into())
            }
            Some(ended) = workers.join_next() => ended.map_err(Error::from),
        };
        table.shut_down();
        while let Some(ended) = workers.join_next().await {
            result = result.and(ended.map_err(Error::from));
        }
        if !matches!(result, Err(Error::Controller(_))) {
            let left = poller.leave().await;
            // An idle exit is a success only if the controller could be reached.
            if was_idle {
                result = result.and(left.map_err(Error::from));
            }
        }
        result
    }
}

/// Only a volunteer's uploads are redacted.
fn privacy(options: &Options) -> Result<Privacy, Error> {
    let state = std::path::absolute(&options.state).map_err(Error::file(&options.state))?;
    Ok(if options.choices.volunteer {
        Privacy::of_this_machine(&state)
    } else {
        Privacy::default()
    })
}
