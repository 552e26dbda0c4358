//! The `structure` check: `gfxfarm db check` as a suite, with a case for each pair of databases.

use std::io::{self, Write};
use std::path::Path;

use super::source::Source;
use super::verdict::judge;
use crate::miopen::{FileError, db};
use crate::result::{CaseIndex, Details, Measurement, Outcome};
use crate::suite::native::{self, NativeReader};
use crate::suite::{
    CaseEvent, Command, Context, Kind, Launch, Lister, Listing, NamedPath, SuiteError,
};

/// A finding's texts are cut to 200 bytes, so this many fit one event however they are escaped.
const MAX_FINDINGS: usize = 250;

pub(super) struct Structure {
    pub source: Source,
}

impl Kind for Structure {
    fn paths(&self) -> Vec<NamedPath> {
        self.source.paths()
    }

    fn check(&self, job_dir: &Path) -> Result<(), SuiteError> {
        self.source.check(job_dir)
    }

    fn list(&self, context: &Context) -> Result<Lister, SuiteError> {
        let names: Vec<_> =
            db::pairs(&self.source.locate(context)?)?.iter().map(case_name).collect();
        Ok(Lister::Known(names.into()))
    }

    fn launches(
        &self,
        context: &Context,
        listing: &Listing,
        cases: &[CaseIndex],
    ) -> Result<Vec<Launch>, SuiteError> {
        let path = self.source.locate(context)?.to_string_lossy().into_owned();
        let numbered = cases.iter().map(|&i| format!("{i}={}", listing.names[i as usize]));
        let commands = vec![native::command(context, "dbsync", [path].into_iter().chain(numbered))];
        Ok(vec![Launch { cases: cases.to_vec(), commands, reader: Box::new(NativeReader) }])
    }

    fn narrow(&self, mut command: Command, case: &str) -> Command {
        command.args.retain(|arg| numbered_case(arg).is_none_or(|(_, name)| name == case));
        command
    }
}

/// The body of `gfxfarm internal dbsync PATH INDEX=CASE...`.
pub fn child_main(args: &[String], out: &mut dyn Write) -> io::Result<()> {
    let usage = || io::Error::new(io::ErrorKind::InvalidInput, "expected PATH INDEX=CASE...");
    let (path, cases) = args.split_first().ok_or_else(usage)?;
    for case in cases {
        let (index, name) = numbered_case(case).ok_or_else(usage)?;
        native::emit(out, &CaseEvent::Began(index))?;
        let (outcome, details) = run(Path::new(path), name)
            .unwrap_or_else(|error| (Outcome::Failed, Details::because(error.to_string())));
        native::emit(out, &CaseEvent::ended(outcome, details))?;
    }
    Ok(())
}

fn run(path: &Path, case: &str) -> Result<(Outcome, Details), FileError> {
    let pair = db::pairs(path)?.into_iter().find(|pair| case_name(pair) == case);
    let pair = pair.ok_or_else(|| FileError::new(path, format!("has no database for {case}")))?;
    let mut findings = Vec::new();
    let summary = db::check_pair(&pair, &mut findings)?;
    let (outcome, mut details) = judge(findings, MAX_FINDINGS);
    for (name, rows) in [("find_rows", summary.find_rows), ("perf_rows", summary.perf_rows)] {
        details.measurements.insert(name.to_owned(), Measurement::Number(rows as f64));
    }
    Ok((outcome, details))
}

fn case_name(pair: &db::Pair) -> String {
    format!("structure/{}", pair.name)
}

fn numbered_case(arg: &str) -> Option<(CaseIndex, &str)> {
    let (index, name) = arg.split_once('=')?;
    Some((index.parse().ok()?, name))
}
