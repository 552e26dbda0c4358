//! `tune: true`: has MIOpen search a case from scratch, and makes the rows that it writes the
//! case's result.

use std::fs;
use std::path::PathBuf;

use crate::miopen::db::{self, Tuned};
use crate::miopen::driver::Timing;
use crate::miopen::{InFile, program};
use crate::result::{CaseIndex, Measurement};
use crate::suite::{Command, Context, SuiteError};

/// A full search, which tunes each solver again whatever any database holds.
const VARIABLES: [(&str, &str); 2] = [("MIOPEN_FIND_MODE", "1"), ("MIOPEN_FIND_ENFORCE", "4")];

pub(super) struct Tuning {
    /// The case's own, so that whatever is in it is this case's.
    user_db: PathBuf,
}

impl Tuning {
    pub fn new(
        context: &Context,
        case: CaseIndex,
        command: &mut Command,
    ) -> Result<Self, SuiteError> {
        let user_db = context.scratch.join(format!("tuned-{case}"));
        fs::create_dir_all(&user_db).in_file(&user_db)?;
        program::set(command, "MIOPEN_USER_DB_PATH", Some(&user_db));
        command.env.extend(VARIABLES.map(|(name, value)| (name.into(), Some(value.into()))));
        command.args.extend(["-s", "1"].map(String::from));
        Ok(Tuning { user_db })
    }

    /// Reads the rows, and puts their winner in `run`, since that is the one to verify.
    pub fn collect(&self, run: &mut Timing) -> Result<Vec<(String, Measurement)>, String> {
        let tuned = Tuned::of_one_case(&self.user_db)?;
        if let Some((solver, kernel_ms)) =
            db::winner(&tuned.find_row).filter(|it| it.0 != run.solver)
        {
            (run.solver, run.kernel_ms) = (solver.to_owned(), kernel_ms);
        }
        Ok(tuned.into_measurements())
    }
}
