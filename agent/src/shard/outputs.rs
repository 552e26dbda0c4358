//! Packs the files that a suite's `outputs` name.

use std::io;
use std::path::{Path, PathBuf};

use gfxfarm_jobs::archive;
use gfxfarm_jobs::blob::Digest;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use walkdir::WalkDir;

use crate::link::{Privacy, SpoolWriter};

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 10_000;

#[derive(Default)]
pub struct Outputs {
    /// Each file with its name in the archive.
    files: Vec<(PathBuf, PathBuf)>,
    /// The files that did not fit.
    left_out: Vec<PathBuf>,
}

impl Outputs {
    /// Links are not followed, so nothing outside `root` can be sent.
    pub fn find(root: &Path, work: &Path, globs: &[String]) -> Outputs {
        let mut outputs = Outputs::default();
        let Some(wanted) = compile(globs).ok().filter(|set| !set.is_empty()) else {
            return outputs;
        };
        if work.ancestors().take_while(|&path| path != root).any(Path::is_symlink) {
            return outputs;
        }
        let mut room = MAX_BYTES;
        for file in
            WalkDir::new(work).follow_root_links(false).sort_by_file_name().into_iter().flatten()
        {
            let name = file.path().strip_prefix(work).unwrap_or(file.path());
            // Naming a directory names all that is in it.
            if !file.file_type().is_file()
                || !name.ancestors().any(|path| wanted.is_match(path) && path != Path::new(""))
            {
                continue;
            }
            match file.metadata().ok().and_then(|metadata| room.checked_sub(metadata.len())) {
                Some(left) if outputs.files.len() < MAX_FILES => {
                    room = left;
                    outputs.files.push((file.path().to_owned(), name.to_owned()));
                }
                _ => outputs.left_out.push(name.to_owned()),
            }
        }
        outputs
    }

    pub fn attach(&self, writer: &SpoolWriter, privacy: &Privacy) -> io::Result<Option<Digest>> {
        if self.files.is_empty() {
            return Ok(None);
        }
        self.files.iter().try_for_each(|(file, _)| privacy.file(file))?;
        writer.attach(|file| archive::pack(&self.files, file).map_err(io::Error::other)).map(Some)
    }

    pub fn excess(&self) -> Option<String> {
        let (first, count) = (self.left_out.first()?.display(), self.left_out.len());
        let limits = format!("{} MiB in {MAX_FILES} files", MAX_BYTES >> 20);
        Some(format!(
            "a shard's outputs may hold {limits}; {count} did not fit, the first being {first}"
        ))
    }
}

fn compile(globs: &[String]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        set.add(GlobBuilder::new(glob).literal_separator(true).build()?);
    }
    set.build()
}
