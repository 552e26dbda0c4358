//! A bisection, for a terminal.

use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::Bisection;

use crate::output::one_line;

const WIDTH: usize = 600;

pub fn describe(bisection: &Bisection) -> Vec<String> {
    let Bisection { case, place, device, untested, builds_tested, notes, .. } = bisection;
    let mut details = Vec::from_iter(bisection.culprit().and_then(|build| build.link.clone()));
    details.extend((!untested.is_empty()).then(|| format!("it could also be {}", list(untested))));
    details.extend(notes.iter().cloned());
    details.push(format!("{} tested on {device}, in {place}", count(*builds_tested, "build")));
    let details = details.iter().map(|detail| format!("  {}", one_line(detail, WIDTH)));
    let headline =
        format!("{} {}", one_line(case, WIDTH), one_line(&bisection.headline(), 2 * WIDTH));
    [headline].into_iter().chain(details).collect()
}
