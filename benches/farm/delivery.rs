//! A large build through a bad connection. It needs about 12 GB in the temporary directory.

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Farm, Lab, cutting_proxy};
use crate::{Figures, megabytes, timed};

const BUILD_BYTES: u64 = 2 << 30;
const MAX_MEGABYTES: f64 = 150.0;

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    let proxy = cutting_proxy(&farm.url, 2, BUILD_BYTES / 3);
    farm.agent_via(&proxy.url, "a", "--cpu");
    let make = format!("head -c {BUILD_BYTES} /dev/urandom >ballast; tar cf build.tar ballast");
    lab.shell(&format!("{make} && rm ballast")).expect(0);
    lab.job("", &[("whole", &format!("[ $(wc -c <${{build}}/ballast) = {BUILD_BYTES} ]"))]);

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
    let controller = farm.controller.as_mut().unwrap().peak_bytes();
    let agent = farm.agents.get_mut("a").unwrap().peak_bytes();
    for (side, bytes) in [("submit", client), ("the controller", controller), ("the agent", agent)]
    {
        figures.at_most(&format!("  peak memory of {side}"), megabytes(bytes), "MB", MAX_MEGABYTES);
    }
}
