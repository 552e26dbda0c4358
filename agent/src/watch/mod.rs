//! Follows what the kernel says about GPUs, in its log and in KFD's event streams.
//!
//! Nothing runs in the background. Each question first reads whatever has arrived, so its answer
//! covers everything that the kernel said before it was asked.

mod events;
mod sensors;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use gfxfarm_jobs::fault::{Context, Signatures};

use self::events::Event;
pub use self::events::{Clue, Sighting};
pub use self::sensors::Sensors;
use crate::devices::{Device, Discovery};
use crate::process::Lines;
use crate::{DeviceOptions, Error, platform};

const KEPT_EVENTS: usize = 4096;
/// For one source and one question, so that a flood cannot hold up a supervisor.
const MAX_READS: usize = 1024;

pub struct KernelWatch {
    inner: Mutex<(Vec<Source>, VecDeque<Event>)>,
    has_one_gpu: bool,
    /// Keeps only the lines of a device's own faults, without the names of programs.
    is_private: bool,
    /// Why there is no kernel log, if there is none.
    pub log_gap: Option<io::Error>,
    /// The same for the event streams of the AMD GPUs.
    pub events_gap: Option<io::Error>,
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
        let (mut sources, mut log_gap, mut events_gap) = (Vec::new(), None, None);
        let mut add = |file, gpu| {
            sources.push(Source { file, lines: Lines::default(), context: Context::default(), gpu })
        };
        match &options.kernel_log {
            Some(path) => add(follow(path).map_err(Error::bad_path("--kernel-log", path))?, None),
            None if devices.iter().any(Device::is_gpu) => {
                match platform::open_kernel_log(options) {
                    Ok(file) => add(file, None),
                    Err(error) => log_gap = Some(error),
                }
            }
            None => {}
        }
        for (device, amd) in devices.iter().filter_map(|it| Some((it, it.amd.as_ref()?))) {
            match platform::open_kfd_events(&options.dev().join("kfd"), amd.gpu_id) {
                Ok(file) => add(Box::new(file), Some(device.info.id.clone())),
                Err(error) => events_gap = Some(error),
            }
        }
        let inner = Mutex::new((sources, VecDeque::new()));
        Ok(KernelWatch {
            inner,
            has_one_gpu: devices.len() + left_out.len() == 1,
            is_private,
            log_gap,
            events_gap,
        })
    }

    pub fn since<'a>(
        &self,
        since: Instant,
        device: &str,
        signatures: &dyn Fn() -> &'a Signatures,
    ) -> Sighting {
        let (sources, events) = &mut *self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        for source in sources {
            let lines = source.read();
            let news = match &source.gpu {
                _ if lines.is_empty() => continue,
                Some(gpu) => lines.iter().filter_map(|it| Event::of_kfd(it, gpu)).collect(),
                None => Event::of_log(&lines, signatures(), &mut source.context),
            };
            events
                .extend(news.into_iter().map(|it| if self.is_private { it.private() } else { it }));
        }
        events.drain(..events.len().saturating_sub(KEPT_EVENTS));
        Sighting::of(events.make_contiguous(), since, device, self.has_one_gpu)
    }
}

/// What the log already holds is about earlier work.
pub fn follow(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let mut file = platform::open_unblocked(path)?;
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match file.seek(SeekFrom::End(0)) {
        Err(error) if error.kind() != io::ErrorKind::NotSeekable => Err(error),
        _ => Ok(Box::new(Followed(file))),
    }
}

/// Starts again when the file is truncated.
struct Followed(File);

impl Read for Followed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let metadata = self.0.metadata()?;
        if metadata.is_file() && self.0.stream_position()? > metadata.len() {
            self.0.rewind()?;
        }
        self.0.read(buffer)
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
        let file = follow(log.path()).unwrap();
        let source =
            Source { file, lines: Lines::default(), context: Context::default(), gpu: None };
        let watch = KernelWatch {
            inner: Mutex::new((vec![source], VecDeque::new())),
            has_one_gpu: true,
            is_private: false,
            log_gap: None,
            events_gap: None,
        };
        let (start, signatures) = (Instant::now(), Signatures::builtin());
        let mut after = |text| {
            writeln!(log, "3,1,5,-;{text}").unwrap();
            watch.since(start, "0000:03:00.0", &|| &signatures).own.map(|clue| clue.fault)
        };
        assert_eq!(after("INFO: task kworker/1:2:77 blocked for more than 122 seconds."), None);
        assert_eq!(after("Workqueue: events amdgpu_tlb_fence_work [amdgpu]"), Some(Fault::GpuHang));
    }
}
