//! What the gate and the support matrix need to know of a job, fixed when its run is planned.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::target::Target;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GateSettings {
    pub rules: GateRules,
    /// The suites that run gfxfarm's own kernels.
    pub builtin: BTreeSet<String>,
    /// The suites that one of the job's required targets should have work from.
    pub needed: BTreeSet<String>,
    /// The job's targets as it names them, even those that no suite or device was found for.
    pub named: Vec<NamedTarget>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedTarget {
    pub target: Target,
    pub required: bool,
    pub build: Option<Digest>,
    /// Each architecture that it stands for, and whether the build has code for it, if that is known.
    pub has_code: BTreeMap<String, Option<bool>>,
}
