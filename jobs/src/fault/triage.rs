//! Labels a whole log, of any size, as it streams past.

use std::io::{self, BufRead, BufReader, Read};

use serde::Serialize;

use super::{Context, Fault, Signatures};
use crate::archive::decompress;

/// A longer line is read in pieces of this size.
const PIECE_BYTES: usize = 4096;
/// What a piece repeats of the one before, so that no message is cut in two.
const OVERLAP_BYTES: usize = 512;
const EVIDENCE_PER_FAULT: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Triage {
    /// The foremost fault that the log shows, else [`Fault::Benign`].
    pub fault: Fault,
    /// The first few lines for each fault, foremost fault first.
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Evidence {
    pub fault: Fault,
    /// From 1.
    pub line: u64,
    /// Free of control characters, so safe to print.
    pub text: String,
}

pub fn triage(signatures: &Signatures, log: impl Read) -> io::Result<Triage> {
    // Rotated logs are compressed, and would look benign.
    let mut log = BufReader::new(decompress(log)?);
    let mut evidence: Vec<Evidence> = Vec::new();
    let mut piece = Vec::new();
    let mut line = 1;
    let mut context = Context::default();
    loop {
        let room = (PIECE_BYTES - piece.len()) as u64;
        if log.by_ref().take(room).read_until(b'\n', &mut piece)? == 0 {
            break;
        }
        let text = printable(&piece);
        if let Some(fault) = signatures.classify_next(&mut context, &text) {
            let alike = || evidence.iter().filter(|seen| seen.fault == fault);
            if alike().count() < EVIDENCE_PER_FAULT && alike().all(|seen| seen.line != line) {
                evidence.push(Evidence { fault, line, text });
            }
        }
        if piece.ends_with(b"\n") {
            piece.clear();
            line += 1;
        } else {
            piece.drain(..piece.len().saturating_sub(OVERLAP_BYTES));
        }
    }
    evidence.sort_by_key(|seen| seen.fault);
    Ok(Triage { fault: evidence.first().map_or(Fault::Benign, |seen| seen.fault), evidence })
}

fn printable(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    text.retain(|character| character == '\t' || !character.is_control());
    text
}
