//! Gives a line to each run that was stored before there were any.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::job::Vars;
use gfxfarm_jobs::wire::Publication;

use super::all::Services;
use crate::error::Result;
use crate::policy::model::{LinePlace, Time};

/// Must come before the writer starts.
pub async fn place_older_runs(services: &Services) -> Result<()> {
    for run in services.store.unplaced_runs().await? {
        let (builds, set) = match builds_and_variables(services, &run).await {
            Err(error) if error.damage().is_some() => Default::default(),
            read => read?,
        };
        services.store.place(&run, &LinePlace::of(&builds, &set), &builds).await?;
    }
    Ok(())
}

async fn builds_and_variables(
    services: &Services,
    run: &RunId,
) -> Result<(Vec<Publication>, Vars)> {
    let Services { store, journals, channels, .. } = services;
    let (digests, set, retry_of): (Vec<_>, _, _) = if store.run(run).await?.is_scored {
        let card = store.scorecard(run).await?;
        (card.targets.iter().filter_map(|(_, it)| it.build).collect(), card.set, card.retry_of)
    } else {
        let plan = journals.plan(run).await?;
        let builds = plan.targets.iter().filter_map(|it| Some(it.build.as_ref()?.digest()));
        (builds.collect(), plan.set.clone(), None)
    };
    let known = match retry_of {
        Some(from) => {
            store.note_retry(run, &from).await?;
            store.builds_of_run(&from).await?
        }
        None => store.builds_of_slot(run).await?,
    };
    if !known.is_empty() {
        return Ok((known, set));
    }
    let summary = store.summary(run).await?;
    Ok((channels.identify(&summary.job, &digests, Time(summary.submitted_at)).await?, set))
}
