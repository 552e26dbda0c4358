//! Puts an agent together, and takes it down in order.

use std::sync::Arc;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::device::{DeviceInfo, Os};
use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::wire::{Condition, PROTOCOL, Poll};
use tokio::runtime::Handle;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::cache::{Cache, Trees};
use crate::client::Client;
use crate::devices::{self, Device, Discovery};
use crate::health::{Health, Proofs};
use crate::host::{Host, Station};
use crate::link::{Board, Link, Spool};
use crate::owner::{Notice, Steward};
use crate::shard::{Supplies, Warrant};
use crate::state::State;
use crate::worker::Worker;
use crate::{Error, Options, confinement};

pub struct Agent {
    options: Options,
    name: AgentName,
    client: Client,
    state: State,
    host: Arc<Host>,
    devices: Vec<Device>,
    /// Cancelled to have the agent finish the work in hand and then leave.
    pub(crate) drain: CancellationToken,
}

impl Agent {
    /// Locks the state directory and finds the devices. It does not call the controller yet.
    pub async fn start(options: Options, token: String) -> Result<Agent, Error> {
        spawn_blocking(move || {
            let options = options.enrolled()?;
            let client = Client::with(&options.controller, &token, &options.transport)?
                .paced(options.choices.max_bandwidth.map(|cap| cap.0));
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
            let (host, devices) = survey(name.as_str(), &options)?;
            let state = State::open(&options.state)?;
            let drain = CancellationToken::new();
            Ok(Agent { options, name, client, state, host, devices, drain })
        })
        .await?
    }

    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.devices.iter().map(|device| device.info.clone()).collect()
    }

    /// Works until `stop` or until the controller refuses this agent. Either way it then ends its
    /// children and gives their work back.
    pub async fn serve(self, stop: CancellationToken) -> Result<(), Error> {
        let Agent { options, name, client, state, host, devices, drain } = self;
        let (runtime, shutdown) = (Handle::current(), stop.child_token());
        // Should this future be dropped, the workers still stop.
        let _stop_workers = shutdown.clone().drop_guard();
        let board = Board::new(shutdown.clone());
        let notice = Notice::put_up(&state.root, format!("{name}, working for {}", client.url()))?;
        let room = options.choices.max_disk.unwrap_or(options.cache_size).min(options.cache_size);
        let trees =
            Trees::new(options.shared_cache.clone().unwrap_or_else(|| state.cache()), room.0);
        let cache = Cache::new(trees, client.clone(), runtime.clone());
        let spool = Spool {
            directory: state.spool(),
            privacy: Arc::clone(&host.privacy),
            client: client.clone(),
            runtime: runtime.clone(),
            shutdown: shutdown.clone(),
        };
        // Those of a device that has since vanished stay here, and are sent all the same.
        let mut unsent = spool.recover();

        let mut ready = Vec::new();
        for device in devices {
            let id = device.info.id.clone();
            info!(
                "{name}/{id} is a {} with {} compute units",
                device.info.arch, device.info.compute_units
            );
            let own: Vec<_> = unsent.extract_if(.., |delivery| delivery.device == id).collect();
            let condition = match own.first() {
                Some(delivery) => Condition::Busy { lease: delivery.lease.clone(), stopping: true },
                None => Condition::Probing,
            };
            let (slot, errands) = board.add(device.info.clone(), condition);
            let station = Arc::new(Station::new(&host, device, &state.owner(), state.work(&id)));
            let steward = Steward {
                station: Arc::clone(&station),
                choices: options.choices.clone(),
                slot: slot.clone(),
                cache: Arc::clone(&cache),
                state: state.root.clone(),
                shutdown: shutdown.clone(),
            };
            let worker = Worker {
                health: Health::new(
                    Arc::clone(&station),
                    Proofs::load(&state, &id, &cache.trees),
                    slot.clone(),
                    shutdown.clone(),
                ),
                supplies: Supplies::new(
                    Arc::clone(&cache),
                    client.clone(),
                    runtime.clone(),
                    state.work(&id),
                    Warrant::of(&options),
                ),
                station,
                spool: spool.clone(),
                slot,
                errands,
                state: state.root.clone(),
                pause: None,
            };
            ready.push((steward, worker, own));
        }
        // None starts before all hold their known-good builds, which one might otherwise evict.
        let mut workers = JoinSet::new();
        for (steward, worker, unsent) in ready {
            workers.spawn_blocking(|| {
                steward.start();
                worker.run(unsent);
            });
        }

        let poll = Poll {
            protocol: PROTOCOL,
            agent: name,
            identity: state.identity,
            instance: rand::random(),
            turn: 0,
            os: Os::HOST,
            labels: options.labels,
            devices: Vec::new(),
            publisher: options.publisher,
            leaving: false,
            abilities: Ability::of_this_version(),
        };
        let mut link =
            Link { client, board: board.clone(), privacy: Arc::clone(&host.privacy), poll };
        let mut was_idle = false;
        let mut result = tokio::select! {
            () = shutdown.cancelled() => Ok(()),
            () = notice.follow(&board) => Ok(()),
            () = board.drained(&drain) => Ok(()),
            () = board.idle_for(options.ephemeral) => {
                info!("leaving, since no work has come");
                was_idle = true;
                Ok(())
            }
            refusal = link.run() => Err(refusal.into()),
            Some(ended) = workers.join_next() => ended.map_err(Error::from),
        };
        board.shut_down();
        while let Some(ended) = workers.join_next().await {
            result = result.and(ended.map_err(Error::from));
        }
        if !matches!(result, Err(Error::Controller(_))) {
            let farewell = link.leave().await;
            // Having no work is not a success where the controller could not be asked for any.
            if was_idle {
                result = result.and(farewell.map_err(Error::from));
            }
        }
        result
    }
}

/// Finds at least one device, and checks the options against what was found.
fn survey(name: &str, options: &Options) -> Result<(Arc<Host>, Vec<Device>), Error> {
    let discovery = match options.cpu {
        true => Discovery { devices: vec![Device::cpu()], left_out: Vec::new() },
        false => devices::discover(&options.devices)?,
    };
    let host = Host::new(name, options, &discovery)?;
    discovery.left_out.iter().for_each(|why| info!("leaving out {why}"));
    if discovery.devices.is_empty() {
        return Err(Error::NoGpu);
    }
    options.choices.check(&options.devices, &discovery.devices)?;
    Ok((host, discovery.devices))
}

/// Refuses the options that an agent would, and says whether it could confine tests.
pub(crate) fn rehearse(options: &Options) -> Result<String, Error> {
    let (host, mut devices) = survey("rehearsal", options)?;
    let station = Station::new(&host, devices.remove(0), "rehearsal", options.state.join("join"));
    Ok(match (options.choices.confines(), confinement::try_out(&station)) {
        (false, _) => "Tests will run unconfined, with all of your rights.\n".to_owned(),
        (true, Ok(())) => {
            "Tests will be confined: no home directory, credential or network.\n".to_owned()
        }
        (true, Err(why)) => format!("The agent takes no work until it can confine tests: {why}.\n"),
    })
}
