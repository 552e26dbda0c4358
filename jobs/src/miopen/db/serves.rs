//! Which GPU a database is for, going by its name, and where a build keeps them.

use std::path::{Path, PathBuf};

use super::pair::pairs;

/// Where Linux and Windows builds install them. Either may be checked on either system.
const PACKAGED: [&str; 2] = ["share/miopen/db", "bin"];

/// The directory of an unpacked build that holds databases, if one does.
pub(crate) fn packaged(build: &Path) -> Option<PathBuf> {
    PACKAGED.iter().map(|directory| build.join(directory)).find(|it| pairs(it).is_ok())
}

/// Whether the pair `name` is the one made for `arch` with this many physical CUs, or without a
/// count for any card of `arch`. MIOpen's fallback to the nearest count is no match.
pub(crate) fn serves(name: &str, arch: &str, compute_units: Option<u32>) -> bool {
    let Some(count) = name.strip_prefix(arch) else { return false };
    let units = match count.strip_prefix('_') {
        _ if count.is_empty() => return true,
        // HIP's own count, which on RDNA is of pairs of CUs.
        Some(decimal) => decimal.parse::<u16>().map(|n| u32::from(n) << u32::from(is_rdna(arch))),
        None => u32::from_str_radix(count, 16),
    };
    // MIOpen takes a partition of an MI300X for the whole card.
    let wanted = compute_units.map(|n| if arch == "gfx942" && n <= 80 { 304 } else { n });
    units.is_ok_and(|units| wanted.is_none_or(|wanted| wanted == units))
}

fn is_rdna(arch: &str) -> bool {
    ["gfx10", "gfx11", "gfx120"].iter().any(|family| arch.starts_with(family))
}

#[cfg(test)]
mod tests {
    use super::serves;

    #[test]
    fn a_name_gives_the_architecture_and_physical_compute_units() {
        for (name, arch, units) in [
            ("gfx1030_36", "gfx1030", 72),
            ("gfx1100_48", "gfx1100", 96),
            ("gfx110060", "gfx1100", 96),
            ("gfx115128", "gfx1151", 40),
            ("gfx1250100", "gfx1250", 256),
            ("gfx906_60", "gfx906", 60),
            ("gfx90a6e", "gfx90a", 110),
            ("gfx942130", "gfx942", 304),
        ] {
            assert!(serves(name, arch, Some(units)) && serves(name, arch, None), "{name}");
            assert!(!serves(name, arch, Some(units + 2)), "{name}");
            assert!(!serves(name, "gfx1101", None), "{name}");
        }
        assert!(serves("gfx1250", "gfx1250", Some(128)));
        assert!(serves("gfx942130", "gfx942", Some(38)));
    }
}
