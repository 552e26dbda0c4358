//! Targets, which say what kind of device a result is about, and pools of devices that are alike.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::device::{CPU_ARCH, DeviceInfo, Os};

/// Lets a report name the members of a family that the farm lacks.
pub const KNOWN_ARCHES: [&str; 11] = [
    "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153",
    "gfx1200", "gfx1201", "gfx1250",
];

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("`{0}` is no architecture; expected one like gfx1151, gfx110X, sm_90 or cpu")]
    Arch(String),
    #[error("`{0}` is no count of compute units")]
    ComputeUnits(String),
    #[error("`{0}` is no operating system; expected linux or windows")]
    Os(String),
}

/// One architecture, or with a final `X` a family of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, DeserializeFromStr, SerializeDisplay)]
pub struct Arch(String);

impl Arch {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_family(&self) -> bool {
        self.0.ends_with('X')
    }

    pub fn is_cpu(&self) -> bool {
        self.0 == CPU_ARCH
    }

    pub fn covers(&self, arch: &str) -> bool {
        self.0.strip_suffix('X').map_or(self.0 == arch, |stem| arch.starts_with(stem))
    }

    pub fn known_members(&self) -> impl Iterator<Item = &'static str> {
        KNOWN_ARCHES.into_iter().filter(|arch| self.covers(arch))
    }
}

impl FromStr for Arch {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let digits = |digits: &str, lengths: std::ops::RangeInclusive<usize>| {
            lengths.contains(&digits.len())
                && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        match (text.strip_prefix("gfx"), text.strip_suffix(['X', 'x'])) {
            (Some(_), Some(stem)) if stem.get(3..).is_some_and(|stem| digits(stem, 1..=3)) => {
                Ok(Arch(format!("{stem}X")))
            }
            (Some(rest), None) if digits(rest.trim_end_matches("-strict"), 3..=4) => {
                Ok(Arch(text.to_owned()))
            }
            _ if text == CPU_ARCH || text.strip_prefix("sm_").is_some_and(|n| digits(n, 2..=4)) => {
                Ok(Arch(text.to_owned()))
            }
            _ => Err(TargetError::Arch(text.to_owned())),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The devices that may run something. What it leaves unsaid matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub arch: Option<Arch>,
    pub compute_units: Option<u32>,
    pub os: Option<Os>,
    pub labels: Vec<String>,
    pub min_memory_bytes: u64,
}

impl Target {
    pub fn admits(&self, pool: &Pool, memory_bytes: u64, labels: &[String]) -> bool {
        self.arch.as_ref().is_none_or(|arch| arch.covers(&pool.arch))
            && self.compute_units.is_none_or(|units| units == pool.compute_units)
            && self.os.is_none_or(|os| os == pool.os)
            && self.labels.iter().all(|label| labels.contains(label))
            // A card sold as 32 GiB reports a little less.
            && memory_bytes >= self.min_memory_bytes - self.min_memory_bytes / 32
    }

    /// Whether every device of `other` has the architecture, size and system that this one names.
    pub fn covers(&self, other: &Target) -> bool {
        let has_arch = |own: &Arch| other.arch.as_ref().is_some_and(|it| own.covers(it.as_str()));
        self.arch.as_ref().is_none_or(has_arch)
            && self.compute_units.is_none_or(|units| other.compute_units == Some(units))
            && self.os.is_none_or(|os| other.os == Some(os))
    }

    /// Whether some device could belong to both.
    pub fn overlaps(&self, other: &Target) -> bool {
        let arches = self.arch.as_ref().zip(other.arch.as_ref());
        arches.is_none_or(|(a, b)| a.covers(b.as_str()) || b.covers(a.as_str()))
            && self.compute_units.zip(other.compute_units).is_none_or(|(a, b)| a == b)
            && self.os.zip(other.os).is_none_or(|(a, b)| a == b)
    }
}

/// Parses `ARCH[:CUS][/OS]`.
impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        let mut target = Target::default();
        let mut arch = text;
        if let Some((rest, os)) = arch.split_once('/') {
            arch = rest;
            target.os = Some(match os {
                "linux" => Os::Linux,
                "windows" => Os::Windows,
                _ => return Err(TargetError::Os(os.to_owned())),
            });
        }
        if let Some((rest, units)) = arch.split_once(':') {
            arch = rest;
            let parsed = units.parse().map_err(|_| TargetError::ComputeUnits(units.to_owned()))?;
            target.compute_units = Some(parsed);
        }
        Ok(Target { arch: Some(arch.parse()?), ..target })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.arch.as_ref().map_or("any", Arch::as_str))?;
        if let Some(units) = self.compute_units {
            write!(f, ":{units}")?;
        }
        self.os.map_or(Ok(()), |os| write!(f, "/{os}"))
    }
}

/// Devices alike enough that a result on one says something about the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pool {
    pub arch: String,
    pub compute_units: u32,
    pub os: Os,
    /// The nearest of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
    pub memory_gib: u64,
}

impl Pool {
    pub fn of(device: &DeviceInfo, os: Os) -> Pool {
        let step = (2.0 * (device.memory_bytes as f64 / f64::from(1 << 30)).log2()).round() as u32;
        let memory_gib = (2 + u64::from(step % 2)) << (step / 2) >> 1;
        Pool { arch: device.arch.clone(), compute_units: device.compute_units, os, memory_gib }
    }

    /// Reads it as a report shows it.
    pub fn parse(text: &str) -> Option<Pool> {
        let (target, memory) = text.strip_suffix(" GiB)")?.split_once(" (")?;
        let (arch, rest) = target.split_once(':')?;
        let (compute_units, os) = rest.split_once('/')?;
        let (compute_units, memory_gib) = (compute_units.parse().ok()?, memory.parse().ok()?);
        let os = [Os::Linux, Os::Windows].into_iter().find(|it| it.to_string() == os)?;
        Some(Pool { arch: arch.to_owned(), compute_units, os, memory_gib })
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}/{} ({} GiB)", self.arch, self.compute_units, self.os, self.memory_gib)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(arch: &str, memory_bytes: u64) -> DeviceInfo {
        DeviceInfo { id: "0000:03:00.0".into(), arch: arch.into(), compute_units: 64, memory_bytes }
    }

    fn admits(target: &Target, card: DeviceInfo, os: Os) -> bool {
        target.admits(&Pool::of(&card, os), card.memory_bytes, &[])
    }

    #[test]
    fn a_family_covers_its_members_and_nothing_else() {
        let family: Target = "gfx120x/linux".parse().unwrap();
        assert_eq!(family.to_string(), "gfx120X/linux");
        assert!(admits(&family, card("gfx1201", 1), Os::Linux));
        assert!(!admits(&family, card("gfx1201", 1), Os::Windows));
        assert!(!admits(&family, card("gfx1250", 1), Os::Linux));
    }

    #[test]
    fn misspelt_targets_are_refused() {
        for text in ["gfx", "gfxX", "gxf1100", "gfx1100:many", "gfx1100/mac", "gfx11000", ""] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }

    #[test]
    fn cards_are_pooled_and_admitted_by_the_memory_on_their_box() {
        let pool = |bytes| Pool::of(&card("gfx1201", bytes), Os::Linux).memory_gib;
        assert_eq!(
            [pool(17_095_983_104), pool(15 << 30), pool(24 << 30), pool(0)],
            [16, 16, 24, 1]
        );
        let target = Target { min_memory_bytes: 16 << 30, ..Target::default() };
        assert!(admits(&target, card("gfx1201", 17_095_983_104), Os::Linux));
        assert!(!admits(&target, card("gfx1201", 12 << 30), Os::Linux));
    }
}
