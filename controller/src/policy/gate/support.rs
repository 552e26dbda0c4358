//! The support matrix: how far one run's evidence takes each architecture and operating system.

use std::collections::BTreeMap;

use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::device::{CPU_ARCH, Os};
use gfxfarm_jobs::job::GateRules;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::wire::{GateTarget, SupportRow};

use crate::policy::model::NamedTarget;
use crate::policy::results::{Scorecard, TaskScore};

/// A release may have one of so many cases excused, and one in any event.
const CASES_PER_EXCUSE: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Nothing,
    BuildPassing,
    SanityTested,
    ReleaseReady,
}

struct Evidence {
    build: Option<Digest>,
    level: Level,
    /// Why it gets no further.
    reason: Option<String>,
}

/// `gated` begins with the gate's verdict on each of the card's targets, or is empty if it has had none.
pub fn support_matrix(
    card: &Scorecard,
    rules: &GateRules,
    gated: &[GateTarget],
) -> Vec<SupportRow> {
    let mut rows: BTreeMap<(String, Option<Os>), Evidence> = BTreeMap::new();
    for (index, (target, report)) in card.targets.iter().enumerate() {
        let Some(arch) = target.arch.as_ref().filter(|arch| !arch.is_family()) else { continue };
        let (level, reason) = level(card, index, rules, gated);
        let key = (arch.to_string(), target.os);
        // Of two targets that differ only in their compute units, the worse one is shown.
        if rows.get(&key).is_none_or(|other| other.level > level) {
            rows.insert(key, Evidence { build: report.build, level, reason });
        }
    }
    let mut add_absent = |arch: &str, os: Option<Os>, build, (level, reason)| {
        if !rows.keys().any(|(known, its)| known == arch && (os.is_none() || os == *its)) {
            rows.insert((arch.to_owned(), os), Evidence { build, level, reason });
        }
    };
    for NamedTarget { target, build, has_code, .. } in &card.gate.named {
        for (arch, &has_code) in has_code {
            add_absent(
                arch,
                target.os,
                *build,
                untested(*build, has_code, "nothing passed on one"),
            );
        }
    }
    for Target { arch, os, .. } in &rules.require {
        if let Some(arch) = arch.as_ref().filter(|arch| !arch.is_family()) {
            let reason = "the gate requires it, and the run had no work for it".to_owned();
            add_absent(arch.as_str(), *os, None, (Level::Nothing, Some(reason)));
        }
    }
    let row = |((arch, os), Evidence { build, level, reason })| SupportRow {
        arch,
        os,
        build,
        build_passing: level >= Level::BuildPassing,
        sanity_tested: level >= Level::SanityTested,
        release_ready: level >= Level::ReleaseReady,
        reason,
    };
    rows.into_iter().filter(|((arch, _), _)| arch != CPU_ARCH).map(row).collect()
}

fn level(
    card: &Scorecard,
    index: usize,
    rules: &GateRules,
    gated: &[GateTarget],
) -> (Level, Option<String>) {
    let (target, report) = &card.targets[index];
    let mut tasks = card.tasks_of(index);
    let stop = |level, why: &str| (level, Some(why.to_owned()));
    if let Some(lacks) = tasks.clone().find_map(|task| task.lacks.as_ref()) {
        return stop(Level::Nothing, lacks);
    }
    let has_code = card.gate.named.iter().filter(|named| named.build == report.build);
    let has_code = has_code
        .filter(|named| named.target.overlaps(target))
        .find_map(|named| *named.has_code.get(target.arch.as_ref()?.as_str())?);
    if card.drill {
        return untested(report.build, has_code, "a drill is no evidence");
    }
    if report.build.is_none() || !tasks.clone().any(|task| task.has_pass) {
        return untested(report.build, has_code, "nothing passed on one");
    }
    if !report.unconfirmed.is_empty() {
        return untested(report.build, has_code, "no independent machine confirmed the results");
    }
    let is_sanity = |task: &TaskScore| rules.sanity.contains(&task.place.suite);
    let is_unsound = |it: &TaskScore| !it.has_pass || it.counts.failed + it.counts.not_run > 0;
    if let Some(task) = tasks.clone().find(|task| is_sanity(task) && is_unsound(task)) {
        return stop(Level::BuildPassing, &format!("the suite {} did not pass", task.place.suite));
    }
    let has_sound_suite = !tasks.clone().all(is_unsound);
    let short = if has_sound_suite { Level::SanityTested } else { Level::BuildPassing };
    let is_builtin = |task: &TaskScore| card.gate.builtin.contains(&task.place.suite);
    if !tasks.any(|task| task.has_pass && !is_sanity(task) && !is_builtin(task)) {
        return stop(short, "only sanity suites and built-in kernels passed");
    }
    if card.summary.tags.selection.is_some() {
        return stop(short, "the run was of only a selection");
    }
    if gated.is_empty() {
        return stop(short, "the gate has not decided on the run");
    }
    let bearing = card.targets.iter().zip(gated).filter(|((other, its), _)| {
        its.build == report.build && (other == target || *other == Target::default())
    });
    let bearing = Vec::from_iter(bearing.map(|(_, gated)| gated));
    if let Some(gated) = bearing.iter().find(|gated| gated.verdict != Verdict::Passed) {
        return (short, Some(gated.reasons.join("; ")));
    }
    for GateTarget { counts, excused, .. } in bearing {
        let all = counts.passed + counts.flaky + excused;
        if *excused > (all / CASES_PER_EXCUSE).max(1) {
            return stop(short, &format!("{excused} of {all} cases were excused and did not pass"));
        }
    }
    (Level::ReleaseReady, None)
}

/// For an architecture whose hardware says nothing, for this reason.
fn untested(build: Option<Digest>, has_code: Option<bool>, why: &str) -> (Level, Option<String>) {
    let (level, reason) = match (build, has_code) {
        (None, _) => (Level::Nothing, "the run had no build for it".to_owned()),
        (_, Some(false)) => (Level::Nothing, "the build lacks device code for it".to_owned()),
        (_, None) => {
            (Level::Nothing, format!("{why}, and no scan has found its code in the build"))
        }
        (_, Some(true)) => (Level::BuildPassing, why.to_owned()),
    };
    (level, Some(reason))
}
