//! What a build offers one target, and whether that meets a suite's requirements.

use std::collections::BTreeSet;

use serde::Serialize;

use super::job_files::JobFile;
use super::loading::is_miopen_or_rocblas;
use super::scan::meant_for;
use super::target_id::{Fit, TargetId};
use super::{DamagedFile, Database, Holder, Inventory};
use crate::device::Os;
use crate::miopen::db;
use crate::suite::{Kind, Requirement};
use crate::text;

/// In one sentence.
const MAX_NAMED: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Support {
    pub arch: String,
    pub compute_units: Option<u32>,
    pub os: Option<Os>,
    pub code: CodeSupport,
    pub ck_plugin: Option<String>,
    /// None where the build has no rocBLAS kernel files for any target.
    pub rocblas_files: Option<u64>,
    pub databases: Vec<DatabaseSupport>,
    pub lds: Option<LdsUse>,
    /// Filled by [`Inspection::check_job`](super::Inspection::check_job).
    pub job_files: Vec<JobFile>,
    /// Why each unmet requirement is unmet.
    pub lacks: Vec<(Requirement, String)>,
    /// What is wrong with files that are not judged, since no suite is known to use them.
    pub notes: Vec<String>,
    /// Kept out of `lacks`, since few builds are meant to have it.
    #[serde(skip)]
    lacks_spirv: Option<String>,
}

impl Support {
    /// A sentence that names what is missing, if anything is.
    pub fn why_unmet(&self, requirement: Requirement) -> Option<&str> {
        match requirement {
            Requirement::Spirv => self.lacks_spirv.as_deref(),
            _ => self.lacks.iter().find(|(unmet, _)| *unmet == requirement).map(|(_, why)| &**why),
        }
    }
}

/// Bundles, counted by the code that HIP would choose from each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CodeSupport {
    pub native: u64,
    pub generic: u64,
    pub spirv: u64,
    /// The programs and libraries that have device code, but none for this target.
    pub missing_in: Vec<String>,
    /// Those that have it in only some of their bundles, which may be intended.
    pub partial_in: Vec<String>,
}

/// A MIOpen database pair for the target's architecture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DatabaseSupport {
    pub name: String,
    /// Whether it is for the target's count of compute units, if that is known.
    pub matches: bool,
    pub find: bool,
    pub perf: bool,
}

/// The kernel with the most static LDS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LdsUse {
    pub bytes: u64,
    pub limit: Option<u64>,
    pub kernel: String,
    pub path: String,
}

impl Inventory {
    /// A sentence that names what is missing, if anything is. `arch` is not a family.
    pub fn lacks(
        &self,
        requirement: Requirement,
        arch: &str,
        compute_units: Option<u32>,
        os: Option<Os>,
    ) -> Option<String> {
        self.support(arch, compute_units, os).why_unmet(requirement).map(String::from)
    }

    /// False if the build was made for other GPUs only. One with no GPU code is for any.
    pub fn is_made_for(&self, arch: &str) -> bool {
        let built = |only_own: bool| {
            let holders =
                self.holders.iter().filter(|it| !only_own || is_miopen_or_rocblas(&it.path));
            Vec::from_iter(holders.flat_map(|holder| holder.bundles.keys().flatten()))
        };
        let best_evidence = [Vec::from_iter(&self.declared_targets), built(true), built(false)];
        let (targets, device) =
            (best_evidence.iter().find(|it| !it.is_empty()), TargetId::new(arch));
        targets.is_none_or(|targets| targets.iter().any(|target| target.fit(&device).is_some()))
    }

    /// `arch` may state features, as `gfx942:xnack-` does. What is left unsaid matches anything.
    pub fn support(&self, arch: &str, compute_units: Option<u32>, os: Option<Os>) -> Support {
        self.support_for(&[], arch, compute_units, os)
    }

    /// The same, judging what these suites run and load as well as MIOpen's and rocBLAS's files.
    pub fn support_for(
        &self,
        suites: &[&dyn Kind],
        arch: &str,
        compute_units: Option<u32>,
        os: Option<Os>,
    ) -> Support {
        let device = TargetId::new(arch);
        let used = self.loading.used_by(suites, &device.processor);
        let query = Query { inventory: self, device, compute_units, os, used };
        let (code, plugin, databases) = (query.code(), query.ck_plugin(), query.databases());
        let lacks = [
            (Requirement::Code, query.why_no_code(&code)),
            (Requirement::Ck, plugin.clone().err()),
            (Requirement::Database, query.why_no_database(&databases)),
        ];
        Support {
            arch: arch.to_owned(),
            compute_units,
            os,
            notes: if lacks[0].1.is_none() { query.notes(&code) } else { Vec::new() },
            lacks_spirv: query.why_no_spirv(),
            code,
            ck_plugin: plugin.ok(),
            rocblas_files: query.rocblas_files(),
            databases,
            lds: query.lds(),
            job_files: Vec::new(),
            lacks: lacks.into_iter().filter_map(|(unmet, why)| Some((unmet, why?))).collect(),
        }
    }
}

struct Query<'a> {
    inventory: &'a Inventory,
    device: TargetId,
    compute_units: Option<u32>,
    os: Option<Os>,
    /// The paths that the suites run or load.
    used: BTreeSet<String>,
}

impl Query<'_> {
    fn code(&self) -> CodeSupport {
        let mut code = CodeSupport::default();
        for holder in self.inventory.holders.iter().filter(|holder| self.runs(holder.os)) {
            let mut loadable = 0;
            for (fit, count) in self.choices(holder) {
                loadable += count;
                match fit {
                    Fit::Native => code.native += count,
                    Fit::Generic => code.generic += count,
                    Fit::Spirv => code.spirv += count,
                }
            }
            let excused = if self.device.is_gfx125x() { 0 } else { holder.gfx1250_only() };
            let is_whole = loadable + excused >= holder.bundle_count().max(1);
            if !is_whole && holder.os.is_some() && self.concerns(holder.meant_for.as_ref()) {
                let list = if loadable == 0 { &mut code.missing_in } else { &mut code.partial_in };
                list.push(holder.path.clone());
            }
        }
        code
    }

    fn why_no_code(&self, code: &CodeSupport) -> Option<String> {
        let device = &self.device;
        let missing_in =
            Vec::from_iter(code.missing_in.iter().filter(|it| self.judges(it)).cloned());
        if let Some(file) = self.damaged().find(|file| self.judges(&file.path)) {
            Some(file.sentence())
        } else if let Some(os) = self.os.filter(|_| self.is_for_another_system()) {
            Some(format!("the build's GPU libraries and programs are not for {os}"))
        } else if code.native + code.generic + code.spirv == 0 {
            let has = only_for(self.inventory.targets());
            Some(format!("the build has no GPU code for {device} ({has})"))
        } else if !missing_in.is_empty() {
            Some(format!("there is no code for {device} in {}", some_of(&missing_in)))
        } else {
            let lacking = self.rocblas_files() == Some(0);
            lacking.then(|| format!("rocblas/library has no kernel files for {device}"))
        }
    }

    /// Builds ship some binaries with no code for a card on purpose.
    fn notes(&self, code: &CodeSupport) -> Vec<String> {
        let missing_in =
            Vec::from_iter(code.missing_in.iter().filter(|it| !self.judges(it)).cloned());
        let damaged =
            Vec::from_iter(self.damaged().map(|it| it.path.clone()).filter(|it| !self.judges(it)));
        let note = |what: &str, paths: Vec<String>| {
            (!paths.is_empty())
                .then(|| format!("{what}, but not known to be used: {}", some_of(&paths)))
        };
        let no_code = format!("with no code for {}", self.device);
        note(&no_code, missing_in).into_iter().chain(note("damaged", damaged)).collect()
    }

    fn why_no_spirv(&self) -> Option<String> {
        let is_spirv = |target: &TargetId| target.fit(&self.device) == Some(Fit::Spirv);
        let holders = self.inventory.holders.iter();
        let judged = holders.filter(|holder| self.runs(holder.os) && self.judges(&holder.path));
        let has_spirv = judged.flat_map(|holder| holder.bundles.keys().flatten()).any(is_spirv);
        let why = "the suite's programs and libraries have no SPIR-V outside kpack archives";
        (!has_spirv).then(|| why.to_owned())
    }

    fn damaged(&self) -> impl Iterator<Item = &DamagedFile> {
        self.inventory.damaged.iter().filter(|file| self.concerns(meant_for(&file.path).as_ref()))
    }

    fn judges(&self, path: &str) -> bool {
        self.used.contains(path) || is_miopen_or_rocblas(path)
    }

    fn ck_plugin(&self) -> Result<String, String> {
        let (inventory, arch) = (self.inventory, &self.device.processor);
        let mut plugins = inventory.ck_plugins.iter().filter(|plugin| self.runs(Some(plugin.os)));
        let Some(plugin) = plugins.find(|plugin| plugin.target.processor == *arch) else {
            let name = match self.os {
                Some(Os::Windows) => format!("MIOpenCKGroupedConv_{arch}.dll"),
                _ => format!("libMIOpenCKGroupedConv_{arch}.so"),
            };
            return Err(format!("the build has no CK plugin for {arch} ({name})"));
        };
        if let Some(file) = inventory.damaged.iter().find(|file| file.path == plugin.path) {
            return Err(file.sentence());
        }
        match inventory.holders.iter().find(|holder| holder.path == plugin.path) {
            Some(holder) if self.choices(holder).next().is_none() => {
                Err(format!("the CK plugin {} has no code for {}", plugin.path, self.device))
            }
            _ => Ok(plugin.path.clone()),
        }
    }

    fn rocblas_files(&self) -> Option<u64> {
        let files = &self.inventory.rocblas_files;
        let ours = files.iter().filter(|(target, _)| self.concerns(Some(target)));
        (!files.is_empty()).then(|| ours.map(|(_, count)| count).sum())
    }

    fn databases(&self) -> Vec<DatabaseSupport> {
        let arch = &self.device.processor;
        let support = |Database { name, find, perf }: Database| {
            let matches = db::serves(&name, arch, self.compute_units);
            DatabaseSupport { name, matches, find, perf }
        };
        let pairs = self.inventory.databases.iter();
        pairs.filter(|pair| db::serves(&pair.name, arch, None)).cloned().map(support).collect()
    }

    fn why_no_database(&self, databases: &[DatabaseSupport]) -> Option<String> {
        let mut matching = databases.iter().filter(|pair| pair.matches);
        if matching.clone().any(|pair| pair.find && pair.perf) {
            return None;
        }
        if let Some(DatabaseSupport { name, find, .. }) = matching.next() {
            let half = if *find { "db.txt" } else { "HIP.fdb.txt" };
            return Some(format!("the MIOpen database {name}.{half} is missing or empty"));
        }
        let units = self.compute_units.map(|units| format!(" with {units} CUs"));
        let names: Vec<_> = databases.iter().map(|pair| pair.name.clone()).collect();
        let others = (!names.is_empty()).then(|| format!(" (it has {})", some_of(&names)));
        Some(format!(
            "the build has no MIOpen database pair for {}{}{}",
            self.device.processor,
            units.unwrap_or_default(),
            others.unwrap_or_default()
        ))
    }

    fn lds(&self) -> Option<LdsUse> {
        let kernels = self.inventory.largest_kernels.iter();
        let ours = kernels.filter(|(target, _)| self.concerns(Some(target)));
        ours.map(|(_, kernel)| kernel).max_by_key(|kernel| kernel.lds_bytes).map(|kernel| LdsUse {
            bytes: kernel.lds_bytes,
            limit: self.device.lds_limit(),
            kernel: kernel.name.clone(),
            path: kernel.path.clone(),
        })
    }

    /// What HIP would load, and from how many bundles.
    fn choices(&self, holder: &Holder) -> impl Iterator<Item = (Fit, u64)> {
        holder.bundles.iter().filter_map(|(targets, count)| {
            Some((targets.iter().filter_map(|target| target.fit(&self.device)).min()?, *count))
        })
    }

    fn is_for_another_system(&self) -> bool {
        let mut systems = self.inventory.holders.iter().filter_map(|holder| holder.os).peekable();
        systems.peek().is_some() && !systems.any(|os| self.runs(Some(os)))
    }

    fn concerns(&self, target: Option<&TargetId>) -> bool {
        target.is_none_or(|target| target.fit(&self.device).is_some())
    }

    fn runs(&self, os: Option<Os>) -> bool {
        self.os.zip(os).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl DamagedFile {
    fn sentence(&self) -> String {
        format!("{} is damaged: {}", self.path, self.cause)
    }
}

fn only_for(targets: Vec<String>) -> String {
    if targets.is_empty() {
        "nor for any other GPU".to_owned()
    } else {
        format!("only for {}", text::list(targets))
    }
}

pub(super) fn some_of(names: &[String]) -> String {
    let named = text::list(names.iter().take(MAX_NAMED));
    match names.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
