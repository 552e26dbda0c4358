//! How soon a hung case is ended, timed from outside until its process is gone.

use std::fs;

use gfxfarm_jobs::report::Verdict;

use crate::harness::{Farm, Gpu, HANG, Lab, eventually, is_alive};
use crate::{Figures, timed};

const DEADLINE_SECONDS: f64 = 3.0;
const KERNEL_LINE: &str =
    "3,1,1,-;amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=REMOVE_QUEUE\n";

pub fn measure(figures: &mut Figures) {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, "");
    farm.gpu_agents(Gpu::GFX1100, &["a"]);
    let script = format!("rm $LAB/hang || exec sleep 1; echo $$ >$LAB/pid; exec {HANG}");
    let lifetime = |case: &str, limit: &str, once_hung: &dyn Fn()| {
        lab.job(&format!("timeouts: {{case: {limit}}}"), &[(case, &script)]);
        lab.write("hang", "");
        lab.write("pid", "");
        let run = farm.submit("");
        eventually("the case hangs", || !lab.read("pid").is_empty());
        once_hung();
        let seconds = timed(|| eventually("it is ended", || !is_alive(&lab.read("pid")))).0;
        farm.finish(&run).expect(Verdict::Passed);
        seconds
    };

    let logged = lifetime("logged", "1h", &|| fs::write(lab.path("a.kmsg"), KERNEL_LINE).unwrap());
    figures.at_most("a hang in the kernel log: from the line", logged, "s", 2.0);

    let silent = lifetime("silent", &format!("{DEADLINE_SECONDS}s"), &|| ());
    figures.at_most("a silent hang: from its deadline", silent - DEADLINE_SECONDS, "s", 1.0);

    lab.job("timeouts: {case: 1h}", &[("known", &script)]);
    farm.run("").expect(Verdict::Passed);
    let overdue = lifetime("known", "1h", &|| ());
    figures.at_most(
        "a one-second case with a limit of an hour: from its start",
        overdue,
        "s",
        30.0,
    );
}
