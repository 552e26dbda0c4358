//! Follows what the kernel says about GPUs, in its log and in KFD's event streams.
//!
//! Nothing runs in the background. Each query first reads whatever has arrived, so its answer
//! covers everything that the kernel said before it.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use gfxfarm_jobs::fault::{Context, Signatures};

use super::events::{KernelEvent, KernelReport};
use crate::devices::{Device, DeviceOptions, Discovery};
use crate::error::Error;
use crate::platform::{self, follow};
use crate::process::Lines;

const KEPT_EVENTS: usize = 4096;
/// For each source in one query, so that a flood cannot hold up a supervisor.
const MAX_READS: usize = 1024;

pub struct KernelWatch {
    inner: Mutex<(Vec<Source>, VecDeque<KernelEvent>)>,
    has_one_gpu: bool,
    /// Keeps only the lines of a device's own faults, without the names of programs.
    is_private: bool,
    /// Why there is no kernel log, if there is none.
    log_error: Option<io::Error>,
    /// The same for the event streams of the AMD GPUs.
    events_error: Option<io::Error>,
}

struct Source {
    file: Box<dyn Read + Send>,
    lines: Lines,
    /// A report of several lines may arrive over several reads.
    context: Context,
    /// The GPU whose event stream this is; `None` for the kernel log.
    gpu: Option<String>,
}

impl KernelWatch {
    pub fn open(
        options: &DeviceOptions,
        discovery: &Discovery,
        is_private: bool,
    ) -> Result<Self, Error> {
        let Discovery { devices, left_out } = discovery;
        let (mut sources, mut log_error, mut events_error) = (Vec::new(), None, None);
        let mut add = |file, gpu| {
            sources.push(Source { file, lines: Lines::default(), context: Context::default(), gpu })
        };
        match &options.kernel_log {
            Some(path) => {
                let log = platform::open_unblocked(path).and_then(follow);
                add(log.map_err(Error::bad_path("--kernel-log", path))?, None);
            }
            None if devices.iter().any(Device::is_gpu) => {
                match platform::open_kernel_log(&options.dev()) {
                    Ok(file) => add(file, None),
                    Err(error) => log_error = Some(error),
                }
            }
            None => {}
        }
        for (device, amd) in devices.iter().filter_map(|it| Some((it, it.amd.as_ref()?))) {
            match platform::open_kfd_events(&options.dev().join("kfd"), amd.gpu_id) {
                Ok(file) => add(Box::new(file), Some(device.info.id.clone())),
                Err(error) => events_error = Some(error),
            }
        }
        let inner = Mutex::new((sources, VecDeque::new()));
        Ok(KernelWatch {
            inner,
            has_one_gpu: devices.len() + left_out.len() == 1,
            is_private,
            log_error,
            events_error,
        })
    }

    pub fn log_error(&self) -> Option<&io::Error> {
        self.log_error.as_ref()
    }

    pub fn events_error(&self) -> Option<&io::Error> {
        self.events_error.as_ref()
    }

    pub fn since<'a>(
        &self,
        since: Instant,
        device: &str,
        signatures: &dyn Fn() -> &'a Signatures,
    ) -> KernelReport {
        let (sources, events) = &mut *self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        for source in sources {
            let lines = source.read();
            let new_events = match &source.gpu {
                _ if lines.is_empty() => continue,
                Some(gpu) => lines.iter().filter_map(|it| KernelEvent::of_kfd(it, gpu)).collect(),
                None => KernelEvent::of_log(&lines, signatures(), &mut source.context),
            };
            events.extend(
                new_events
                    .into_iter()
                    .map(|it| if self.is_private { it.without_program_names() } else { it }),
            );
        }
        events.drain(..events.len().saturating_sub(KEPT_EVENTS));
        KernelReport::of(events.make_contiguous(), since, device, self.has_one_gpu)
    }
}

impl Source {
    fn read(&mut self) -> Vec<String> {
        let (mut lines, mut record) = (Vec::new(), [0; 8192]);
        for _ in 0..MAX_READS {
            match self.file.read(&mut record) {
                Ok(count @ 1..) => {
                    self.lines.push(&record[..count], |it| lines.push(it.to_owned()))
                }
                // Records were overwritten before they were read; the next read goes on after them.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Ok(0) | Err(_) => break,
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use gfxfarm_jobs::fault::Fault;

    use super::*;

    #[test]
    fn a_report_is_followed_from_one_read_to_the_next() {
        let mut log = tempfile::NamedTempFile::new().unwrap();
        let file = follow(log.reopen().unwrap()).unwrap();
        let source =
            Source { file, lines: Lines::default(), context: Context::default(), gpu: None };
        let watch = KernelWatch {
            inner: Mutex::new((vec![source], VecDeque::new())),
            has_one_gpu: true,
            is_private: false,
            log_error: None,
            events_error: None,
        };
        let (start, signatures) = (Instant::now(), Signatures::builtin());
        let mut after = |text| {
            writeln!(log, "3,1,5,-;{text}").unwrap();
            watch.since(start, "0000:03:00.0", &|| &signatures).own.map(|found| found.fault)
        };
        assert_eq!(after("INFO: task kworker/1:2:77 blocked for more than 122 seconds."), None);
        assert_eq!(after("Workqueue: events amdgpu_tlb_fence_work [amdgpu]"), Some(Fault::GpuHang));
    }
}
