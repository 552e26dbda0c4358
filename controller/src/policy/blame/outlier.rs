//! Finds a device that fails what its peers pass, at a rate that chance does not explain.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::DeviceName;
use gfxfarm_jobs::target::Pool;

use super::evidence::Evidence;

const FEWEST_CASES: u64 = 3;
/// Small, because the test is made again after every retry.
const SIGNIFICANCE: f64 = 5e-3;
/// Among thousands of cases, even a slight difference is significant.
const RATE_RATIO: u64 = 4;

/// Cases that failed on a device and passed on a peer in the lab, out of all those that can pass.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub refuted: u64,
    pub cases: u64,
}

/// The pool's devices that failed this case although another, in the lab, passed it.
pub fn refuted_devices<'a>(attempts: &[Evidence<'a>], pool: &Pool) -> BTreeSet<&'a DeviceName> {
    let here = || attempts.iter().filter(|it| it.pool == pool && it.is_from_this_run());
    let passed_elsewhere = |device: &&DeviceName| {
        here().any(|it| it.is_pass() && it.device != *device && it.volunteer.is_none())
    };
    let failures = here().filter(|it| it.is_unexcused_failure());
    failures.map(|failure| failure.device).filter(passed_elsewhere).collect()
}

pub fn stands_out(own: Tally, peers: Tally) -> bool {
    own.refuted >= FEWEST_CASES
        && own.refuted * peers.cases >= RATE_RATIO * peers.refuted * own.cases
        && chance(own, peers) < SIGNIFICANCE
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
