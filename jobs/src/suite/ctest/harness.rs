//! Tells which harness an entry's program is built with, without running it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::suite::{Command, Harness};

const CHUNK_BYTES: u64 = 4 << 20;
const OVERLAP_BYTES: usize = 32;

/// The harnesses' namespaces, as GCC and MSVC spell them in type information.
static SYMBOLS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(N7testing4Test|Test@testing@@)|N5Catch|@Catch@@").expect("it is valid")
});
/// How a script passes its own arguments on.
static FORWARDING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{?[@*]|%\*|argv\[1:\]").expect("it is valid"));

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Of(Harness),
    /// It may start a googletest program with the arguments that it is given.
    Wrapper,
}

/// Thousands of entries may share a program, so each file is read once.
#[derive(Default)]
pub struct Recogniser(HashMap<PathBuf, Option<Sign>>);

impl Recogniser {
    pub fn sign_of(&mut self, command: &Command) -> Option<Sign> {
        let own = self.in_file(&command.program);
        if matches!(own, Some(Sign::Of(_))) {
            return own;
        }
        // A machine's `python3` may itself be a script that passes its arguments on.
        let own = own.filter(|_| !command.is_hosts);
        let has_filter = command.args.iter().any(|word| word.starts_with("--gtest_"));
        if has_filter || command.env.contains_key("GTEST_FILTER") {
            return Some(Sign::Of(Harness::Googletest));
        }
        let cwd = command.cwd.clone().unwrap_or_default();
        let leads_on = |word: &String| {
            let sign = self.in_file(&cwd.join(word));
            FORWARDING.is_match(word.as_bytes())
                || sign.is_some_and(|it| it != Sign::Of(Harness::Catch2))
        };
        own.or(command.args.iter().any(leads_on).then_some(Sign::Wrapper))
    }

    fn in_file(&mut self, path: &Path) -> Option<Sign> {
        *self.0.entry(path.to_owned()).or_insert_with(|| scan(path))
    }
}

fn scan(path: &Path) -> Option<Sign> {
    let (file, mut bytes) = (path.is_file().then(|| File::open(path))?.ok()?, Vec::new());
    let read = |bytes: &mut Vec<u8>| (&file).take(CHUNK_BYTES).read_to_end(bytes).ok();
    read(&mut bytes)?;
    if !bytes.starts_with(b"\x7fELF") && !bytes.starts_with(b"MZ") {
        return FORWARDING.is_match(&bytes).then_some(Sign::Wrapper);
    }
    loop {
        if let Some(found) = SYMBOLS.captures(&bytes) {
            return Some(Sign::Of(found.get(1).map_or(Harness::Catch2, |_| Harness::Googletest)));
        }
        bytes.drain(..bytes.len().saturating_sub(OVERLAP_BYTES));
        read(&mut bytes).filter(|&count| count > 0)?;
    }
}
