//! Answers that grow with a run, kept compressed in temporary files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use gfxfarm_jobs::report::CaseReport;
use gfxfarm_jobs::wire::GateAnswers;

const BUFFER_BYTES: usize = 128 << 10;

pub struct SpoolWriter {
    encoder: BufWriter<zstd::Encoder<'static, File>>,
    lines: u64,
}

impl SpoolWriter {
    pub fn new() -> io::Result<SpoolWriter> {
        let encoder = zstd::Encoder::new(tempfile::tempfile()?, 1)?;
        Ok(SpoolWriter { encoder: BufWriter::with_capacity(BUFFER_BYTES, encoder), lines: 0 })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.lines += bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.encoder.write_all(bytes)
    }

    pub fn finish(self) -> io::Result<Spool> {
        Ok(Spool { file: self.encoder.into_inner()?.finish()?, lines: self.lines })
    }
}

pub struct Spool {
    file: File,
    lines: u64,
}

impl Spool {
    /// Starts again from the first byte, which spoils any earlier reader.
    pub fn reader(&self) -> io::Result<BufReader<impl io::Read>> {
        (&self.file).rewind()?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::new(&self.file)?))
    }
}

/// A case to a line, since there can be millions.
pub struct Cases {
    spool: Spool,
    answers: GateAnswers,
}

impl Cases {
    pub(super) fn new(spool: Spool, answers: GateAnswers) -> Cases {
        Cases { spool, answers }
    }

    pub fn count(&self) -> u64 {
        self.spool.lines
    }

    /// Each call starts again from the first.
    pub fn iter(&self) -> io::Result<impl Iterator<Item = io::Result<CaseReport>>> {
        Ok(self.spool.reader()?.lines().map(|line| {
            let case = serde_json::from_str(&line?)?;
            Ok(CaseReport { blame: self.answers.blame_of(&case), ..case })
        }))
    }
}
