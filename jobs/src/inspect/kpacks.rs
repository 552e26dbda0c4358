//! Gives each binary that kpack has split the code that HIP would find for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Holder;
use super::formats::{KpackReference, Packed};
use super::target_id::TargetId;

/// The targets of each of a binary's bundles.
type Bundles = BTreeMap<u32, BTreeSet<TargetId>>;

#[derive(Default)]
pub(super) struct Kpacks {
    binaries: Vec<Binary>,
    archives: Vec<Archive>,
}

struct Binary {
    directory: PathBuf,
    holder: Holder,
    reference: KpackReference,
}

struct Archive {
    file: PathBuf,
    holder: Holder,
    /// By the binary's name in the archive.
    code: BTreeMap<String, Bundles>,
}

impl Kpacks {
    pub fn add_binary(&mut self, file: &Path, holder: Holder, reference: KpackReference) {
        let directory = file.parent().unwrap_or(file).to_owned();
        self.binaries.push(Binary { directory, holder, reference });
    }

    pub fn add_archive(&mut self, file: &Path, holder: Holder, packed: Vec<Packed>) {
        let mut code: BTreeMap<String, Bundles> = BTreeMap::new();
        for packed in packed {
            let bundles = code.entry(packed.binary).or_default();
            bundles.entry(packed.bundle).or_default().insert(packed.code.target);
        }
        self.archives.push(Archive { file: file.to_owned(), holder, code });
    }

    /// Every binary, with or without code, and each archive that has code for absent binaries.
    pub fn join(self) -> Vec<Holder> {
        let mut holders: Vec<_> = self.binaries.iter().map(|b| b.filled(&self.archives)).collect();
        let present: BTreeSet<_> = self.binaries.iter().map(|b| &b.reference.kernel_name).collect();
        for Archive { mut holder, mut code, .. } in self.archives {
            code.retain(|name, _| !present.contains(name));
            if !code.is_empty() {
                code.into_values().flatten().for_each(|(_, targets)| holder.add(targets));
                holders.push(holder);
            }
        }
        holders
    }
}

impl Binary {
    fn filled(&self, archives: &[Archive]) -> Holder {
        let mut joined = Bundles::new();
        for archive in archives {
            let Some(bundles) = archive.code.get(&self.reference.kernel_name) else { continue };
            let mut reached: BTreeSet<_> = bundles.values().flatten().collect();
            reached.retain(|target| self.reaches(archive, target));
            for (number, targets) in bundles {
                for target in targets.iter().filter(|target| reached.contains(target)) {
                    joined.entry(*number).or_default().insert(target.clone());
                }
            }
        }
        let mut holder = self.holder.clone();
        joined.into_values().for_each(|targets| holder.add(targets));
        holder
    }

    /// Whether HIP would open `archive` when it wants this binary's code for `target`.
    fn reaches(&self, archive: &Archive, target: &TargetId) -> bool {
        let spellings = [target.to_string(), target.processor.clone()];
        self.reference.kpack_search_paths.iter().any(|pattern| {
            let paths = spellings.iter().map(|arch| pattern.replacen("@GFXARCH@", arch, 1));
            let mut real = paths.filter_map(|path| self.directory.join(path).canonicalize().ok());
            real.any(|real| real == archive.file)
        })
    }
}
