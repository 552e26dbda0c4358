//! Reads an AMD GPU's sensors and core dump from sysfs.
//!
//! With stuck firmware any of these reads can block for good, so they happen on threads that
//! nothing waits for without a deadline.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gfxfarm_jobs::wire::Sample;

use crate::deadline::in_time;
use crate::devices::Device;

const INTERVAL: Duration = Duration::from_secs(1);
const KEPT_SAMPLES: usize = 60;
pub(super) const READ_TIME: Duration = Duration::from_secs(3);
const MAX_CORE_DUMP_BYTES: u64 = 32 << 20;

/// Samples one device every second, until it is dropped.
pub struct Sensors {
    samples: Arc<Mutex<VecDeque<Sample>>>,
    directory: Option<PathBuf>,
    _stop: mpsc::Sender<()>,
}

impl Sensors {
    pub fn start(device: &Device) -> Sensors {
        let (stop, stopped) = mpsc::channel();
        let directory = device.amd.as_ref().map(|amd| amd.directory.clone());
        let sensors = Sensors { samples: Arc::default(), directory, _stop: stop };
        if let Some(directory) = sensors.directory.clone() {
            let (samples, device, began) =
                (Arc::clone(&sensors.samples), device.clone(), Instant::now());
            thread::spawn(move || {
                loop {
                    if let Some(sample) =
                        (!device.is_asleep()).then(|| sample(&directory, began)).flatten()
                    {
                        let mut samples = samples.lock().unwrap_or_else(PoisonError::into_inner);
                        if samples.len() == KEPT_SAMPLES {
                            samples.pop_front();
                        }
                        samples.push_back(sample);
                    }
                    if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                        break;
                    }
                }
            });
        }
        sensors
    }

    /// Whether the device has any sensor that answers.
    pub fn are_readable(device: &Device) -> bool {
        let Some(directory) = device.amd.as_ref().map(|amd| amd.directory.clone()) else {
            return false;
        };
        in_time(READ_TIME, move || sample(&directory, Instant::now())).is_some()
    }

    /// May block for good. A sleeping card is left asleep.
    pub fn celsius(device: &Device) -> Option<f32> {
        let amd = device.amd.as_ref().filter(|_| !device.is_asleep())?;
        sample(&amd.directory, Instant::now())?.celsius
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().collect()
    }

    /// The dump that the driver keeps for five minutes after a hang. Only root can read it.
    pub fn core_dump(&self) -> Option<Vec<u8>> {
        let path = self.directory.as_ref()?.join("devcoredump/data");
        in_time(READ_TIME, move || {
            let mut dump = Vec::new();
            File::open(path).ok()?.take(MAX_CORE_DUMP_BYTES).read_to_end(&mut dump).ok()?;
            Some(dump)
        })
    }
}

/// A read fails during a reset or a suspension, which is no fault.
fn sample(directory: &Path, began: Instant) -> Option<Sample> {
    let number = |path: PathBuf| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
    let monitor = fs::read_dir(directory.join("hwmon")).into_iter().flatten().flatten().next();
    let sensor = |name: &str| number(monitor.as_ref()?.path().join(name));
    let sample = Sample {
        seconds: 0.0,
        celsius: sensor("temp1_input").map(|milli| milli as f32 / 1e3),
        watts: sensor("power1_average")
            .or_else(|| sensor("power1_input"))
            .map(|it| it as f32 / 1e6),
        memory_used_bytes: number(directory.join("mem_info_vram_used")),
    };
    (sample != Sample::default())
        .then(|| Sample { seconds: began.elapsed().as_secs_f32(), ..sample })
}
