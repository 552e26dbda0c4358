//! Target ids, such as `gfx942:xnack-`, and which code HIP would load on which device.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

pub(super) const SPIRV: &str = "amdgcnspirv";

/// Each generic target, and the processors that it covers.
const GENERICS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["900", "902", "904", "906", "909", "90c"]),
    ("gfx9-4-generic", &["942", "950"]),
    ("gfx10-1-generic", &["1010", "1011", "1012", "1013"]),
    ("gfx10-3-generic", &["1030", "1031", "1032", "1033", "1034", "1035", "1036"]),
    ("gfx11-generic", &["1100", "1101", "1102", "1103", "1150", "1151", "1152", "1153"]),
    ("gfx12-generic", &["1200", "1201"]),
    ("gfx12-5-generic", &["1250", "1251"]),
];

/// What some code is for, or what a device is. A feature that is not stated may be on or off.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(super) struct TargetId {
    pub processor: String,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

/// In the order that HIP prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Native,
    Generic,
    Spirv,
}

impl TargetId {
    pub fn new(id: &str) -> Self {
        let (processor, features) = id.split_once(':').unwrap_or((id, ""));
        let feature = |name| {
            let sign = features.split(':').find_map(|feature| feature.strip_prefix(name))?;
            matches!(sign, "+" | "-").then_some(sign == "+")
        };
        let (sramecc, xnack) = (feature("sramecc"), feature("xnack"));
        TargetId { processor: processor.to_owned(), sramecc, xnack }
    }

    /// The target that ends a bundle entry's id or a kpack key. The host's entry has none.
    pub fn ending(id: &str) -> Option<Self> {
        static ENDING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:^|-)((?:gfx[0-9][0-9a-z-]{0,20}|amdgcnspirv)(?::[a-z]+[+-])*)$")
                .expect("a valid pattern")
        });
        ENDING.captures(id).map(|found| Self::new(&found[1]))
    }

    /// The last target that a file's path names, as in `Kernels.so-000-gfx90a-xnack+.hsaco`.
    pub fn named_in(path: &str) -> Option<Self> {
        static NAMED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"gfx[0-9][0-9a-f]{0,3}(-strict|(-[0-9])?-generic)?([-:]xnack[+-])?")
                .expect("a valid pattern")
        });
        let found = NAMED.find_iter(path).last()?;
        Some(Self::new(&found.as_str().replace("-xnack", ":xnack")))
    }

    /// How code for this target would run on `device`, if at all.
    pub fn fit(&self, device: &TargetId) -> Option<Fit> {
        let agree = |a: Option<bool>, b: Option<bool>| a.zip(b).is_none_or(|(a, b)| a == b);
        if !agree(self.sramecc, device.sramecc) || !agree(self.xnack, device.xnack) {
            None
        } else if self.processor == SPIRV {
            (device.processor == SPIRV || device.processor.starts_with("gfx")).then_some(Fit::Spirv)
        } else if self.processor == device.processor {
            Some(Fit::Native)
        } else {
            (device.generic() == Some(&self.processor)).then_some(Fit::Generic)
        }
    }

    /// The GPUs that this code was compiled for. SPIR-V names none.
    pub fn processors(&self) -> Vec<String> {
        match GENERICS.iter().find(|(name, _)| *name == self.processor) {
            Some((_, covered)) => covered.iter().map(|number| format!("gfx{number}")).collect(),
            None if self.processor == SPIRV => Vec::new(),
            None => vec![self.processor.clone()],
        }
    }

    fn generic(&self) -> Option<&'static str> {
        let number = self.processor.strip_prefix("gfx")?;
        GENERICS.iter().find(|(_, covered)| covered.contains(&number)).map(|(name, _)| *name)
    }

    /// Whether this is gfx1250 or one of its close kin, which have far more LDS than the rest.
    pub fn is_gfx125x(&self) -> bool {
        self.processor.starts_with("gfx125") || self.processor == "gfx12-5-generic"
    }

    /// The most LDS that a workgroup may use, where it is known.
    pub fn lds_limit(&self) -> Option<u64> {
        let starts = |prefix| self.processor.starts_with(prefix);
        if self.is_gfx125x() {
            Some(320 << 10)
        } else if self.processor == "gfx950" {
            Some(160 << 10)
        } else {
            ["gfx8", "gfx9", "gfx10", "gfx11", "gfx12"].into_iter().any(starts).then_some(64 << 10)
        }
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        for (name, state) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = state {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

impl From<String> for TargetId {
    fn from(id: String) -> Self {
        Self::new(&id)
    }
}

impl From<TargetId> for String {
    fn from(id: TargetId) -> Self {
        id.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::Fit::{Generic, Native, Spirv};
    use super::*;

    #[test]
    fn code_is_matched_to_devices_as_hip_does() {
        for (code, device, fit) in [
            ("gfx1100", "gfx1100", Some(Native)),
            ("gfx1100", "gfx1101", None),
            ("gfx11-generic", "gfx1153", Some(Generic)),
            ("gfx11-generic", "gfx1201", None),
            ("gfx12-generic", "gfx1250", None),
            ("gfx12-5-generic", "gfx1250", Some(Generic)),
            ("gfx9-generic", "gfx90a", None),
            ("gfx9-generic:xnack-", "gfx90c:xnack-", Some(Generic)),
            ("gfx9-generic:xnack+", "gfx90c:xnack-", None),
            ("gfx942", "gfx942:sramecc+:xnack-", Some(Native)),
            ("gfx942:xnack+", "gfx942:sramecc+:xnack-", None),
            ("gfx942:sramecc-", "gfx942:xnack-:sramecc+", None),
            ("gfx942:xnack+", "gfx942", Some(Native)),
            ("gfx1250", "gfx1250-strict", None),
            ("gfx1250-strict", "gfx1250", None),
            ("gfx12-5-generic", "gfx1250-strict", None),
            ("amdgcnspirv", "gfx90c:xnack-", Some(Spirv)),
            ("amdgcnspirv", "sm_90", None),
        ] {
            assert_eq!(TargetId::new(code).fit(&TargetId::new(device)), fit, "{code} on {device}");
        }
    }

    #[test]
    fn targets_are_found_in_every_spelling_of_an_entry_id() {
        for (id, target) in [
            ("hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-", Some("gfx942:sramecc+:xnack-")),
            ("hip-amdgcn-amd-amdhsa-gfx906", Some("gfx906")),
            ("hipv4-amdgcn-amd-amdhsa--gfx10-3-generic", Some("gfx10-3-generic")),
            ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", Some(SPIRV)),
            ("gfx1250-strict", Some("gfx1250-strict")),
            ("host-x86_64-unknown-linux-gnu-", None),
        ] {
            assert_eq!(TargetId::ending(id).map(String::from).as_deref(), target);
        }
    }
}
