//! Names for runs.

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::id::RunId;

use crate::policy::model::Time;

/// `20261225-3fa9c1d27b`: the day, so that people can place it, and enough chance never to repeat.
pub fn new_run_id(now: Time) -> RunId {
    derived_run_id(now, &rand::random::<u128>().to_string())
}

/// The same wherever it is made from this seed, so that several controllers open one run.
pub fn derived_run_id(day: Time, seed: &str) -> RunId {
    let day = day.to_string()[..10].replace('-', "");
    let id = format!("{day}-{}", &Digest::of(seed.as_bytes()).hex()[..10]);
    id.parse().expect("digits and a dash make a valid id")
}
