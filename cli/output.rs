//! Everything that is printed or saved passes through here, so that no program's text can steer a
//! terminal and a closed pipe changes no exit code.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::text::printable;
pub use gfxfarm_jobs::text::{one_line, quoted};
use serde::Serialize;

use crate::exit::{Failure, Result};

/// Writes a line to standard output.
pub fn say(text: impl Display) -> Result<()> {
    Stream::Out.line(&printable(&text.to_string()))
}

/// Writes a line to standard error.
pub fn note(text: impl Display) {
    // There is nowhere left to complain to.
    let _ = Stream::Err.line(&printable(&text.to_string()));
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// The text may be styled, so outside text in it must already be printable.
    pub fn line(self, text: &str) -> Result<()> {
        let written = match self {
            Stream::Out => writeln!(io::stdout(), "{text}"),
            Stream::Err => writeln!(io::stderr(), "{text}"),
        };
        unless_closed(written).map_err(Failure::writing(Path::new("the output")))
    }
}

fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

/// Takes milliseconds since 1970.
pub fn moment(milliseconds: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(milliseconds)).to_string()
}

/// The version that a build was published as, or else the start of its digest.
pub fn build_name(build: Digest, version: Option<&str>) -> String {
    version.map_or_else(|| build.hex()[..12].to_owned(), |version| one_line(version, 200))
}

/// Rows with their columns lined up.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| one_line(&cell, 300)));
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// `inspect --json a.tgz b.tgz` is an easy slip, and must not cost a build, a job or a database.
const INPUTS: [&str; 9] = ["yaml", "yml", "tar", "tgz", "gz", "xz", "zst", "bz2", "db"];

/// An open destination of a report, where `-` is standard output.
pub struct Destination {
    path: PathBuf,
    writer: Box<dyn Write>,
}

impl Destination {
    pub fn open(path: &Path) -> Result<Destination> {
        let writer: Box<dyn Write> = if is_dash(path) {
            Box::new(io::stdout())
        } else if path.exists() && INPUTS.iter().any(|kind| path.extension() == Some(kind.as_ref()))
        {
            return Err(Failure::reading(path)(
                "looks like an input, so no report will overwrite it",
            ));
        } else {
            Box::new(File::create(path).map_err(Failure::reading(path))?)
        };
        Ok(Destination { path: path.to_owned(), writer })
    }

    pub fn write(self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut writer = BufWriter::with_capacity(1 << 16, self.writer);
        let written = contents(&mut writer).and_then(|()| writer.flush());
        unless_closed(written).map_err(Failure::writing(&self.path))
    }

    pub fn write_json(self, value: &impl Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            writeln!(out)
        })
    }
}

pub fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// The `--json` of a command that has one small answer.
#[derive(clap::Args)]
pub struct JsonFlag {
    /// Write the answer as JSON; with `-` or no FILE, standard output holds that alone
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub json: Option<PathBuf>,
}

impl JsonFlag {
    pub fn answer(&self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if let Some(path) = &self.json {
            Destination::open(path)?.write_json(value)?;
        }
        if self.takes_stdout() { Ok(()) } else { say(text) }
    }

    pub fn takes_stdout(&self) -> bool {
        self.json.as_deref().is_some_and(is_dash)
    }
}
