//! Reads an archive's entries into a tree, flattening TheRock's component archives.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tar::{Entry, EntryType};

use super::stream::{self, Guarded, Watched};
use super::tree::Tree;
use super::{ArchiveError, Limits, names};

const MANIFEST: &str = "artifact_manifest.txt";
const MAX_MANIFEST_BYTES: u64 = 64 << 10;
/// For one entry's headers, long names included.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_PADDING_BYTES: u64 = 16 << 20;

/// Unpacks a tar archive (plain, gz, xz or zst) and takes what it used from `limits`.
///
/// `into` is made if need be, and holds nothing but what earlier calls put there; a later entry
/// replaces an earlier one. After an error it is incomplete, and the caller removes it.
pub fn unpack(reader: impl Read, into: &Path, limits: &mut Limits) -> Result<(), ArchiveError> {
    let mut source = Watched::new(reader);
    let result = unpack_stream(&mut source, &mut Tree::open(into, limits)?);
    source.failure.map_or(result, |error| Err(ArchiveError::Read(error)))
}

/// The most that an archive's contents could take, found by reading it through. Counting stops at
/// the default limit on a build.
pub fn unpacked_size(reader: impl Read) -> Result<u64, ArchiveError> {
    let mut tar = stream::decompress(reader).map_err(corrupt)?.take(Limits::default().bytes);
    io::copy(&mut tar, &mut io::sink()).map_err(corrupt)
}

fn unpack_stream(source: impl Read, tree: &mut Tree) -> Result<(), ArchiveError> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let reader = stream::decompress(source).map_err(corrupt)?;
    let mut archive = tar::Archive::new(Guarded { reader, allowance: &allowance });
    let mut layout = Layout::AsNamed;
    for (index, entry) in archive.entries().map_err(corrupt)?.enumerate() {
        let mut entry = entry.map_err(corrupt)?;
        tree.charge_entry()?;
        if entry.header().entry_type() == EntryType::XGlobalHeader {
            continue;
        }
        allowance.set(u64::MAX);
        let name = entry.path().map_err(corrupt)?.into_owned();
        if index == 0 && name == Path::new(MANIFEST) {
            layout = Layout::from_manifest(&mut entry)?;
        } else {
            add(&mut entry, &name, &layout, tree)?;
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    check_end(archive.into_inner().reader)
}

fn add(
    entry: &mut Entry<impl Read>,
    name: &Path,
    layout: &Layout,
    tree: &mut Tree,
) -> Result<(), ArchiveError> {
    let kind = entry.header().entry_type();
    if kind.is_dir() && layout.is_above_a_stage(name) {
        return Ok(());
    }
    let place = layout.place(name)?;
    let target = entry.link_name().map_err(corrupt)?.unwrap_or_default().into_owned();
    match kind {
        EntryType::Directory => tree.add_directory(&place),
        EntryType::Symlink => tree.add_symlink(&place, &target),
        EntryType::Link => tree.add_hard_link(&place, &layout.place(&target)?),
        _ if is_pax_sparse(entry) => {
            Err(ArchiveError::refused(name, "is a sparse file in pax form; store it in full"))
        }
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let executable = entry.header().mode().map_err(corrupt)? & 0o111 != 0;
            let (mut file, path) = tree.add_file(&place, entry.size(), executable)?;
            let mut buffer = [0; 1 << 16];
            loop {
                match entry.read(&mut buffer).map_err(corrupt)? {
                    0 => return Ok(()),
                    count => file.write_all(&buffer[..count]).map_err(ArchiveError::file(&path))?,
                }
            }
        }
        _ => Err(ArchiveError::refused(name, "is not a file, a directory or a link")),
    }
}

/// The tar reader would take such a file's map of holes for its contents.
fn is_pax_sparse(entry: &mut Entry<impl Read>) -> bool {
    let mut extensions = entry.pax_extensions().into_iter().flatten().flatten().flatten();
    extensions.any(|extension| extension.key_bytes().starts_with(b"GNU.sparse."))
}

/// Reads on to the end, where the compressor's checksum is. Anything there but padding would be
/// files that were silently left out.
fn check_end(rest: impl Read) -> Result<(), ArchiveError> {
    for (offset, byte) in (0..).zip(io::BufReader::new(rest).bytes()) {
        if byte.map_err(corrupt)? != 0 || offset == MAX_PADDING_BYTES {
            return Err(ArchiveError::Corrupt("more data follows its end".to_owned()));
        }
    }
    Ok(())
}

/// The tar reader's messages can quote a whole header of binary data.
fn corrupt(error: io::Error) -> ArchiveError {
    let message = error.to_string();
    let words = message.chars().take_while(|c| *c == ' ' || c.is_ascii_graphic());
    ArchiveError::Corrupt(words.take(160).collect())
}

enum Layout {
    AsNamed,
    /// The contents of each of these stage directories go into the root.
    Flattened(Vec<PathBuf>),
}

impl Layout {
    fn from_manifest(entry: &mut Entry<impl Read>) -> Result<Self, ArchiveError> {
        if entry.size() > MAX_MANIFEST_BYTES {
            let why = format!("is over {MAX_MANIFEST_BYTES} bytes");
            return Err(ArchiveError::refused(MANIFEST.as_ref(), why));
        }
        let text = io::read_to_string(entry).map_err(corrupt)?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let stages = lines.filter(|line| !line.is_empty()).map(|line| names::plain(line.as_ref()));
        stages.collect::<Result<_, _>>().map(Layout::Flattened)
    }

    fn place(&self, name: &Path) -> Result<PathBuf, ArchiveError> {
        let name = names::plain(name)?;
        let Layout::Flattened(stages) = self else { return Ok(name) };
        let inside = stages.iter().find_map(|stage| name.strip_prefix(stage).ok());
        inside.map(Path::to_owned).ok_or_else(|| {
            ArchiveError::refused(&name, format!("is in no directory that {MANIFEST} lists"))
        })
    }

    fn is_above_a_stage(&self, name: &Path) -> bool {
        matches!(self, Layout::Flattened(stages) if stages.iter().any(|s| s.starts_with(name)))
    }
}
