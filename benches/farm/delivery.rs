//! A large build through a bad connection, and the next night's. It needs about 20 GB in the temporary directory.

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Farm, Lab, cutting_proxy};
use crate::{Figures, megabytes, timed};

const BUILD_BYTES: u64 = 2 << 30;
const LARGE_BYTES: u64 = 128 << 20;
const SMALL_BYTES: u64 = 512 << 10;
/// Together these are a twentieth of the build.
const CHANGED_LARGE: u64 = 4;
const INSERTIONS: u64 = 16;
const INSERTED_BYTES: u64 = 1_100_003;
const CHANGED_SMALL: u64 = 71;
const MAX_MEGABYTES: f64 = 150.0;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let proxy = cutting_proxy(&farm.url, 2, 4 << 20);
    farm.agent_via(&proxy.url, "a", "--cpu");
    let files = |count, bytes, name| {
        format!("for n in $(seq {count}); do head -c {bytes} /dev/urandom >{name}$n; done")
    };
    let (large, small) = (files(12, LARGE_BYTES, "large"), files(1024, SMALL_BYTES, "small"));
    lab.shell(&format!(
        "mkdir next && cd next && {large} && {small} && cksum * >sums && tar cf ../build.tar *"
    ))
    .expect(0);
    lab.job("", &[("whole", "cd ${build} && cksum large* small* | cmp - sums")]);
    let submit = || farm.gfxfarm("submit job.yaml --build build.tar --wait --json -");
    let (seconds, first) = timed(submit);
    let (client, first_bytes) = (first.peak_bytes, proxy.bytes());
    first.results().expect(Verdict::Passed);
    assert_eq!(proxy.cuts(), 2);
    figures.show("a 2 GiB build, cut twice: from submission to verdict", seconds, "s");
    figures.show("  downloaded, over its size", first_bytes as f64 / BUILD_BYTES as f64, "times");

    submit().results().expect(Verdict::Passed);
    let again = megabytes(proxy.bytes() - first_bytes);
    figures.at_most("  all that the agent receives for a second run", again, "MB", 0.1);
    change_a_twentieth(&lab);
    let (before, disk_before) = (proxy.bytes(), disk(&lab));
    let (seconds, next) = timed(|| farm.gfxfarm("submit job.yaml --build next --wait --json -"));
    let client = client.max(next.peak_bytes);
    next.results().expect(Verdict::Passed);
    figures.show("the next build, a twentieth of it new: from submission to verdict", seconds, "s");
    figures.at_most(
        "  downloaded, over a full download",
        (proxy.bytes() - before) as f64 / first_bytes as f64,
        "times",
        0.1,
    );
    let changed = (CHANGED_LARGE * (LARGE_BYTES + INSERTIONS * INSERTED_BYTES)
        + CHANGED_SMALL * SMALL_BYTES) as f64;
    figures.at_most(
        "  disk, over the size of the changed files",
        (disk(&lab) - disk_before) as f64 / changed,
        "times",
        1.01,
    );

    let controller = farm.controller.as_mut().unwrap().peak_bytes();
    let agent = farm.agents.get_mut("a").unwrap().peak_bytes();
    for (side, bytes) in [("submit", client), ("the controller", controller), ("the agent", agent)]
    {
        figures.at_most(&format!("  peak memory of {side}"), megabytes(bytes), "MB", MAX_MEGABYTES);
    }
}

/// Each insertion moves all that follows it.
fn change_a_twentieth(lab: &Lab) {
    let piece = LARGE_BYTES / INSERTIONS;
    lab.shell(&format!(
        "cd next && for n in $(seq {CHANGED_LARGE}); do
           split -b {piece} --filter 'cat; head -c {INSERTED_BYTES} /dev/urandom' large$n >draft && mv draft large$n
         done && for n in $(seq {CHANGED_SMALL}); do head -c {SMALL_BYTES} /dev/urandom >small$n; done &&
         cksum large* small* >sums"
    ))
    .expect(0);
}

/// Of the agent's state, with a shared file counted once.
fn disk(lab: &Lab) -> u64 {
    lab.shell("du -sB1 a | cut -f1").expect(0).stdout.trim().parse().unwrap()
}
