//! Keeps volunteers who would refuse a run from adding targets to it, for which it would then wait.

use std::collections::BTreeSet;

use gfxfarm_jobs::job::Job;
use gfxfarm_jobs::signing::Signature;

use super::build::Build;
use crate::policy::model::Profile;

/// The devices to plan with, and a note for each key whose signature would have brought more.
pub fn willing_devices(
    mut devices: BTreeSet<Profile>,
    job: &Job,
    signature: Option<&Signature>,
    builds: &[Option<Build>],
) -> (BTreeSet<Profile>, Vec<String>) {
    let mut notes = BTreeSet::new();
    devices.retain(|device| {
        // A lab's device keeps its target even so, and the run then says that it did not run there.
        let (Some(key), Some(_)) = (&device.publisher, &device.volunteer) else { return true };
        let lacks = |signature: Option<&Signature>| signature.is_none_or(|it| it.signer != *key);
        let entries = job.targets.iter().zip(builds);
        let mut own = entries.filter(|(entry, _)| device.is_in(&entry.target)).peekable();
        let what = match own.peek().is_some() {
            false => return true,
            _ if lacks(signature) => "job",
            _ if own.flat_map(|(_, build)| build).any(|it| lacks(it.signature.as_ref())) => "build",
            _ => return true,
        };
        notes.insert(format!("volunteers take no part, as the {what} is not signed by {key}"));
        false
    });
    (devices, notes.into_iter().collect())
}
