//! Reads a job from the disk and sends it, with its files and builds, to a controller.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::blob::{self, Tree};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Files, Job, JobSource, MAX_BYTES, TargetEntry};
use gfxfarm_jobs::signing::Subject;
use gfxfarm_jobs::wire::{ProposedChange, RunSelection, Submission, SubmittedBuild};

use crate::builds::{self, Scan, Source};
use crate::cache::Temporary;
use crate::examples;
use crate::exit::{Failure, Result};
use crate::farm::Farm;
use crate::output::note;

#[derive(clap::Args)]
pub struct JobArgs {
    /// The job file, or an example: smoke, drill, miopen, rocblas, ck, databases or native-vs-spirv
    job: PathBuf,
    /// The build under test: a directory, a tar archive or a URL, with an optional `#sha256=HEX`.
    /// Several are flattened into one tree. One that the farm has may be given as CHANNEL@VERSION or
    /// by its digest
    #[arg(long, value_name = "PATH|URL")]
    build: Vec<String>,
    /// Override one of the job's `vars`
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

fn assignment(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// A job that has been checked, along with the files that travel with it.
pub struct LoadedJob {
    pub job: Job,
    pub directory: PathBuf,
    source: JobSource,
    files: Files,
    build_flags: Vec<String>,
    _example_files: Option<Temporary>,
}

/// What the suites of one of a job's targets ask of its build.
struct Needs<'a> {
    /// The first suite that cannot do without one.
    build: Option<&'a str>,
    scan: Scan,
}

/// A job whose builds have been found, ready to be sent.
pub struct PreparedJob {
    pub loaded: LoadedJob,
    /// For each of the job's targets, its build and whether that must be scanned.
    builds: Vec<(Vec<Source>, Scan)>,
    /// Whether the agents are this command's own.
    pub is_local: bool,
}

/// What a run is given beyond its job and builds.
pub struct RunOptions {
    pub change: Option<ProposedChange>,
    pub selection: Option<RunSelection>,
    pub priority: Option<i8>,
}

impl From<PathBuf> for JobArgs {
    fn from(job: PathBuf) -> JobArgs {
        JobArgs { job, build: Vec::new(), set: Vec::new() }
    }
}

impl JobArgs {
    pub fn load(self) -> Result<LoadedJob> {
        let (example, example_files) = examples::find(&self.job)?.unzip();
        let path = example.as_ref().unwrap_or(&self.job);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(Failure::reading(path))?;
        if bytes.len() > MAX_BYTES {
            return Err(Failure::reading(path)("a job file may hold at most 1 MiB"));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            Failure::input(format!("{}:{line}: this is not UTF-8; save it as that", path.display()))
        })?;
        let source = JobSource {
            file: self.job.display().to_string(),
            text,
            set: self.set.into_iter().collect(),
            ..JobSource::default()
        };
        let job = Job::parse(&source)?;
        let directory = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        let files = job.files(directory)?;
        if !self.build.is_empty() && job.targets.iter().all(|entry| !entry.build.is_empty()) {
            return Err(Failure::input("--build would go untested: every target names its own"));
        }
        Ok(LoadedJob {
            job,
            directory: directory.into(),
            source,
            files,
            build_flags: self.build,
            _example_files: example_files,
        })
    }
}

impl LoadedJob {
    /// The sources of a target's build, of which there may be none.
    pub fn build_of(&self, entry: &TargetEntry) -> Result<Vec<Source>> {
        let (texts, base) = match entry.build.as_slice() {
            [] => (self.build_flags.as_slice(), Path::new("")),
            own => (own, self.directory.as_path()),
        };
        let sources = texts.iter().map(|text| Source::find(text, base));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        match self.needs(entry)?.build {
            Some(suite) if sources.is_empty() => Err(Failure::input(format_args!(
                "suite {suite} needs a build: give --build PATH|URL, a `build:` in the target, \
                 or to a schedule --channel"
            ))),
            _ => Ok(sources),
        }
    }

    /// The last part of each `--build`, which is often its version.
    pub fn build_names(&self) -> Vec<String> {
        let name = |text: &String| {
            Some(
                Path::new(text.split(['?', '#']).next()?)
                    .file_name()?
                    .to_string_lossy()
                    .into_owned(),
            )
        };
        self.build_flags.iter().filter_map(name).collect()
    }

    pub fn check_build_flags(&self) -> Result<()> {
        self.build_flags.iter().try_for_each(|text| Source::find(text, Path::new("")).map(drop))
    }

    pub fn prepare(self) -> Result<PreparedJob> {
        self.prepare_without(|_| false)
    }

    /// Leaves out the builds of the targets, by position, that will get theirs later.
    pub fn prepare_without(self, comes_later: impl Fn(usize) -> bool) -> Result<PreparedJob> {
        if let Some(warning) = self.job.ignored_variable() {
            note(format_args!("warning: {warning}"));
        }
        let build = |(index, entry)| match comes_later(index) {
            true => Ok((Vec::new(), Scan::Unwanted)),
            false => Ok((self.build_of(entry)?, self.needs(entry)?.scan)),
        };
        let builds = self.job.targets.iter().enumerate().map(build).collect::<Result<_>>()?;
        Ok(PreparedJob { loaded: self, builds, is_local: false })
    }

    fn needs(&self, entry: &TargetEntry) -> Result<Needs<'_>> {
        // A job that names no GPU leaves out those that its build was not made for.
        let scan = if entry.target.arch.is_none() { Scan::Wanted } else { Scan::Unwanted };
        let mut needs = Needs { build: None, scan };
        for outline in self.job.suites.iter().filter(|suite| suite.applies_to(&entry.target)) {
            for variant in outline.variants() {
                let suite = self.job.resolve(outline, entry, variant, BUILD_PLACEHOLDER)?;
                if !suite.require.is_empty() {
                    needs.scan = Scan::Required;
                }
                if needs.build.is_none() && (suite.uses_build || !suite.require.is_empty()) {
                    needs.build = Some(&outline.name);
                }
            }
        }
        Ok(needs)
    }
}

impl PreparedJob {
    pub async fn submit(&self, farm: &Farm, options: RunOptions) -> Result<RunId> {
        let RunOptions { change, selection, priority } = options;
        if !self.is_local && (change.is_some() || selection.is_some() || priority.is_some()) {
            farm.client.require_lines("a change, a selection or a priority").await?;
        }
        farm.client
            .submit(&Submission { change, selection, priority, ..self.send(farm).await? })
            .await
    }

    pub async fn send(&self, farm: &Farm) -> Result<Submission> {
        // This comes first, so that a wrong URL or token is known before a build is packed.
        let job = self.send_job(farm).await?;
        let mut builds: Vec<Option<SubmittedBuild>> = Vec::new();
        for (sources, _) in &self.builds {
            let alike = || self.builds.iter().enumerate().filter(|(_, other)| other.0 == *sources);
            let submitted = match alike().find_map(|(index, _)| builds.get(index)) {
                Some(sent) => sent.clone(),
                None if sources.is_empty() => None,
                None => {
                    let scan = alike().map(|(_, other)| other.1).max().unwrap_or_default();
                    Some(builds::send(sources, farm, scan, self.is_local).await?)
                }
            };
            builds.push(submitted);
        }
        Ok(Submission { signature: farm.sign(Subject::Job(job))?, ..Submission::new(job, builds) })
    }

    async fn send_job(&self, farm: &Farm) -> Result<blob::Digest> {
        let LoadedJob { source, files, .. } = &self.loaded;
        let mut source = JobSource { depth: files.depth, ..source.clone() };
        if !files.entries.is_empty() {
            let archive = builds::pack(files.entries.clone(), "the job's files").await?;
            source.files = Some(Tree { archives: vec![archive.upload(farm).await?] });
        }
        farm.client.upload_job(&source).await
    }
}
