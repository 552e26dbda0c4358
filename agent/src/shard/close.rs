//! The end of a lease: the device's check, the evidence, the outputs and the last report.

use gfxfarm_jobs::blob;
use gfxfarm_jobs::result::{Details, Outcome};
use gfxfarm_jobs::wire::{Close, End, Evidence};

use super::incident::{Aftermath, Incident};
use super::outputs::Outputs;
use super::{Halt, Shard};
use crate::health::Health;
use crate::host::Station;

impl Shard<'_> {
    /// Sees to the device if anything has cast doubt on it, and only then reports.
    pub(super) fn close(mut self, mut ended: Result<End, Halt>, health: &mut Health) {
        let is_in_doubt = match &ended {
            Err(Halt::Incident(incident)) => incident.is_grave(),
            // The GPU is wanted now, so its probe waits.
            Err(Halt::Setback(_)) if health.slot.permit().is_cancelled() => {
                health.owes_probe = true;
                false
            }
            // The program may have been stuck on the GPU when it was stopped.
            Err(Halt::Setback(_)) => self.station.device.is_gpu() && !self.log.processes.is_empty(),
            Ok(_) => false,
        };
        let is_in_doubt = is_in_doubt
            || self.station.launcher.has_survivor()
            || self.complaint.as_ref().is_some_and(Incident::is_grave);
        // A card that has begun to miscalculate gives no other sign, and the build would get the blame.
        let has_failure = self.journal.has_failed_case() || matches!(ended, Err(Halt::Incident(_)));
        let probe_failed = match is_in_doubt {
            true => health.recover(),
            false => has_failure && health.check(),
        };
        let mut evidence = None;
        if let Err(Halt::Incident(incident)) = &mut ended {
            evidence = Some(self.investigate(incident, is_in_doubt, probe_failed));
        }
        let mut end = match ended {
            Ok(end) => end,
            Err(Halt::Setback(setback)) => setback.give_back(health),
            Err(Halt::Incident(incident)) => match incident.case {
                Some(case) => {
                    self.journal.record(case, incident.into_execution(), evidence.take());
                    End::Ran
                }
                None if incident.outcome.is_failure() => {
                    End::SuiteFailed(incident.into_execution())
                }
                None => End::GaveBack(incident.details.reason.unwrap_or_default()),
            },
        };
        if let Some(mut complaint) = self.complaint.take() {
            evidence = Some(self.investigate(&mut complaint, false, probe_failed));
            end = End::SuiteFailed(complaint.into_execution());
        }
        self.journal.set_in_flight(None);
        self.journal.save();

        let privacy = &self.station.host.privacy;
        privacy.log(&mut self.log);
        let found = Outputs::find(&self.station.work, &self.work, self.outputs);
        let attached = found.attach(&self.journal, privacy);
        let unsent =
            attached.as_ref().err().map(|error| format!("cannot pack the outputs: {error}"));
        // A job that is run for its outputs must not pass without them.
        if let (End::Ran, Some(why)) = (&end, unsent.or_else(|| found.excess())) {
            let failure =
                Incident::new(None, Outcome::Failed, Details::because(why), self.settled, 0.0);
            end = End::SuiteFailed(failure.into_execution());
        }
        let log = Some(&self.log).filter(|log| !log.processes.is_empty());
        let close = Close {
            startup_seconds: self.startup.map(|startup| startup.as_secs_f32()),
            broke: health.sickness().map(str::to_owned),
            runtime: self.runtime.map(|path| path.to_string_lossy().into_owned()),
            log: log.and_then(|log| self.journal.attach_bytes(&blob::pack(log).ok()?).ok()),
            outputs: attached.ok().flatten(),
            ..end.into()
        };
        self.journal.close(close, evidence);
    }

    fn investigate(
        &self,
        incident: &mut Incident,
        is_in_doubt: bool,
        probe_failed: bool,
    ) -> Evidence {
        let Station { host, device, .. } = self.station;
        let output = std::mem::take(&mut incident.output);
        if !is_in_doubt || !device.is_gpu() {
            return Evidence { output, ..Evidence::default() };
        }
        let kernel = self.station.sighting(incident.began);
        let has_kernel_log = host.kernel.log_gap.is_none();
        incident.weigh(&Aftermath { kernel: &kernel, has_kernel_log, probe_failed });
        let dump = incident.details.fault.and_then(|_| self.sensors.core_dump());
        Evidence {
            output,
            kernel_log: kernel.lines,
            samples: self.sensors.samples(),
            versions: self.sensors.versions(&host.options.sysfs()),
            core_dump: dump.and_then(|dump| self.journal.attach_bytes(&dump).ok()),
        }
    }
}
