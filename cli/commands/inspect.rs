//! `gfxfarm inspect`: what a build holds for each GPU.

use std::path::{Path, PathBuf};

use gfxfarm_jobs::inspect::Support;
use gfxfarm_jobs::suite::Requirement;
use gfxfarm_jobs::target::Target;

use crate::builds::{Source, Unpacked};
use crate::exit::{Exit, Result};
use crate::interrupt;
use crate::job::JobArgs;
use crate::output::JsonFlag;

#[derive(clap::Args)]
pub struct Inspect {
    /// A directory, a tar archive or a URL; several are flattened into one tree
    #[arg(required = true)]
    build: Vec<String>,
    /// Show this target, and exit 1 if the build has no code for it
    #[arg(long = "target", value_name = "ARCH[:CUS][/OS]")]
    targets: Vec<Target>,
    /// Show this job's targets, and exit 1 if a program that it names is missing
    #[arg(long, value_name = "FILE")]
    job: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

impl Inspect {
    pub async fn run(mut self) -> Result {
        let loaded = self.job.map(|job| JobArgs::from(job).load()).transpose()?;
        if let Some(loaded) = loaded.as_ref().filter(|_| self.targets.is_empty()) {
            self.targets = loaded.job.targets.iter().map(|entry| entry.target.clone()).collect();
        }
        let sources = self.build.iter().map(|text| Source::find(text, Path::new("")));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let stop = interrupt::token()?;
        let build = interrupt::until(&stop, Unpacked::from(&sources)).await?;
        let inventory = interrupt::until(&stop, build.scan()).await?;
        let inspection = match &loaded {
            Some(loaded) => inventory.inspect_for(&loaded.job, &build.path, &self.targets)?,
            None => inventory.inspect(&self.targets),
        };
        self.json.answer(&inspection, inspection.to_string().trim_end())?;
        let is_unfit = !self.targets.is_empty()
            && (inspection.targets.is_empty() || inspection.targets.iter().any(cannot_run));
        Ok(if is_unfit || !inspection.damaged.is_empty() { Exit::Failed } else { Exit::Success })
    }
}

fn cannot_run(support: &Support) -> bool {
    support.why_unmet(Requirement::Code).is_some()
        || support.job_files.iter().any(|file| !file.present)
}
