//! The end and the output of a short program, such as a probe.

use std::time::Duration;

use gfxfarm_jobs::suite::Exit;

use crate::platform::ProgramEnd;
use crate::text::quote;

pub struct Captured {
    /// `None` if the program had to be stopped.
    ending: Option<ProgramEnd>,
    output: String,
}

impl Captured {
    pub(super) fn new(ending: Option<ProgramEnd>, output: String) -> Captured {
        Captured { ending, output }
    }

    pub fn ending(&self) -> Option<&ProgramEnd> {
        self.ending.as_ref()
    }

    pub fn output(&self) -> &str {
        &self.output
    }

    pub fn succeeded(&self) -> bool {
        self.ending == Some(ProgramEnd::Exited(Exit::SUCCESS))
    }

    pub fn last_line(&self) -> Option<String> {
        self.output.lines().rfind(|line| !line.trim().is_empty()).map(quote)
    }

    /// How the program failed, as the rest of a sentence such as "the probe ...".
    pub fn failure(&self, limit: Duration) -> String {
        let how = match &self.ending {
            None => format!("did not end within {}", humantime::format_duration(limit)),
            Some(ProgramEnd::Exited(exit)) => exit.to_string(),
            Some(other) => format!("failed: {other}"),
        };
        self.last_line().map_or_else(|| how.clone(), |line| format!("{how}: {line}"))
    }
}
