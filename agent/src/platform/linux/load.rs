//! Whether programs other than the agent's are really loading an AMD GPU.
//!
//! No single source is enough. The busy percentage names no program, and can stick at 100 on an
//! idle card. Games show only in DRM's engine times, and compute programs only in KFD, which has no
//! times.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::unistd::Pid;

use super::procfs;
use super::sysfs::{entries, file_has_word};
use crate::platform::gpu::{AmdGpu, LOADED_PERCENT};

const SAMPLE_TIME: Duration = Duration::from_secs(1);

pub struct GpuLoad {
    pci_address: String,
    amd: Option<AmdGpu>,
    proc: PathBuf,
    kfd: PathBuf,
    /// Programs that had queues on the GPU while it was idle.
    idle_programs: BTreeSet<i32>,
}

impl GpuLoad {
    pub fn new(sysfs: &Path, pci_address: &str, amd: Option<&AmdGpu>) -> GpuLoad {
        let (proc, kfd) = (sysfs.with_file_name("proc"), sysfs.join("class/kfd/kfd/proc"));
        GpuLoad {
            pci_address: pci_address.to_owned(),
            amd: amd.cloned(),
            proc,
            kfd,
            idle_programs: BTreeSet::new(),
        }
    }

    /// Takes a second unless the GPU is idle. `is_ours` tells whether the agent has work on it.
    pub fn is_busy_with_others(&mut self, is_ours: &dyn Fn() -> bool) -> bool {
        let was_ours = is_ours();
        if self.busy_percent() < LOADED_PERCENT {
            self.idle_programs = self.compute_programs();
            return false;
        }
        if self.graphics_percent() >= LOADED_PERCENT {
            return true;
        }
        match self.busy_percent() {
            busy if busy < LOADED_PERCENT => false,
            _ if was_ours || is_ours() => !self.compute_programs().is_subset(&self.idle_programs),
            busy => busy < 100.0 || !self.compute_programs().is_empty(),
        }
    }

    fn busy_percent(&self) -> f64 {
        let amd = self.amd.as_ref().filter(|amd| !amd.is_asleep());
        let text =
            amd.and_then(|it| fs::read_to_string(it.directory.join("gpu_busy_percent")).ok());
        text.and_then(|text| text.trim().parse().ok()).unwrap_or(0.0)
    }

    /// The other programs that have compute queues on the GPU.
    fn compute_programs(&self) -> BTreeSet<i32> {
        let Some(amd) = &self.amd else { return BTreeSet::new() };
        let gpu = amd.gpu_id.to_string();
        let has_queue =
            |it: &PathBuf| entries(&it.join("queues")).any(|it| file_has_word(&it, "gpuid", &gpu));
        let mut found = BTreeSet::from_iter(entries(&self.kfd).filter(has_queue).filter_map(pid));
        if !found.is_empty() {
            let own = procfs::descendants(Pid::this());
            // KFD lists a process for a while after it has gone.
            let is_alive = |process: i32| self.proc.join(process.to_string()).exists();
            found.retain(|&process| !own.contains(&Pid::from_raw(process)) && is_alive(process));
        }
        found
    }

    /// The share of a second that other programs' graphics and Vulkan work takes.
    fn graphics_percent(&self) -> f64 {
        let own = procfs::descendants(Pid::this());
        let is_other = |it: &PathBuf| pid(it).is_some_and(|it| !own.contains(&Pid::from_raw(it)));
        let is_gpu = |fd: &PathBuf| fs::read_link(fd).is_ok_and(|it| it.starts_with("/dev/dri"));
        let mut files = Vec::new();
        for process in entries(&self.proc).filter(is_other) {
            let descriptors = entries(&process.join("fd")).filter(is_gpu);
            files.extend(
                descriptors.filter_map(|it| Some(process.join("fdinfo").join(it.file_name()?))),
            );
        }
        // Several descriptors can be one client.
        let times = || HashMap::<_, _>::from_iter(files.iter().filter_map(|it| self.client(it)));
        let (before, began) = (times(), Instant::now());
        thread::sleep(SAMPLE_TIME);
        let spent = |(client, now): (u64, u64)| Some(now.saturating_sub(*before.get(&client)?));
        let nanoseconds = times().into_iter().filter_map(spent).fold(0, u64::saturating_add);
        100.0 * Duration::from_nanos(nanoseconds).div_duration_f64(began.elapsed())
    }

    /// A client of this GPU, and its nanoseconds on the shader engines. Video has its own.
    fn client(&self, fdinfo: &Path) -> Option<(u64, u64)> {
        let text = fs::read_to_string(fdinfo).ok()?;
        let value =
            |key| text.lines().find_map(|it| it.strip_prefix(key)?.split_whitespace().next());
        let number = |key| value(key)?.parse::<u64>().ok();
        let engines = ["drm-engine-gfx:", "drm-engine-compute:"].into_iter().filter_map(number);
        let client = (number("drm-client-id:")?, engines.fold(0, u64::saturating_add));
        (value("drm-pdev:")? == self.pci_address).then_some(client)
    }
}

fn pid(directory: impl AsRef<Path>) -> Option<i32> {
    directory.as_ref().file_name()?.to_str()?.parse().ok()
}
