//! What operators can do to a run or a case. Doing any of it twice is the same as doing it once.

use axum::Form;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::response::Redirect;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::{NewBisection, Place, RunSelection};
use serde::Deserialize;

use super::session::Viewer;
use super::show::Text;
use crate::error::{Error, Result};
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

/// Refuses other viewers before their form is read.
pub struct MayRunJobs;

impl<S: Sync> FromRequestParts<S> for MayRunJobs {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<MayRunJobs> {
        parts
            .extensions
            .get::<Viewer>()
            .unwrap_or(&Viewer::OFFLINE)
            .must_be(SUBMITTERS)
            .map(|_| MayRunJobs)
    }
}

pub async fn cancel(
    State(services): Shared,
    _: MayRunJobs,
    Path(id): Path<RunId>,
) -> Result<Redirect> {
    services.runs.cancel(&id).await?;
    Ok(Redirect::to(&format!("/runs/{id}")))
}

pub async fn retry(
    State(services): Shared,
    _: MayRunJobs,
    Path(id): Path<RunId>,
) -> Result<Redirect> {
    Ok(Redirect::to(&format!("/runs/{}", services.runs.retry_once(id).await?)))
}

pub async fn bisect(
    State(services): Shared,
    _: MayRunJobs,
    Path(id): Path<RunId>,
    Form(form): Form<CaseForm>,
) -> Result<Redirect> {
    let place = form.place(&services, &id).await?;
    let new = NewBisection { place, case: form.name, budget_seconds: BISECTION_SECONDS };
    services.bisections.start(&id, new).await?;
    Ok(Redirect::to(&format!("/runs/{id}#bisections")))
}

pub async fn repeat(
    State(services): Shared,
    _: MayRunJobs,
    Path(id): Path<RunId>,
    Form(form): Form<CaseForm>,
) -> Result<Redirect> {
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
