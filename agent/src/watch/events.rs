//! What the kernel's records mean, and which of them bear on a device.

use std::time::{Duration, Instant};

use gfxfarm_jobs::fault::{Context, Fault, Signatures, is_full_reset, pci_address};

use crate::text::quote;

/// A reset whose end was never seen counts as under way for this long.
const RESET_TIME: Duration = Duration::from_secs(10);
const EVIDENCE_LINES: usize = 200;

#[derive(Debug)]
pub struct KernelEvent {
    at: Instant,
    text: String,
    address: Option<String>,
    fault: Option<Fault>,
    reset: Option<Reset>,
    /// If set, the line is kept as evidence only for a fault of its own device.
    is_private: bool,
}

/// A reset of a whole device, which stalls every GPU of the host.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reset {
    Began,
    Ended,
}

impl KernelEvent {
    /// Reads `/dev/kmsg` records, and keeps those that concern a GPU.
    pub fn of_log(
        lines: &[String],
        signatures: &Signatures,
        context: &mut Context,
    ) -> Vec<KernelEvent> {
        let records = lines.chunk_by(|_, next| next.starts_with(' '));
        records.filter_map(|record| KernelEvent::of_record(record, signatures, context)).collect()
    }

    fn of_record(
        record: &[String],
        signatures: &Signatures,
        context: &mut Context,
    ) -> Option<KernelEvent> {
        let (line, keys) = record.split_first()?;
        let header = line.split_once(';').and_then(|(header, text)| {
            Some((header.split_once(',')?.0.parse::<u32>().ok()?, text))
        });
        let (priority, text) = header.unwrap_or((0, line));
        // Any facility but 0 was written by a program, and not by the kernel.
        if priority >= 8 {
            return None;
        }
        let fault = signatures.classify_next(context, text);
        let is_about_gpu = ["amdgpu", "kfd", "[drm", "NVRM"].iter().any(|word| text.contains(word));
        if fault.is_none() && !is_about_gpu {
            return None;
        }
        let named = || keys.iter().find_map(|key| pci_address(key.strip_prefix(" DEVICE=+pci:")?));
        let has_ended =
            ["GPU reset(", "GPU reset end", "Display driver"].iter().any(|it| text.contains(it));
        let reset =
            is_full_reset(text).then_some(Reset::Began).or(has_ended.then_some(Reset::Ended));
        let address = pci_address(text).or_else(named);
        Some(KernelEvent {
            at: Instant::now(),
            text: quote(text),
            address,
            fault,
            reset,
            is_private: false,
        })
    }

    /// Reads a line of the KFD event stream of the GPU at `address`.
    pub fn of_kfd(line: &str, address: &str) -> Option<KernelEvent> {
        let (id, details) = line.split_once(' ')?;
        let (what, fault, reset) = match id {
            "1" => ("memory fault", Fault::GpuMemoryFault, None),
            "3" if details.contains("hang") => ("reset begins", Fault::GpuHang, Some(Reset::Began)),
            "3" => ("reset begins", Fault::GpuReset, Some(Reset::Began)),
            "4" => ("reset has ended", Fault::GpuReset, Some(Reset::Ended)),
            _ => return None,
        };
        let text = quote(&format!("kfd {address}: {what}: {details}"));
        Some(KernelEvent {
            at: Instant::now(),
            text,
            address: Some(address.into()),
            fault: Some(fault),
            reset,
            is_private: false,
        })
    }

    /// Cuts the line where it would name a program, which may be one of the owner's.
    pub fn without_program_names(mut self) -> KernelEvent {
        let marks = ["process", "pid", "comm:", "name=", "task", ": memory fault: "];
        let lower = self.text.to_ascii_lowercase();
        let ends = marks.iter().filter_map(|mark| Some(lower.find(mark)? + mark.len()));
        self.text.truncate(ends.min().unwrap_or(lower.len()));
        KernelEvent { is_private: true, ..self }
    }
}

/// A fault and the line that shows it. Of several, the one whose `Fault` sorts first is reported.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultLine {
    pub fault: Fault,
    pub line: String,
}

/// What the kernel said over some time, as it bears on one device.
#[derive(Debug, Default)]
pub struct KernelReport {
    /// The worst fault of this device.
    pub own: Option<FaultLine>,
    /// The worst fault that names no device. It may explain a failure, but never causes one.
    pub unattributed: Option<FaultLine>,
    /// The line that shows another GPU being reset.
    pub neighbour_reset: Option<String>,
    /// Whether this device, or one that was not named, has been reset in whole or in part.
    pub was_reset: bool,
    pub lines: Vec<String>,
}

impl KernelReport {
    pub fn of(
        events: &[KernelEvent],
        since: Instant,
        device: &str,
        has_one_gpu: bool,
    ) -> KernelReport {
        // The partitions of a GPU differ only in the function, and the kernel names the first.
        let slot = |address: &str| address.split('.').next().map(str::to_owned);
        let mut report = KernelReport::default();
        let first = events.partition_point(|event| event.at + RESET_TIME < since);
        for event in &events[first..] {
            let is_own = event.address.as_ref().map(|address| slot(address) == slot(device));
            match event.reset.filter(|_| is_own == Some(false)) {
                Some(Reset::Began) => report.neighbour_reset = Some(event.text.clone()),
                Some(Reset::Ended) if event.at < since => report.neighbour_reset = None,
                _ => {}
            }
            if event.at < since {
                continue;
            }
            let may_be_own = is_own != Some(false);
            report.was_reset |=
                may_be_own && (event.reset.is_some() || event.fault == Some(Fault::GpuReset));
            let is_related = may_be_own && event.fault.is_some_and(Fault::implicates_device);
            if report.lines.len() < EVIDENCE_LINES && (is_related || !event.is_private) {
                report.lines.push(event.text.clone());
            }
            let Some(fault) = event.fault else { continue };
            let worst = match is_own {
                Some(false) => continue,
                _ if fault.implicates_device() && (has_one_gpu || is_own.is_some()) => {
                    &mut report.own
                }
                _ => &mut report.unattributed,
            };
            if worst.as_ref().is_none_or(|found| fault < found.fault) {
                *worst = Some(FaultLine { fault, line: event.text.clone() });
            }
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEVICE: &str = "0000:03:00.0";

    fn events(log: &str) -> Vec<KernelEvent> {
        let lines: Vec<_> = log.lines().map(String::from).collect();
        KernelEvent::of_log(&lines, &Signatures::builtin(), &mut Context::default())
    }

    fn see(log: &str, has_one_gpu: bool) -> KernelReport {
        let since = Instant::now();
        KernelReport::of(&events(log), since, DEVICE, has_one_gpu)
    }

    #[test]
    fn a_hang_outranks_the_reset_that_follows_it() {
        let log = "3,1,5,-;amdgpu 0000:03:00.0: GPU reset begin!\n\
                   3,2,6,-;amdgpu 0000:03:00.0: MES failed to respond to msg=REMOVE_QUEUE\n\
                   6,3,7,-;usb 1-1: new device\n";
        let report = see(log, false);
        assert_eq!(report.own.unwrap().fault, Fault::GpuHang);
        assert_eq!((report.lines.len(), report.neighbour_reset), (2, None));
    }

    #[test]
    fn a_fault_without_an_address_is_placed_by_its_device_key_or_by_being_the_only_gpu() {
        let line = "3,1,5,-;amdgpu: qcm fence wait loop timeout expired\n";
        assert!(see(line, true).own.is_some());
        let among_several = see(line, false);
        assert!(among_several.own.is_none() && among_several.unattributed.is_some());
        assert!(
            see(&format!("{line} SUBSYSTEM=pci\n DEVICE=+pci:{DEVICE}\n"), false).own.is_some()
        );
    }

    #[test]
    fn what_a_program_wrote_to_the_log_and_harmless_lines_blame_nothing() {
        let log = "12,1,5,-;amdgpu 0000:03:00.0: GPU reset begin!\n\
                   6,2,6,-;amdgpu 0000:03:00.0: SMU is resuming...\n";
        assert!(see(log, true).own.is_none());
    }

    #[test]
    fn only_the_kernel_can_begin_a_hung_task_report() {
        let log = |priority| {
            format!(
                "{priority},1,5,-;INFO: task kworker/1:2:77 blocked for more than 122 seconds.\n\
                 6,2,6,-;Workqueue: events amdgpu_tlb_fence_work [amdgpu]\n"
            )
        };
        assert_eq!(see(&log(3), true).own.unwrap().fault, Fault::GpuHang);
        assert!(see(&log(3), false).own.is_none());
        assert!(see(&log(11), true).own.is_none());
    }

    #[test]
    fn a_neighbours_reset_counts_until_it_has_ended() {
        let begin = "3,1,5,-;amdgpu 0000:07:00.0: GPU reset begin!\n";
        let whole = format!("{begin}3,2,6,-;amdgpu 0000:07:00.0: GPU reset(1) succeeded!\n");
        let during = see(&whole, false);
        assert!(during.neighbour_reset.is_some() && during.own.is_none());
        let later = |log: &str| {
            let events = events(log);
            KernelReport::of(&events, Instant::now() + Duration::from_secs(1), DEVICE, false)
        };
        assert!(later(begin).neighbour_reset.is_some());
        assert!(later(&whole).neighbour_reset.is_none());
    }

    #[test]
    fn kfd_events_tell_a_hang_from_a_plain_reset_and_routine_ones_are_dropped() {
        let fault = |line| KernelEvent::of_kfd(line, DEVICE).and_then(|event| event.fault);
        assert_eq!(fault("3 1 MES hang"), Some(Fault::GpuHang));
        assert_eq!(fault("3 1 user trigger"), Some(Fault::GpuReset));
        assert_eq!(fault("1 4d2:miopen_gtest"), Some(Fault::GpuMemoryFault));
        assert_eq!(fault("a 1234 -5 1"), None);
    }
}
