//! Looks after the owner's interests on one device, by raising and dropping objections to work.
//!
//! It has two threads. A sensor can block for good, and must not take `pause` with it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use bytesize::ByteSize;
use gfxfarm_jobs::text::list;
use tokio_util::sync::CancellationToken;

use super::Choices;
use super::control::{pause_file, reset_file};
use crate::cache::Cache;
use crate::host::Station;
use crate::link::{Ground, Slot};
use crate::platform::{self, Load};
use crate::watch::Sensors;
use crate::{confinement, disk};

const TICK: Duration = Duration::from_millis(500);
const WORKING_INTERVAL: Duration = Duration::from_secs(1);
/// Reading a sensor keeps a card awake for five seconds, so an idle one is read less often.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_LOOK_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Steward {
    pub station: Arc<Station>,
    pub choices: Choices,
    pub slot: Slot,
    pub cache: Arc<Cache>,
    pub state: PathBuf,
    pub shutdown: CancellationToken,
}

impl Steward {
    /// Returns after the first look, so that nothing touches the device before that.
    pub fn start(self) {
        let mut since = Instant::now();
        self.heed_switches(&mut since);
        let (looked, first_look) = mpsc::channel::<()>();
        let mut lookout = Lookout::new(self.clone());
        thread::spawn(move || {
            lookout.look();
            drop(looked);
            lookout.run();
        });
        thread::spawn(move || {
            while self.tick() {
                self.heed_switches(&mut since);
            }
        });
        let _ = first_look.recv_timeout(FIRST_LOOK_TIME);
    }

    fn tick(&self) -> bool {
        thread::sleep(TICK);
        !self.shutdown.is_cancelled()
    }

    fn heed_switches(&self, since: &mut Instant) {
        let is_paused = pause_file(&self.state).exists();
        self.object(Ground::Paused, is_paused, "its owner has paused it");

        let (file, now) = (reset_file(&self.state, &self.station.device.info.id), Instant::now());
        let was_reset = self.slot.drives_display() && self.station.sighting(*since).was_reset;
        if !was_reset || fs::write(&file, "").is_ok() {
            *since = now;
        }
        let why = "it drives a display and was reset, so it waits for its owner's `resume`";
        self.object(Ground::Reset, was_reset || file.exists(), why);

        let hours = &self.choices.hours;
        let is_closed = !hours.is_empty() && !self.is_chosen_hour();
        let why = is_closed.then(|| format!("its hours are {}", list(hours)));
        self.slot.object(Ground::Hours, why);
    }

    fn is_chosen_hour(&self) -> bool {
        self.choices.hours.iter().any(|hours| hours.contain(jiff::ZonedDateTime::now().datetime()))
    }

    fn object(&self, ground: Ground, holds: bool, why: &str) {
        self.slot.object(ground, holds.then(|| why.to_owned()));
    }
}

/// The looks that take time.
struct Lookout {
    steward: Steward,
    load: Load,
    is_confinement_proven: bool,
    /// When each passing trouble was last seen.
    seen: BTreeMap<Ground, Instant>,
}

impl Lookout {
    fn new(steward: Steward) -> Lookout {
        let load = Load::new(&steward.station.host.options, &steward.station.device);
        Lookout { steward, load, is_confinement_proven: false, seen: BTreeMap::new() }
    }

    fn run(mut self) {
        let (mut looked, idle) = (Instant::now(), self.steward.choices.quiet_time());
        while self.steward.tick() {
            let is_working = self.steward.slot.holds_gpu();
            let interval = if is_working { WORKING_INTERVAL } else { idle.min(IDLE_INTERVAL) };
            if looked.elapsed() >= interval {
                self.look();
                looked = Instant::now();
            }
        }
    }

    fn look(&mut self) {
        let Steward { station, choices, slot, .. } = &self.steward;
        if !self.is_confinement_proven {
            let obstacle = confinement::try_out(station).err();
            self.is_confinement_proven = obstacle.is_none();
            let advise =
                |why| format!("tests cannot be confined: {why}; mend that, or pass --unconfined");
            slot.object(Ground::Unconfined, obstacle.map(advise));
        }
        if choices.volunteer {
            let is_on_battery = platform::is_on_battery(&station.host.options);
            self.steward.object(Ground::Battery, is_on_battery, "the machine is on battery");
            slot.object(Ground::Desktop, self.desktop());
            self.hold(Ground::Load, Self::others_load);
        }
        self.hold(Ground::Heat, Self::heat);
        self.hold(Ground::Memory, Self::memory);
        self.hold(Ground::Disk, Self::disk);
    }

    /// For troubles that standing aside ends, and that would come straight back.
    fn hold(&mut self, ground: Ground, look: fn(&mut Self) -> Option<String>) {
        let quiet_time = self.steward.choices.quiet_time();
        if self.seen.get(&ground).is_none_or(|seen| seen.elapsed() >= quiet_time) {
            let trouble = look(self);
            if trouble.is_some() {
                self.seen.insert(ground, Instant::now());
            }
            self.steward.slot.object(ground, trouble);
        }
    }

    fn desktop(&self) -> Option<String> {
        let Steward { station, choices, slot, .. } = &self.steward;
        let Station { host, device, .. } = &**station;
        let may_drive = device.is_gpu() && !choices.headless.contains(&device.info.id);
        // A sleeping monitor can look unplugged, so a card that has driven one is taken to still.
        if may_drive && !slot.drives_display() && platform::drives_display(&host.options, device) {
            slot.note_display();
        }
        if !slot.drives_display() || self.steward.is_chosen_hour() {
            return None;
        }
        match platform::is_desktop_in_use() {
            Ok(false) => None,
            Ok(true) => Some("it drives a display, and the desktop is in use".to_owned()),
            Err(error) => Some(format!(
                "it drives a display, and nothing tells whether the desktop is idle ({error}); \
                 choose --hours"
            )),
        }
    }

    fn others_load(&mut self) -> Option<String> {
        let Steward { station, slot, .. } = &self.steward;
        let is_loaded = station.device.is_gpu() && self.load.is_others(&|| slot.holds_gpu());
        is_loaded.then(|| "another program is using the GPU".to_owned())
    }

    fn heat(&mut self) -> Option<String> {
        let cap = self.steward.choices.max_temperature?;
        let celsius = Sensors::celsius(&self.steward.station.device)?;
        (celsius > cap.into()).then(|| format!("it went over --max-temperature, {cap} °C"))
    }

    fn memory(&mut self) -> Option<String> {
        let cap = self.steward.choices.max_memory.filter(|_| self.steward.slot.holds_gpu())?;
        (platform::children_memory() > cap.0)
            .then(|| format!("tests went over --max-memory, {cap}"))
    }

    fn disk(&mut self) -> Option<String> {
        let Steward { choices, slot, cache, state, .. } = &self.steward;
        let ByteSize(cap) = choices.max_disk.filter(|_| slot.holds_gpu())?;
        let written = disk::size_of_tree(&state.join("work"));
        cache.trees.evict(cap.saturating_sub(written));
        let is_over = written.saturating_add(cache.trees.bytes()) > cap;
        is_over.then(|| format!("tests and their build went over --max-disk, {}", ByteSize(cap)))
    }
}
