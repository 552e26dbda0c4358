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

use gfxfarm_jobs::fault::Signatures;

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
    /// Why there is no kernel log, if there is none.
    pub log_gap: Option<io::Error>,
    /// The same for the event streams of the AMD GPUs.
    pub events_gap: Option<io::Error>,
}

struct Source {
    file: File,
    lines: Lines,
    /// The GPU whose event stream this is; `None` for the kernel log.
    gpu: Option<String>,
}

impl KernelWatch {
    pub fn open(options: &DeviceOptions, discovery: &Discovery) -> Result<Self, Error> {
        let Discovery { devices, left_out } = discovery;
        let (mut sources, mut log_gap, mut events_gap) = (Vec::new(), None, None);
        let mut follow = |file, gpu| sources.push(Source { file, lines: Lines::default(), gpu });
        match &options.kernel_log {
            Some(path) => {
                follow(open_log(path).map_err(Error::bad_path("--kernel-log", path))?, None)
            }
            None if devices.iter().any(Device::is_gpu) => {
                match open_log(&options.dev().join("kmsg")) {
                    Ok(file) => follow(file, None),
                    Err(error) => log_gap = Some(error),
                }
            }
            None => {}
        }
        for (device, amd) in devices.iter().filter_map(|it| Some((it, it.amd.as_ref()?))) {
            match platform::open_kfd_events(&options.dev().join("kfd"), amd.gpu_id) {
                Ok(file) => follow(file, Some(device.info.id.clone())),
                Err(error) => events_gap = Some(error),
            }
        }
        let inner = Mutex::new((sources, VecDeque::new()));
        Ok(KernelWatch {
            inner,
            has_one_gpu: devices.len() + left_out.len() == 1,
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
            match &source.gpu {
                _ if lines.is_empty() => {}
                Some(gpu) => events.extend(lines.iter().filter_map(|it| Event::of_kfd(it, gpu))),
                None => events.extend(Event::of_log(&lines, signatures())),
            }
        }
        events.drain(..events.len().saturating_sub(KEPT_EVENTS));
        Sighting::of(events.make_contiguous(), since, device, self.has_one_gpu)
    }
}

/// What the log already holds is about earlier work.
fn open_log(path: &Path) -> io::Result<File> {
    let mut file = platform::open_unblocked(path)?;
    if file.metadata()?.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match file.seek(SeekFrom::End(0)) {
        Err(error) if error.kind() != io::ErrorKind::NotSeekable => Err(error),
        _ => Ok(file),
    }
}

impl Source {
    fn read(&mut self) -> Vec<String> {
        self.rewind_if_truncated();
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

    fn rewind_if_truncated(&mut self) {
        if let Ok(metadata) = self.file.metadata()
            && metadata.is_file()
            && self.file.stream_position().is_ok_and(|position| position > metadata.len())
        {
            let _ = self.file.rewind();
        }
    }
}
