//! Enforces the owner's limits on one device, by setting and clearing its blockers.
//!
//! Slow checks have a thread of their own, so that a stuck sensor cannot delay `pause`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use bytesize::ByteSize;
use gfxfarm_jobs::text::list;

use super::choices::Choices;
use super::pause::{pause_file, reset_file};
use crate::cache::TreeFetcher;
use crate::devices::{BlockerKind, DeviceHandle};
use crate::host::DeviceContext;
use crate::platform::{self, GpuLoad, disk};
use crate::watch::Sensors;

const TICK: Duration = Duration::from_millis(500);
const WORKING_INTERVAL: Duration = Duration::from_secs(1);
/// Reading a sensor keeps a card awake for five seconds, so an idle one is read less often.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_CHECK_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct OwnerLimits {
    device: Arc<DeviceContext>,
    choices: Choices,
    handle: DeviceHandle,
    cache: Arc<TreeFetcher>,
    state: PathBuf,
}

impl OwnerLimits {
    pub fn new(
        device: Arc<DeviceContext>,
        choices: Choices,
        handle: DeviceHandle,
        cache: Arc<TreeFetcher>,
        state: PathBuf,
    ) -> OwnerLimits {
        OwnerLimits { device, choices, handle, cache, state }
    }

    /// Returns after the first round of checks, so that no work starts before the limits apply.
    pub fn start(self) {
        let mut since = Instant::now();
        self.run_quick_checks(&mut since);
        let (checked, first_check) = mpsc::channel::<()>();
        let mut slow_checks = SlowChecks::new(self.clone());
        thread::spawn(move || {
            slow_checks.check();
            drop(checked);
            slow_checks.run();
        });
        thread::spawn(move || {
            while self.wait_for_tick() {
                self.run_quick_checks(&mut since);
            }
        });
        let _ = first_check.recv_timeout(FIRST_CHECK_TIME);
    }

    /// Tells whether the agent still runs.
    fn wait_for_tick(&self) -> bool {
        thread::sleep(TICK);
        !self.handle.is_shutting_down()
    }

    fn run_quick_checks(&self, since: &mut Instant) {
        let is_paused = pause_file(&self.state).exists();
        self.block_if(BlockerKind::Paused, is_paused, "its owner has paused it");

        let (file, now) = (reset_file(&self.state, self.device.id()), Instant::now());
        let was_reset = self.handle.drives_display() && self.device.kernel_report(*since).was_reset;
        // If the file cannot be written, the next check must see the reset again.
        let is_saved = if was_reset { fs::write(&file, "").is_ok() } else { true };
        if is_saved {
            *since = now;
        }
        let why = "it drives a display and was reset, so it waits for its owner's `resume`";
        self.block_if(BlockerKind::Reset, was_reset || file.exists(), why);

        let hours = &self.choices.hours;
        let is_outside_hours = !hours.is_empty() && !self.is_chosen_hour();
        let why = is_outside_hours.then(|| format!("its hours are {}", list(hours)));
        self.handle.set_blocker(BlockerKind::Hours, why);
    }

    fn is_chosen_hour(&self) -> bool {
        self.choices.hours.iter().any(|hours| hours.contain(jiff::ZonedDateTime::now().datetime()))
    }

    fn block_if(&self, kind: BlockerKind, is_blocked: bool, why: &str) {
        self.handle.set_blocker(kind, is_blocked.then(|| why.to_owned()));
    }
}

/// The checks that take time or can block.
struct SlowChecks {
    limits: OwnerLimits,
    load: GpuLoad,
    is_sandbox_working: bool,
    /// When each limit with a quiet time was last exceeded.
    last_seen: BTreeMap<BlockerKind, Instant>,
}

impl SlowChecks {
    fn new(limits: OwnerLimits) -> SlowChecks {
        let device = &limits.device;
        let sysfs = device.host().options().sysfs();
        let load = GpuLoad::new(&sysfs, device.id(), device.hardware().amd.as_ref());
        SlowChecks { limits, load, is_sandbox_working: false, last_seen: BTreeMap::new() }
    }

    fn run(mut self) {
        let (mut checked, idle) = (Instant::now(), self.limits.choices.quiet_time());
        while self.limits.wait_for_tick() {
            let is_working = self.limits.handle.holds_gpu();
            let interval = if is_working { WORKING_INTERVAL } else { idle.min(IDLE_INTERVAL) };
            if checked.elapsed() >= interval {
                self.check();
                checked = Instant::now();
            }
        }
    }

    fn check(&mut self) {
        let OwnerLimits { device, choices, handle, .. } = &self.limits;
        if !self.is_sandbox_working {
            let problem = device.check_sandbox().err();
            self.is_sandbox_working = problem.is_none();
            let advise =
                |why| format!("tests cannot be confined: {why}; mend that, or pass --unconfined");
            handle.set_blocker(BlockerKind::Unconfined, problem.map(advise));
        }
        if choices.volunteer {
            let is_on_battery = platform::is_on_battery(&device.host().options().sysfs());
            self.limits.block_if(BlockerKind::Battery, is_on_battery, "the machine is on battery");
            handle.set_blocker(BlockerKind::Desktop, self.desktop());
            self.check_with_quiet_time(BlockerKind::GpuLoad, Self::others_load);
        }
        self.check_with_quiet_time(BlockerKind::Heat, Self::heat);
        self.check_with_quiet_time(BlockerKind::Memory, Self::memory);
        self.check_with_quiet_time(BlockerKind::Disk, Self::disk);
    }

    /// Keeps a blocker for the quiet time before checking again. Stopping work cures these
    /// problems, so without the wait the device would flap between working and paused.
    fn check_with_quiet_time(&mut self, kind: BlockerKind, check: fn(&mut Self) -> Option<String>) {
        let quiet_time = self.limits.choices.quiet_time();
        if self.last_seen.get(&kind).is_none_or(|last_seen| last_seen.elapsed() >= quiet_time) {
            let why = check(self);
            if why.is_some() {
                self.last_seen.insert(kind, Instant::now());
            }
            self.limits.handle.set_blocker(kind, why);
        }
    }

    fn desktop(&self) -> Option<String> {
        let OwnerLimits { device, choices, handle, .. } = &self.limits;
        let (sysfs, hardware) = (device.host().options().sysfs(), device.hardware());
        let may_drive = hardware.is_gpu() && !choices.headless.contains(&hardware.info.id);
        // A sleeping monitor can look unplugged, so a card that has driven one keeps that mark.
        if may_drive
            && !handle.drives_display()
            && platform::drives_display(&sysfs, hardware.amd.as_ref())
        {
            handle.note_display();
        }
        if !handle.drives_display() || self.limits.is_chosen_hour() {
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
        let OwnerLimits { device, handle, .. } = &self.limits;
        if !device.is_gpu() {
            return None;
        }
        let is_loaded = self.load.is_busy_with_others(&|| handle.holds_gpu());
        is_loaded.then(|| "another program is using the GPU".to_owned())
    }

    fn heat(&mut self) -> Option<String> {
        let cap = self.limits.choices.max_temperature?;
        let celsius = Sensors::celsius(self.limits.device.hardware())?;
        (celsius > cap.into()).then(|| format!("it went over --max-temperature, {cap} °C"))
    }

    fn memory(&mut self) -> Option<String> {
        let cap = self.limits.choices.max_memory.filter(|_| self.limits.handle.holds_gpu())?;
        (platform::children_memory() > cap.0)
            .then(|| format!("tests went over --max-memory, {cap}"))
    }

    fn disk(&mut self) -> Option<String> {
        let OwnerLimits { choices, handle, cache, state, .. } = &self.limits;
        let ByteSize(cap) = choices.max_disk.filter(|_| handle.holds_gpu())?;
        let written = disk::size_of_tree(&state.join("work"));
        cache.trees().evict(cap.saturating_sub(written));
        let is_over = written.saturating_add(cache.trees().bytes()) > cap;
        is_over.then(|| format!("tests and their build went over --max-disk, {}", ByteSize(cap)))
    }
}
