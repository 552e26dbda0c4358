//! What operators can do to a run or a case. Doing any of it twice is the same as doing it once.

use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::{Extension, Form};
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{NewBisection, Place, RunSelection};
use serde::Deserialize;

use super::session::Viewer;
use super::show::Text;
use crate::error::Result;
use crate::http::access::SUBMITTERS;
use crate::http::state::Shared;
use crate::policy::model::Refused;
use crate::services::Services;

/// As `gfxfarm bisect` has by default.
const BISECTION_SECONDS: u64 = 12 * 3600;

#[derive(Deserialize)]
pub struct CaseForm {
    name: String,
    origin: String,
    /// For a repeat.
    times: Option<u32>,
}

pub async fn cancel(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
) -> Result<Redirect> {
    viewer.must_be(SUBMITTERS)?;
    services.runs.cancel(&id).await?;
    Ok(Redirect::to(&format!("/runs/{id}")))
}

pub async fn retry(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
) -> Result<Redirect> {
    viewer.must_be(SUBMITTERS)?;
    Ok(Redirect::to(&format!("/runs/{}", services.runs.retry_once(id).await?)))
}

pub async fn bisect(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Form(form): Form<CaseForm>,
) -> Result<Redirect> {
    viewer.must_be(SUBMITTERS)?;
    let place = form.place(&services, &id).await?;
    let new = NewBisection { place, case: form.name, budget_seconds: BISECTION_SECONDS };
    services.bisections.start(&id, new).await?;
    Ok(Redirect::to(&format!("/runs/{id}#bisections")))
}

pub async fn repeat(
    State(services): Shared,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<RunId>,
    Form(form): Form<CaseForm>,
) -> Result<Redirect> {
    viewer.must_be(SUBMITTERS)?;
    let Place { suite, target, .. } = form.place(&services, &id).await?;
    let name =
        form.name.parse().map_err(|why| Refused::Invalid(format!("the case's name: {why}")))?;
    let selection = RunSelection {
        suites: vec![suite],
        patterns: vec![name],
        targets: target.parse().into_iter().collect(),
        devices: Vec::new(),
        repeat: Some(form.times.unwrap_or(1)),
    };
    Ok(Redirect::to(&format!("/runs/{}", services.runs.repeat(&id, selection).await?)))
}

impl CaseForm {
    async fn place(&self, services: &Services, run: &RunId) -> Result<Place> {
        let mut places =
            services.results.scorecard(run).await?.tasks.into_iter().map(|it| it.place);
        let unknown =
            || Refused::Unknown(format!("run {run} has no {}", self.origin.line())).into();
        places.find(|place| place.to_string() == self.origin).ok_or_else(unknown)
    }
}
