//! The `builtin` runner: gfxfarm's own kernels, in one child process for a whole shard.

use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as};
use wildmatch::WildMatch;

use super::request::{Drill, Request, RequestedCase, problem_named};
use crate::miopen::InFile;
use crate::result::CaseIndex;
use crate::suite::native::{self, NativeReader};
use crate::suite::{Command, Context, Launch, Listing, Requirement, SuiteError};

/// One entry of a suite's `drill`.
#[serde_as]
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DrillRule {
    fault: Drill,
    /// A wildcard pattern for the names of the cases.
    pub case: String,
    #[serde_as(as = "Vec<DisplayFromStr>")]
    #[serde(default = "first_attempt")]
    pub attempts: Vec<u32>,
}

fn first_attempt() -> Vec<u32> {
    vec![1]
}

impl DrillRule {
    pub(super) fn matches(&self, name: &str) -> bool {
        WildMatch::new(&self.case).matches(name)
    }
}

pub(super) fn launch(
    context: &Context,
    listing: &Listing,
    cases: &[CaseIndex],
    drills: &[DrillRule],
) -> Result<Launch, SuiteError> {
    if !context.args.is_empty() {
        return Err(SuiteError("the builtin runner takes no `args` from a variant".to_owned()));
    }
    if context.require.contains(&Requirement::Ck) {
        return Err(SuiteError("the builtin runner never uses CK; `miopen` does".to_owned()));
    }
    let requested = |&index: &CaseIndex| {
        let name = &listing.names[index as usize];
        let is_due = |rule: &&DrillRule| rule.attempts.contains(&context.attempt);
        let drill = drills.iter().filter(is_due).find(|rule| rule.matches(name));
        Ok(RequestedCase { index, problem: problem_named(name)?, drill: drill.map(|it| it.fault) })
    };
    let request = Request {
        backend: context.device.backend(),
        arch: context.device.arch.clone(),
        cases: cases.iter().map(requested).collect::<Result<_, SuiteError>>()?,
    };
    let file = context.scratch.join(format!("request-{}.json", cases[0]));
    fs::write(&file, serde_json::to_vec(&request).in_file(&file)?).in_file(&file)?;

    let backend = fmt::from_fn(|f| request.backend.serialize(f)).to_string();
    let args = ["--backend", &backend, "--arch", &request.arch, &file.to_string_lossy()];
    let command = native::command(context, "conv", args.map(str::to_owned));
    Ok(Launch { cases: cases.to_vec(), commands: vec![command], reader: Box::new(NativeReader) })
}

/// Names the case in place of the request file.
pub(super) fn narrow(mut command: Command, case: &str) -> Command {
    command.args.pop();
    command.args.extend(["--case".to_owned(), case.to_owned()]);
    command
}
