//! Answers that grow with a run, kept compressed in temporary files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use gfxfarm_jobs::report::CaseReport;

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
pub struct Cases(pub(super) Spool);

impl Cases {
    pub fn count(&self) -> u64 {
        self.0.lines
    }

    /// Each call starts again from the first.
    pub fn iter(&self) -> io::Result<impl Iterator<Item = io::Result<CaseReport>>> {
        Ok(self.0.reader()?.lines().map(|line| Ok(serde_json::from_str(&line?)?)))
    }
}
