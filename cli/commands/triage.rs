//! `gfxfarm triage`: the fault that a log shows.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gfxfarm_jobs::fault::{Signatures, triage};

use crate::exit::{Exit, Failure, Result};
use crate::output::{JsonFlag, is_dash};

#[derive(clap::Args)]
pub struct Triage {
    /// Standard input if there is none
    log: Option<PathBuf>,
    /// A site's own signatures, which come before the built-in ones
    #[arg(long, value_name = "FILE")]
    signatures: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

impl Triage {
    pub fn run(self) -> Result {
        if let (None, Some(json)) = (&self.log, &self.json.json)
            && holds_other_than_json(json)
        {
            let why = "--json would overwrite this; to read it, name it before --json";
            return Err(Failure::reading(json)(why));
        }
        let signatures =
            self.signatures.map_or(Ok(Signatures::builtin()), Signatures::with_file)?;
        let path = self.log.unwrap_or("-".into());
        let found = match is_dash(&path) {
            true => triage(&signatures, io::stdin().lock()),
            false => File::open(&path).and_then(|log| triage(&signatures, log)),
        };
        let found = found.map_err(Failure::reading(&path))?;
        let mut text = found.fault.to_string();
        for seen in &found.evidence {
            text += &format!("\n  line {} ({}): {}", seen.line, seen.fault, seen.text);
        }
        self.json.answer(&found, text)?;
        Ok(Exit::Success)
    }
}

/// `triage --json dmesg.txt` is an easy slip, and must not cost the log.
fn holds_other_than_json(path: &Path) -> bool {
    let mut first = [0];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok()
        && first != *b"{"
}
