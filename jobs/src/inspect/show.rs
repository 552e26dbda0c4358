//! An inspection as text for a terminal.

use std::fmt::{self, Display, Formatter};

use super::support::some_of;
use super::{CodeSupport, DatabaseSupport, Gfx1250Only, Inspection, LdsUse, Support};
use crate::suite::Requirement;
use crate::text;

/// Template instances have names of thousands of bytes.
const MAX_KERNEL_NAME_BYTES: usize = 80;

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.built_for[..] {
            [] => writeln!(f, "No GPU code found.")?,
            targets => writeln!(f, "Built for {}", text::list(targets))?,
        }
        self.targets.iter().try_for_each(|support| write!(f, "\n{support}"))?;
        if !self.gfx1250_only.is_empty() {
            writeln!(f, "\nCode for gfx1250 only, which may be intended:")?;
        }
        for Gfx1250Only { path, bundles, of } in &self.gfx1250_only {
            writeln!(f, "  {path}: {bundles} of {}", text::count(*of, "bundle"))?;
        }
        if !self.damaged.is_empty() {
            writeln!(f, "\nDamaged:")?;
        }
        self.damaged.iter().try_for_each(|file| writeln!(f, "  {}: {}", file.path, file.cause))
    }
}

impl Display for Support {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let units = self.compute_units.map(|units| format!(":{units}")).unwrap_or_default();
        let os = self.os.map(|os| format!("/{os}")).unwrap_or_default();
        writeln!(f, "{}{units}{os}", self.arch)?;

        let mut row = |label: &str, value: &dyn Display| writeln!(f, "  {label:<9} {value}");
        let missing =
            |requirement| self.why_unmet(requirement).map(|why| format!("MISSING: {why}"));
        let code = [self.code.counts(), missing(Requirement::Code)];
        code.iter().flatten().try_for_each(|line| row("code", line))?;
        if !self.code.partial_in.is_empty() {
            row("code", &format!("in only some bundles of {}", some_of(&self.code.partial_in)))?;
        }
        self.notes.iter().try_for_each(|note| row("note", note))?;
        row("ck", &missing(Requirement::Ck).or(self.ck_plugin.clone()).unwrap_or_default())?;
        let whole = |pair: &&DatabaseSupport| pair.matches && pair.find && pair.perf;
        let pairs = text::list(self.databases.iter().filter(whole).map(|pair| &pair.name));
        row("database", &missing(Requirement::Database).unwrap_or(pairs))?;
        match self.rocblas_files {
            Some(files) => row("rocblas", &text::count(files, "kernel file"))?,
            None => row("rocblas", &"no kernel files for any target")?,
        }
        self.lds.iter().try_for_each(|lds| row("lds", lds))?;
        self.job_files.iter().try_for_each(|file| {
            let mark = if file.present { "" } else { "MISSING: " };
            row("job", &format!("{mark}{} (suite {})", file.path, file.suite))
        })
    }
}

impl CodeSupport {
    fn counts(&self) -> Option<String> {
        let kinds = [("native", self.native), ("generic", self.generic), ("SPIR-V", self.spirv)];
        let held = kinds.into_iter().filter(|(_, bundles)| *bundles > 0);
        let counts =
            held.map(|(kind, count)| format!("{kind} in {}", text::count(count, "bundle")));
        Some(text::list(counts)).filter(|counts| !counts.is_empty())
    }
}

impl Display for LdsUse {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let LdsUse { bytes, limit, kernel, path } = self;
        match limit {
            Some(limit) if bytes > limit => write!(f, "{bytes} bytes, OVER the limit of {limit}")?,
            Some(limit) => write!(f, "{bytes} of {limit} bytes")?,
            None => write!(f, "{bytes} bytes")?,
        }
        let start = &kernel[..kernel.floor_char_boundary(MAX_KERNEL_NAME_BYTES)];
        let cut = if start.len() < kernel.len() { "…" } else { "" };
        write!(f, ", by {start}{cut} in {path}")
    }
}
