//! Job files. The submitter, the controller and each agent all parse the same text.

mod choice;
mod files;
mod gate;
mod limits;
mod newer;
mod suite;
mod targets;
mod vars;
mod yaml;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as};
use serde_yaml::Value;

pub use self::files::Files;
pub use self::gate::{CasePattern, GateRules, KnownIssue, Link, Performance, Wildcard};
pub use self::limits::{Retry, Timeouts};
use self::limits::{RetrySettings, TimeoutSettings};
pub use self::suite::{Outline, Suite};
pub use self::targets::TargetEntry;
use self::vars::Scope;
pub use self::vars::Vars;
pub use self::yaml::MAX_BYTES;
use self::yaml::{Document, Place};
use crate::blob::Tree;
use crate::device::PIN_VARIABLES;
use crate::text::suggestion;

/// What `${build}` stands for anywhere but on an agent.
pub const BUILD_PLACEHOLDER: &str = "/build";
const MAX_SUITES: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub struct JobError {
    pub file: String,
    pub line: usize,
    pub message: String,
}

/// A job as it was submitted: all that an agent needs to make the job's commands itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobSource {
    /// For error messages.
    pub file: String,
    pub text: String,
    /// The `--set` values.
    pub set: Vars,
    pub files: Option<Tree>,
    /// See [`Files::depth`].
    pub depth: u8,
}

impl JobSource {
    /// The job's directory within its unpacked files.
    pub fn job_dir(&self) -> PathBuf {
        files::job_dir_at(self.depth)
    }
}

#[derive(Debug)]
pub struct Job {
    pub name: String,
    /// Never empty: a job that names none has one entry that matches every target.
    pub targets: Vec<TargetEntry>,
    pub timeouts: Timeouts,
    pub retry: Retry,
    /// A higher one goes first whenever a device comes free.
    pub priority: i8,
    /// The volunteers whose unconfirmed results may gate a release.
    pub trust: Vec<String>,
    pub gate: GateRules,
    pub suites: Vec<Outline>,
    /// An agent reads the whole job, whichever suite it runs.
    pub has_newer_settings: bool,
    extra_files: Vec<PathBuf>,
    vars: Vars,
    set: Vars,
    document: Document,
}

#[serde_as]
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a job: a mapping with a name and suites")]
struct Settings {
    name: String,
    #[serde(default)]
    vars: Vars,
    targets: Option<Vec<Value>>,
    #[serde(default)]
    timeouts: TimeoutSettings,
    #[serde(default)]
    retry: RetrySettings,
    #[serde(default)]
    #[serde_as(as = "DisplayFromStr")]
    priority: i8,
    #[serde(default)]
    trust: Vec<String>,
    #[serde(default)]
    gate: GateRules,
    #[serde(default)]
    files: Vec<PathBuf>,
    suites: Vec<Value>,
}

impl Job {
    /// Checks everything that can be checked without reading another file.
    pub fn parse(source: &JobSource) -> Result<Job, JobError> {
        let document = Document::parse(&source.file, &source.text)?;
        let root = Place::default();
        let vars: Vars = document.read(document.root["vars"].clone(), &root.join("vars"), &[])?;
        let mut scope = Scope::new(&[&vars, &source.set], None);

        // Suites are expanded later, once for each target and variant.
        let mut header = document.root.clone();
        let suites = header.get_mut("suites").map(std::mem::take);
        scope.expand(&mut header, &root, &document)?;
        let has_newer_settings = newer::has_newer_settings(&header);
        if let Some(suites) = suites {
            header["suites"] = suites;
        }
        let settings: Settings = document.read(header, &root, &[])?;
        if !(1..=200).contains(&settings.name.len()) || settings.name.contains(char::is_control) {
            return Err(document.error(&root.join("name"), "must be one line of 1 to 200 bytes"));
        }
        if !(1..=MAX_SUITES).contains(&settings.suites.len()) {
            return Err(document.error(&root.join("suites"), format!("give 1 to {MAX_SUITES}")));
        }
        let outlines = settings.suites.into_iter().enumerate().map(|(index, suite)| {
            Outline::read(&document, suite, root.join("suites").join(index), &mut scope)
        });
        let mut job = Job {
            name: settings.name,
            suites: outlines.collect::<Result<_, _>>()?,
            targets: targets::read(&document, settings.targets, &root.join("targets"))?,
            timeouts: settings.timeouts.over(Timeouts::default()),
            retry: settings
                .retry
                .try_into()
                .map_err(|why: String| document.error(&root.join("retry"), why))?,
            priority: settings.priority,
            trust: settings.trust,
            gate: settings.gate,
            has_newer_settings,
            extra_files: settings.files,
            vars: settings.vars,
            set: source.set.clone(),
            document,
        };
        job.check_set()?;
        job.check_suites()?;
        job.check_sanity()?;
        let suites = job.every_suite().map(|(_, suite)| Ok(suite?.has_newer_settings));
        let newer_suites: Vec<bool> = suites.collect::<Result<_, JobError>>()?;
        job.has_newer_settings |= newer_suites.contains(&true);
        Ok(job)
    }

    /// A suite as it runs under one of the job's targets.
    pub fn resolve(
        &self,
        outline: &Outline,
        entry: &TargetEntry,
        variant: Option<&str>,
        build: &str,
    ) -> Result<Suite, JobError> {
        let scope_of = |variant: Option<&str>| {
            Scope::new(
                &[&self.vars, &entry.vars, &outline.vars_of(variant), &self.set],
                Some(build),
            )
        };
        outline.resolve(&self.document, variant, scope_of, self.timeouts)
    }

    /// Each suite under each target and variant that it can run with.
    pub fn every_suite(&self) -> impl Iterator<Item = (&Outline, Result<Suite, JobError>)> {
        self.suites.iter().flat_map(move |outline| {
            let entries = self.targets.iter().filter(|entry| outline.applies_to(&entry.target));
            entries.flat_map(move |entry| {
                let resolve =
                    move |variant| self.resolve(outline, entry, variant, BUILD_PLACEHOLDER);
                outline.variants().map(move |variant| (outline, resolve(variant)))
            })
        })
    }

    /// A variable of the job's that agents would overwrite. The first release took such jobs.
    pub fn ignored_variable(&self) -> Option<JobError> {
        self.every_suite().find_map(|(outline, suite)| {
            let is_pin =
                |name: &String| PIN_VARIABLES.iter().any(|it| it.eq_ignore_ascii_case(name));
            let name = suite.ok()?.env.into_keys().find(is_pin)?;
            let message = format!(
                "{name} has no effect, since each agent pins a test to its own device; \
                 choose devices with `targets`"
            );
            Some(self.document.error(&outline.place.join("env"), message))
        })
    }

    pub fn names_a_gpu(&self) -> bool {
        self.targets
            .iter()
            .filter_map(|entry| entry.target.arch.as_ref())
            .any(|arch| !arch.is_cpu())
    }

    /// A misspelt `--set` would otherwise test something else in silence.
    fn check_set(&self) -> Result<(), JobError> {
        let of_targets = self.targets.iter().flat_map(|entry| entry.vars.keys());
        let declared: Vec<_> = self.vars.keys().chain(of_targets).map(String::as_str).collect();
        match self.set.keys().find(|name| !declared.contains(&name.as_str())) {
            None => Ok(()),
            Some(name) => {
                let hint = suggestion(name, declared);
                let message =
                    format!("--set names `{name}`, which is not among the job's `vars`{hint}");
                Err(self.document.error(&Place::default().join("vars"), message))
            }
        }
    }

    /// A misspelt name would let a sanity suite alone make a build Release Ready.
    fn check_sanity(&self) -> Result<(), JobError> {
        let names = || self.suites.iter().map(|suite| suite.name.as_str());
        let is_given = !self.document.root["gate"]["sanity"].is_null();
        match self.gate.sanity.iter().find(|name| is_given && !names().any(|it| it == *name)) {
            None => Ok(()),
            Some(name) => {
                let message =
                    format!("there is no suite called {name}{}", suggestion(name, names()));
                Err(self.document.error(&Place::default().join("gate").join("sanity"), message))
            }
        }
    }

    fn check_suites(&self) -> Result<(), JobError> {
        let named = |name: &str| self.suites.iter().find(|suite| suite.name == name);
        for (index, suite) in self.suites.iter().enumerate() {
            let refuse =
                |key, message: String| Err(self.document.error(&suite.place.join(key), message));
            if self.suites[..index].iter().any(|earlier| earlier.name == suite.name) {
                return refuse("name", format!("another suite is called {}", suite.name));
            }
            if !self.targets.iter().any(|entry| suite.applies_to(&entry.target)) {
                return refuse(
                    "targets",
                    "none is among the job's, so the suite could never run".into(),
                );
            }
            let mut needed: Vec<&str> = suite.needs.iter().map(String::as_str).collect();
            if let Some(unknown) = needed.iter().find(|name| named(name).is_none()) {
                let hint = suggestion(unknown, self.suites.iter().map(|suite| suite.name.as_str()));
                return refuse("needs", format!("there is no suite called {unknown}{hint}"));
            }
            let mut seen = std::collections::BTreeSet::new();
            while let Some(name) = needed.pop() {
                if name == suite.name {
                    return refuse("needs", format!("{name} ends up needing itself"));
                }
                let next = named(name).filter(|_| seen.insert(name));
                needed.extend(
                    next.into_iter().flat_map(|next| next.needs.iter().map(String::as_str)),
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
