//! Speed-ups between two runs or two variants, by case and by model.

use std::collections::BTreeMap;

use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{CaseSpeedup, Comparison, ModelSpeedup, Place, StatusChange};

use super::scorecard::{Results, paired};
use crate::policy::model::Refused;

/// A run, or only its suites of one variant.
pub type Side<'a> = (&'a Results, Option<&'a str>);

pub fn compare(before: Side, after: Side) -> Result<Comparison, Refused> {
    if before.1.is_some() != after.1.is_some() {
        return Err(Refused::Invalid("name a variant for both sides, or for neither".into()));
    }
    let mut tasks: BTreeMap<_, [Option<usize>; 2]> = BTreeMap::new();
    for (index, side) in [before, after].into_iter().enumerate() {
        for task in tasks_of(side)? {
            let (card, its) = (&side.0.card, &side.0.card.tasks[task]);
            let variant = its.place.variant.clone().filter(|_| side.1.is_none());
            let key = (Place { variant, ..its.place.clone() }, &its.part, card.rank(task));
            tasks.entry(key).or_default()[index] = Some(task);
        }
    }
    let (before, after) = (before.0, after.0);
    let mut comparison = Comparison::default();
    for ((place, ..), [earlier, later]) in tasks {
        let mut models: BTreeMap<_, Vec<([f64; 2], f64)>> = BTreeMap::new();
        for (name, old, new) in paired(Some(before).zip(earlier), Some(after).zip(later)) {
            let [was, is] = [old, new].map(|score| score.map(|score| score.status));
            if was != is {
                let (place, name) = (place.clone(), name.to_owned());
                comparison.statuses.push(StatusChange { place, name, before: was, after: is });
            }
            let old = old.and_then(|score| before.card.timed(score));
            match (old, new.and_then(|score| after.card.timed(score))) {
                (None, None) => {}
                (Some((pool, old)), Some((same_pool, new))) if pool == same_pool => {
                    let times = [old.kernel_ms, new.kernel_ms];
                    // One weight for both sides, of which a run of the first release has none.
                    let sides = [(before, earlier), (after, later)].into_iter();
                    let counts = sides.filter_map(|(run, task)| Some(run.occurrences(task?, name)));
                    let weight = f64::from(counts.max().unwrap_or(1));
                    models.entry((pool, &new.model)).or_default().push((times, weight));
                    comparison.cases.push(CaseSpeedup {
                        place: place.clone(),
                        name: name.to_owned(),
                        before_ms: old.kernel_ms,
                        after_ms: new.kernel_ms,
                        speedup: old.kernel_ms / new.kernel_ms,
                        before_solver: old.solver.clone(),
                        after_solver: new.solver.clone(),
                    });
                }
                _ => comparison.unpaired += 1,
            }
        }
        comparison.models.extend(models.into_iter().map(|((pool, model), times)| {
            let [before_ms, after_ms] =
                [0, 1].map(|side| times.iter().map(|(ms, weight)| ms[side] * weight).sum());
            let logs: f64 = times.iter().map(|([before, after], _)| (before / after).ln()).sum();
            ModelSpeedup {
                place: place.clone(),
                device_model: pool.to_string(),
                model: model.clone(),
                cases: times.len() as u64,
                before_ms,
                after_ms,
                speedup: before_ms / after_ms,
                geometric_mean: (logs / times.len() as f64).exp(),
            }
        }));
    }
    comparison.cases.sort_by(|a, b| a.speedup.total_cmp(&b.speedup));
    Ok(comparison)
}

fn tasks_of((results, variant): Side) -> Result<Vec<usize>, Refused> {
    let variants = results.card.tasks.iter().map(|task| task.place.variant.as_deref());
    let wanted =
        variants.clone().enumerate().filter(|&(_, own)| variant.is_none() || own == variant);
    let tasks = Vec::from_iter(wanted.map(|(task, _)| task));
    match variant.filter(|_| tasks.is_empty()) {
        None => Ok(tasks),
        Some(variant) => {
            let known = list(variants.flatten().collect::<std::collections::BTreeSet<_>>());
            let (run, known) =
                (&results.card.summary.run, if known.is_empty() { "none" } else { &known });
            Err(Refused::Invalid(format!("run {run} has no variant {variant}; it has {known}")))
        }
    }
}
