//! Finds a device that fails what its peers pass, at a rate that chance does not explain.

use std::collections::{BTreeMap, BTreeSet};

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::target::Pool;
use gfxfarm_jobs::wire::DeviceState;

use super::Run;
use super::fleet::Fleet;

const FEWEST_CASES: u64 = 3;
/// Small, because the test is made again after every retry.
const SIGNIFICANCE: f64 = 5e-3;
/// Among thousands of cases, even a slight difference is significant.
const RATE_RATIO: u64 = 4;

/// Cases that failed here and passed on a trusted peer, out of all those that can pass.
#[derive(Clone, Copy, Default)]
struct Tally {
    refuted: u64,
    cases: u64,
}

impl Run {
    /// The device to quarantine, and why.
    pub(super) fn outlier(&self, pool: &Pool, fleet: &Fleet) -> Option<(DeviceName, String)> {
        let refuted = self.refuted(pool);
        let passes = self.ledger.health(pool).passes;
        let all_refuted: u64 = refuted.values().sum();
        let suspects = refuted.iter().filter(|&(_, &refuted)| refuted >= FEWEST_CASES);
        let mut outliers = suspects.filter_map(|(&device, &refuted)| {
            let own_passes = self.ledger.devices.get(device)?.passes;
            let own = Tally { refuted, cases: refuted + own_passes };
            let peers =
                Tally { refuted: all_refuted - refuted, cases: all_refuted + passes - own.cases };
            let stands_out = own.refuted * peers.cases >= RATE_RATIO * peers.refuted * own.cases
                && chance(own, peers) < SIGNIFICANCE;
            (stands_out && fleet.device(device)?.quarantine.is_none())
                .then_some((device, own, peers))
        });
        let (device, own, peers) =
            outliers.next().filter(|(device, ..)| can_spare(device, pool, fleet))?;
        let reason = format!(
            "{} of its {} cases in run {} failed there and passed on its peers, against {} of their {}",
            own.refuted, own.cases, self.id, peers.refuted, peers.cases
        );
        Some((device.clone(), reason))
    }

    fn refuted(&self, pool: &Pool) -> BTreeMap<&DeviceName, u64> {
        let mut refuted = BTreeMap::new();
        for task in &self.tasks {
            for subject in task.troubled() {
                let mut trials = self.ledger.trials(subject, task.attempts(subject));
                trials.retain(|trial| trial.pool == pool && trial.is_recent());
                let passed_elsewhere = |device: &DeviceName| {
                    let is_trusted =
                        |shard| self.ledger.shard(shard).grant.profile.volunteer.is_none();
                    trials
                        .iter()
                        .any(|it| it.is_pass() && it.device != device && is_trusted(it.shard))
                };
                let marked =
                    trials.iter().filter(|trial| trial.is_mark()).map(|trial| trial.device);
                for device in
                    marked.filter(|device| passed_elsewhere(device)).collect::<BTreeSet<_>>()
                {
                    *refuted.entry(device).or_default() += 1;
                }
            }
        }
        refuted
    }
}

/// The test never takes a pool's last device, nor more than half of them.
fn can_spare(suspect: &DeviceName, pool: &Pool, fleet: &Fleet) -> bool {
    let peers =
        fleet.devices().filter(|(name, device)| device.profile.pool == *pool && name != suspect);
    let (mut usable, mut quarantined) = (0, 0);
    for (_, device) in peers {
        usable += usize::from(device.is_usable());
        quarantined += usize::from(device.state().0 == DeviceState::Quarantined);
    }
    usable > quarantined
}

/// Fisher's exact test: how likely the device is to draw this many of the failures, or more, if
/// they fall at random.
fn chance(own: Tally, peers: Tally) -> f64 {
    let refuted = own.refuted + peers.refuted;
    let ways = |own_share: u64| {
        ln_choose(own.cases, own_share) + ln_choose(peers.cases, refuted - own_share)
    };
    let all_ways = ln_choose(own.cases + peers.cases, refuted);
    (own.refuted..=refuted.min(own.cases)).map(|share| (ways(share) - all_ways).exp()).sum()
}

fn ln_choose(n: u64, k: u64) -> f64 {
    let ln_factorial = |n: u64| libm::lgamma(n as f64 + 1.0);
    ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_is_that_of_the_lady_tasting_tea() {
        let cups = |refuted| Tally { refuted, cases: 4 };
        assert!((chance(cups(4), cups(0)) - 1.0 / 70.0).abs() < 1e-12);
        assert!((chance(cups(3), cups(1)) - 17.0 / 70.0).abs() < 1e-12);
    }
}
