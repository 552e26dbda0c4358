//! The flags that run part of a job, or run it differently, with no edit to its file.

use gfxfarm_jobs::job::Wildcard;
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::wire::{DeviceChoice, MAX_REPEATS, RunSelection};

#[derive(clap::Args)]
#[command(next_help_heading = "One-off runs")]
pub struct SelectionFlags {
    /// Run only this suite
    #[arg(long = "suite", value_name = "NAME")]
    suites: Vec<String>,
    /// Run only the cases whose whole names match, with * and ? as wildcards
    #[arg(long = "case", value_name = "PATTERN", allow_hyphen_values = true)]
    patterns: Vec<Wildcard>,
    /// Run only on this target, such as gfx110X or gfx1151/windows
    #[arg(long = "target", value_name = "TARGET")]
    targets: Vec<Target>,
    /// Run each case this often with no retries, and count its failures on each device
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_REPEATS)))]
    repeat: Option<u32>,
    /// In place of the job's: from -128 to 127
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i8>,
}

impl SelectionFlags {
    /// `None` for the whole job.
    pub fn selection(&self, devices: Vec<DeviceChoice>) -> Option<RunSelection> {
        let (suites, patterns) = (self.suites.clone(), self.patterns.clone());
        let (targets, repeat) = (self.targets.clone(), self.repeat);
        let selection = RunSelection { suites, patterns, targets, devices, repeat };
        (selection != RunSelection::default()).then_some(selection)
    }
}
