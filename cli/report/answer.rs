//! The destinations of a command that can answer in words, JSON and Markdown.

use std::path::PathBuf;

use serde::Serialize;

use crate::exit::{Failure, Result};
use crate::output::{Destination, is_dash, note, say};

#[derive(clap::Args)]
pub struct AnswerFlags {
    /// Write the answer as JSON; with `-` or no FILE, standard output holds that alone
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Write it as Markdown that fits $GITHUB_STEP_SUMMARY; `-` or no FILE as for --json
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    markdown: Option<PathBuf>,
}

pub struct Answer {
    json: Option<Destination>,
    markdown: Option<Destination>,
    takes_stdout: bool,
}

impl AnswerFlags {
    /// Done first, so that no older answer is left to be taken for this one.
    pub fn open(&self) -> Result<Answer> {
        if self.json.is_some() && self.json == self.markdown {
            return Err(Failure::input("--json and --markdown cannot go to the same place"));
        }
        Ok(Answer {
            json: self.json.as_deref().map(Destination::open).transpose()?,
            markdown: self.markdown.as_deref().map(Destination::open).transpose()?,
            takes_stdout: self.json.iter().chain(&self.markdown).any(|path| is_dash(path)),
        })
    }
}

impl Answer {
    pub fn write(
        self,
        value: &impl Serialize,
        text: String,
        markdown: impl FnOnce() -> String,
    ) -> Result<()> {
        if self.takes_stdout {
            note(text)
        } else {
            say(text)?
        }
        self.json.map_or(Ok(()), |file| file.write_json(value))?;
        self.markdown.map_or(Ok(()), |file| file.write(|out| out.write_all(markdown().as_bytes())))
    }
}
