//! Walks an unpacked build and sums up each file as it goes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use super::formats::{self, Bundle, Code, Contents, Damage, HostCode};
use super::kpacks::Kpacks;
use super::target_id::TargetId;
use super::{DamagedFile, Database, Holder, Inventory, LargestKernel, Plugin, printable};
use crate::device::Os;
use crate::miopen::db;
use crate::suite::ctest;

/// This machine could not read the build. A damaged file is no such error, but a finding.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {error}", path.display())]
pub struct ScanError {
    pub path: PathBuf,
    pub error: io::Error,
}

impl ScanError {
    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| ScanError { path: path.to_owned(), error }
    }
}

impl Inventory {
    /// Reads every file under `dir`, and none that a link leads to outside it.
    pub fn scan(dir: &Path) -> Result<Inventory, ScanError> {
        let root = dir.canonicalize().map_err(ScanError::at(dir))?;
        root.read_dir().map_err(ScanError::at(dir))?;
        let mut scan = Scan { root: root.clone(), ..Scan::default() };
        for entry in WalkDir::new(&root).sort_by_file_name() {
            let entry = entry.map_err(|error| {
                let path = error.path().unwrap_or(dir).to_owned();
                ScanError { path, error: error.into() }
            })?;
            if entry.file_type().is_file() {
                scan.read(entry.path())?;
            }
            scan.note_name(entry.path());
            scan.note_loading(entry.path(), entry.path_is_symlink());
        }
        Ok(scan.finish())
    }
}

#[derive(Default)]
struct Scan {
    root: PathBuf,
    inventory: Inventory,
    holders: BTreeMap<(String, Option<TargetId>), Holder>,
    kpacks: Kpacks,
}

impl Scan {
    fn read(&mut self, file: &Path) -> Result<(), ScanError> {
        let path = self.relative(file);
        let (directory, name) = path.rsplit_once('/').unwrap_or((".", &path));
        let mut reader = BufReader::new(File::open(file).map_err(ScanError::at(file))?);
        match formats::read(name, &mut reader) {
            Ok(Contents::Other) => {}
            Ok(Contents::Host(os, code, libraries)) => {
                match code {
                    HostCode::Bundles(bundles) => self.add(&path, &path, Some(os), bundles),
                    HostCode::Split(reference) => {
                        self.kpacks.add_binary(file, Holder::new(&path, Some(os)), reference);
                    }
                }
                self.inventory.loading.add_binary(path, libraries);
            }
            Ok(Contents::Kernels(bundles)) => {
                // Tensile alone installs thousands of these.
                let holder = if meant_for(&path).is_some() { directory } else { &path };
                self.add(holder, &path, None, bundles);
            }
            Ok(Contents::Kpack(packed)) => {
                packed.iter().for_each(|packed| self.note_lds(&path, &packed.code));
                self.kpacks.add_archive(file, Holder::new(&path, None), packed);
            }
            Err(Damage::Stream(error)) if error.raw_os_error().is_some() => {
                return Err(ScanError::at(file)(error));
            }
            Err(damage) => {
                let cause = printable(&damage.to_string());
                self.inventory.loading.add_binary(path.clone(), Default::default());
                self.inventory.damaged.push(DamagedFile { path, cause });
            }
        }
        Ok(())
    }

    fn add(&mut self, holder: &str, path: &str, os: Option<Os>, bundles: Vec<Bundle>) {
        let empty = Holder { path: holder.to_owned(), ..Holder::new(path, os) };
        let key = (empty.path.clone(), empty.meant_for.clone());
        for bundle in bundles {
            bundle.iter().for_each(|code| self.note_lds(path, code));
            let holder = self.holders.entry(key.clone()).or_insert_with(|| empty.clone());
            holder.add(bundle.into_iter().map(|code| code.target).collect());
        }
    }

    fn note_lds(&mut self, path: &str, code: &Code) {
        let Some(kernel) = &code.largest else { return };
        let largest = &mut self.inventory.largest_kernels;
        if largest.get(&code.target).is_none_or(|known| known.lds_bytes < kernel.lds_bytes) {
            let (lds_bytes, name, path) = (kernel.lds_bytes, kernel.name.clone(), path.to_owned());
            largest.insert(code.target.clone(), LargestKernel { lds_bytes, name, path });
        }
    }

    /// Notes the files that libraries look for by name, which may be links.
    fn note_name(&mut self, file: &Path) {
        static PLUGIN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?:^|/)(?:libMIOpenCKGroupedConv_([^/.]+)\.so|MIOpenCKGroupedConv_([^/.]+)\.dll)$",
            )
            .expect("a valid pattern")
        });
        static ROCBLAS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:^|/)rocblas/(?:[^/]+/)?library/(.+)\.(?:co|hsaco|dat|dat\.zlib)$")
                .expect("a valid pattern")
        });
        let path = self.relative(file);
        if let Some(found) = PLUGIN.captures(&path)
            && let Some(real) = self.real_file(file)
        {
            let os = if found.get(1).is_some() { Os::Linux } else { Os::Windows };
            let target = TargetId::new(found.extract::<1>().1[0]);
            self.inventory.ck_plugins.push(Plugin { path: self.relative(&real), os, target });
        } else if let Some(found) = ROCBLAS.captures(&path)
            && let Some(target) = TargetId::named_in(&found[1])
            && self.real_file(file).is_some()
        {
            *self.inventory.rocblas_files.entry(target).or_default() += 1;
        }
    }

    /// Notes the other names that a program or a library may be asked for by.
    fn note_loading(&mut self, file: &Path, is_link: bool) {
        if let Some(real) = is_link.then(|| self.real_file(file)).flatten() {
            let (link, real) = (self.relative(file), self.relative(&real));
            self.inventory.loading.add_link(link, real);
        }
        if let Some(dir) = file.parent().filter(|_| !is_link && file.ends_with(ctest::TEST_FILE)) {
            // An agent will say what is wrong with a file that cannot be read.
            let entries = ctest::programs(dir).into_iter().flatten();
            let entries = entries.filter_map(|(program, labels)| {
                Some((self.relative(&self.real_file(&program)?), labels))
            });
            let (dir, entries) = (self.relative(dir), entries.collect());
            self.inventory.loading.add_ctest(dir, entries);
        }
    }

    /// The targets that TheRock says that it built for.
    fn declared_targets(&self) -> Option<Vec<TargetId>> {
        #[derive(serde::Deserialize)]
        struct DistInfo {
            dist_amdgpu_targets: String,
        }
        let file = File::open(self.real_file(&self.root.join("share/therock/dist_info.json"))?);
        let info: DistInfo =
            serde_json::from_reader(BufReader::new(file.ok()?.take(1 << 20))).ok()?;
        Some(info.dist_amdgpu_targets.split([';', ',', ' ']).filter_map(TargetId::ending).collect())
    }

    fn finish(mut self) -> Inventory {
        self.inventory.declared_targets = self.declared_targets().unwrap_or_default();
        let pairs = db::packaged(&self.root).and_then(|dir| db::pairs(&dir).ok());
        // MIOpen does not read the compressed form that its source tree keeps.
        let usable = |file: Option<PathBuf>| {
            let file = file.filter(|file| file.extension().is_none_or(|end| end != "bz2"));
            let real = file.and_then(|file| self.real_file(&file));
            real.is_some_and(|real| real.metadata().is_ok_and(|found| found.len() > 0))
        };
        let databases = pairs.into_iter().flatten().map(|pair| Database {
            name: printable(&pair.name),
            find: usable(pair.find),
            perf: usable(pair.perf),
        });
        self.inventory.databases = databases.collect();
        self.inventory.holders = self.holders.into_values().chain(self.kpacks.join()).collect();
        self.inventory.holders.sort_by(|a, b| a.path.cmp(&b.path));
        self.inventory
    }

    fn real_file(&self, file: &Path) -> Option<PathBuf> {
        file.canonicalize().ok().filter(|real| real.starts_with(&self.root) && real.is_file())
    }

    fn relative(&self, file: &Path) -> String {
        let parts = file.strip_prefix(&self.root).unwrap_or(file).iter();
        parts.map(|part| printable(&part.to_string_lossy())).collect::<Vec<_>>().join("/")
    }
}

impl Holder {
    fn new(path: &str, os: Option<Os>) -> Self {
        Holder { path: path.to_owned(), os, meant_for: meant_for(path), bundles: BTreeMap::new() }
    }
}

/// The target in a file's name, or in that of a directory such as `gfx942`. A whole tree may be
/// called `dist-gfx110X`, which says nothing about one file in it.
pub(super) fn meant_for(path: &str) -> Option<TargetId> {
    let mut parts = path.rsplit('/');
    let is_target = |part: &&str| part.starts_with("gfx") && !part.contains('X');
    TargetId::named_in(parts.next()?).or_else(|| TargetId::named_in(parts.find(is_target)?))
}
