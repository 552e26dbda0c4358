//! The `lookup` check: runs sampled keys in immediate mode, to see that the database answers.

use std::fs;
use std::path::{Path, PathBuf};

use super::lookup_log::{Expected, LookupReader};
use super::source::Source;
use super::stage::Stage;
use crate::ability::Ability;
use crate::miopen::host_check::HostCheck;
use crate::miopen::program::{self, Program, SYSTEM_DB_PATH};
use crate::miopen::{InFile, driver};
use crate::result::CaseIndex;
use crate::suite::conv::cases::Selection;
use crate::suite::conv::request::driver_case_named;
use crate::suite::{Command, Context, Kind, Launch, Lister, Listing, NamedPath, SuiteError};

const CHECK: &str = "lookup";

/// A way to run the driver.
struct Mode {
    args: [&'static str; 2],
    env: [(&'static str, &'static str); 3],
}

/// Takes the best recorded solver, and logs where it came from.
const IMMEDIATE: Mode = Mode {
    args: ["-S", "0"],
    env: [("MIOPEN_FIND_MODE", "2"), ("MIOPEN_FIND_ENFORCE", "1"), ("MIOPEN_LOG_LEVEL", "6")],
};
/// Tunes and times every solver afresh.
const EXHAUSTIVE: Mode = Mode {
    args: ["-s", "1"],
    env: [("MIOPEN_FIND_MODE", "1"), ("MIOPEN_FIND_ENFORCE", "4"), ("MIOPEN_LOG_LEVEL", "4")],
};

pub(super) struct Lookup {
    pub source: Source,
    pub driver: Program,
    pub selection: Selection,
    /// How much slower than an exhaustive search's winner the recorded one may be; `None` for no
    /// search.
    pub threshold_percent: Option<u32>,
}

impl Kind for Lookup {
    fn paths(&self) -> Vec<NamedPath> {
        self.source.paths().into_iter().chain(self.driver.named_path()).collect()
    }

    fn programs(&self) -> Vec<PathBuf> {
        vec![self.driver.name()]
    }

    fn ability(&self) -> Option<Ability> {
        Some(Ability::HostCheck)
    }

    fn check(&self, job_dir: &Path) -> Result<(), SuiteError> {
        self.source.check(job_dir)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        self.source.list(context, CHECK, |chosen| {
            self.driver.locate(context)?;
            Ok(self.selection.list(&chosen.find)?.names)
        })
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let chosen = self.source.choose(context)?;
        let staged = self.source.path.is_some().then(|| context.scratch.join("candidate"));
        let database = match &staged {
            Some(staged) => Stage::prepare(context, &chosen)?.with_file(staged, &chosen.find)?,
            None => chosen.find.clone(),
        };
        // A build that finds its databases only from its own directory must not pass.
        let cwd = context.scratch.join("elsewhere");
        fs::create_dir(&cwd).in_file(&cwd)?;

        let launch = |&case: &CaseIndex| {
            let key = chosen.item(CHECK, &listing.names[case as usize])?;
            let convolution = driver_case_named(key)?;
            // Its own, since a search's user records would hide the database from a later case.
            let home = context.scratch.join(format!("miopen-{case}"));
            let mut base = self.driver.command(context, &home, driver::arguments(&convolution))?;
            program::set(&mut base, SYSTEM_DB_PATH, staged.as_deref());
            base.cwd = Some(cwd.clone());
            let lookup = HostCheck::commands(context, key, IMMEDIATE.apply(base.clone()));
            let search = self.threshold_percent.map(|_| EXHAUSTIVE.apply(base));
            let commands = lookup.into_iter().chain(search);
            let expected = Expected {
                key: key.to_owned(),
                direction: convolution.direction(),
                database: database.clone(),
                original: chosen.find.clone(),
                cwd: cwd.clone(),
                threshold_percent: self.threshold_percent,
            };
            let host_check = HostCheck::new(context, &convolution, Some(&cwd));
            let reader = Box::new(LookupReader::new(case, expected, host_check));
            Ok(Launch { cases: vec![case], commands: commands.collect(), reader })
        };
        cases.iter().map(launch).collect()
    }

    fn narrow(&self, command: Command, _case: &str) -> Command {
        self.source.unstage(command)
    }
}

impl Mode {
    fn apply(self, mut command: Command) -> Command {
        command.args.extend(self.args.map(str::to_owned));
        command.env.extend(self.env.map(|(name, value)| (name.into(), Some(value.into()))));
        command
    }
}
