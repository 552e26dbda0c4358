//! What a build holds for each GPU, learnt from its files alone.

mod formats;
mod job_files;
mod kpacks;
mod loading;
mod scan;
mod show;
mod support;
mod target_id;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_with::Same;

pub use self::job_files::JobFile;
use self::loading::Loading;
pub use self::scan::ScanError;
pub use self::support::{CodeSupport, DatabaseSupport, LdsUse, Support};
use self::target_id::TargetId;
use crate::device::Os;
use crate::target::Target;

/// A summary of an unpacked build. It grows with the number of binaries, not with their size.
/// Paths are relative to the build and use `/`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    holders: Vec<Holder>,
    largest_kernels: BTreeMap<TargetId, LargestKernel>,
    ck_plugins: Vec<Plugin>,
    rocblas_files: BTreeMap<TargetId, u64>,
    databases: Vec<Database>,
    damaged: Vec<DamagedFile>,
    loading: Loading,
    /// Empty if the build does not say.
    declared_targets: Vec<TargetId>,
}

/// A file with device code, or a directory's kernel files for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Holder {
    path: String,
    /// None for bare kernels, which either system can load.
    os: Option<Os>,
    /// The target in its name, which excuses it from having code for others.
    meant_for: Option<TargetId>,
    /// Each set of targets, and how many bundles have code for exactly those.
    #[serde(with = "serde_with::As::<serde_with::Seq<(Same, Same)>>")]
    bundles: BTreeMap<BTreeSet<TargetId>, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct LargestKernel {
    lds_bytes: u64,
    name: String,
    path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Plugin {
    /// Past any link.
    path: String,
    os: Os,
    target: TargetId,
}

/// Which halves of a MIOpen database pair are there in a form that MIOpen reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Database {
    name: String,
    find: bool,
    perf: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedFile {
    pub path: String,
    pub cause: String,
}

/// A binary in which some bundles are for gfx1250 and nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gfx1250Only {
    pub path: String,
    pub bundles: u64,
    pub of: u64,
}

/// All that `gfxfarm inspect` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inspection {
    /// See [`Inventory::targets`].
    pub built_for: Vec<String>,
    pub targets: Vec<Support>,
    pub gfx1250_only: Vec<Gfx1250Only>,
    pub damaged: Vec<DamagedFile>,
}

impl Inventory {
    /// The target ids that there is code for, such as `gfx90c:xnack-` and `gfx11-generic`.
    pub fn targets(&self) -> Vec<String> {
        self.target_ids().into_iter().map(TargetId::to_string).collect()
    }

    /// Reports on `targets`, or if there are none on every GPU with native or generic code.
    pub fn inspect(&self, targets: &[Target]) -> Inspection {
        let built = self.target_ids().into_iter().flat_map(TargetId::processors);
        let built: BTreeSet<String> = built.collect();
        let everything = [Target::default()];
        let targets = if targets.is_empty() { &everything } else { targets };
        let supports = targets.iter().flat_map(|target| {
            let mut arches = built.clone();
            if let Some(arch) = &target.arch {
                arches.extend(arch.known_members().map(str::to_owned));
                arches.retain(|member| arch.is_family() && arch.covers(member));
                if arches.is_empty() {
                    arches.insert(arch.to_string());
                }
            }
            arches.into_iter().map(|arch| self.support(&arch, target.compute_units, target.os))
        });
        Inspection {
            built_for: self.targets(),
            targets: supports.collect(),
            gfx1250_only: self.gfx1250_only(),
            damaged: self.damaged.clone(),
        }
    }

    fn target_ids(&self) -> BTreeSet<&TargetId> {
        self.holders.iter().flat_map(|holder| holder.bundles.keys().flatten()).collect()
    }

    fn gfx1250_only(&self) -> Vec<Gfx1250Only> {
        if self.target_ids().into_iter().all(TargetId::is_gfx125x) {
            return Vec::new();
        }
        let holders = self.holders.iter().filter(|holder| holder.meant_for.is_none());
        let found = holders.map(|holder| Gfx1250Only {
            path: holder.path.clone(),
            bundles: holder.gfx1250_only(),
            of: holder.bundle_count(),
        });
        found.filter(|found| found.bundles > 0).collect()
    }
}

impl Holder {
    fn add(&mut self, targets: BTreeSet<TargetId>) {
        *self.bundles.entry(targets).or_default() += 1;
    }

    fn bundle_count(&self) -> u64 {
        self.bundles.values().sum()
    }

    fn gfx1250_only(&self) -> u64 {
        let only = self.bundles.iter().filter(|(ids, _)| ids.iter().all(TargetId::is_gfx125x));
        only.map(|(_, count)| count).sum()
    }
}

/// A name from a file, made fit for one line of a terminal.
fn printable(name: &str) -> String {
    name[..name.floor_char_boundary(1024)].replace(char::is_control, "\u{fffd}")
}
