//! Whether a lease's choice is one that the job itself makes.

use super::{BUILD_PLACEHOLDER, Job};
use crate::device::{DeviceInfo, Os};
use crate::suite::Placement;
use crate::target::{Pool, Target};
use crate::wire::Choice;

impl Job {
    /// Whether the job runs this choice on a device of this host. Otherwise a controller could
    /// give one target's variables or suites to another, or leave a variant's settings out.
    pub fn offers(&self, choice: &Choice, device: &DeviceInfo, labels: &[String]) -> bool {
        let outline = self.suites.iter().find(|suite| suite.name == choice.suite);
        let Some((outline, entry)) = outline.zip(self.targets.get(choice.entry)) else {
            return false;
        };
        let (variant, pool) = (choice.variant.as_deref(), Pool::of(device, Os::HOST));
        let admits = |target: &Target| target.admits(&pool, device.memory_bytes, labels);
        let is_here = admits(&entry.target) && outline.targets.iter().any(admits);
        let suite = self.resolve(outline, entry, variant, BUILD_PLACEHOLDER);
        let mut parts = suite.iter().flat_map(|suite| &suite.parts);
        outline.applies_to(&entry.target)
            && outline.variants().any(|own| own == variant)
            && parts
                .any(|it| it.name == choice.part && (is_here || it.placement == Placement::Once))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::JobSource;

    const JOB: &str = "
name: choices
targets: [gfx1100, gfx1201]
suites:
  - {name: plain, kind: command, cases: {a: [a]}}
  - {name: varied, kind: command, cases: {a: [a]}, variants: {dry: {args: [--dry-run]}}}
  - {name: lab, kind: command, cases: {a: [a]}, targets: [{labels: [lab]}]}
";

    fn offers(entry: usize, suite: &str, variant: Option<&str>, labels: &[String]) -> bool {
        let job = Job::parse(&JobSource { text: JOB.into(), ..JobSource::default() }).unwrap();
        let (id, arch) = ("0000:03:00.0".into(), "gfx1100".into());
        let device = DeviceInfo { id, arch, compute_units: 96, memory_bytes: 24 << 30 };
        let (suite, variant) = (suite.into(), variant.map(String::from));
        job.offers(&Choice { entry, suite, variant, part: String::new() }, &device, labels)
    }

    #[test]
    fn a_device_gets_only_its_own_targets_suites() {
        assert!(offers(0, "plain", None, &[]));
        assert!(!offers(1, "plain", None, &[]));
        assert!(!offers(2, "plain", None, &[]));
        assert!(!offers(0, "absent", None, &[]));
        assert!(!offers(0, "lab", None, &[]));
        assert!(offers(0, "lab", None, &["lab".into()]));
    }

    #[test]
    fn a_variant_cannot_be_left_out_or_made_up() {
        assert!(offers(0, "varied", Some("dry"), &[]));
        assert!(!offers(0, "varied", None, &[]));
        assert!(!offers(0, "varied", Some("wet"), &[]));
        assert!(!offers(0, "plain", Some("dry"), &[]));
    }
}
