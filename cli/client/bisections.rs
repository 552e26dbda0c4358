//! Starting, following and cancelling bisections.

use gfxfarm_jobs::id::{BisectionId, RunId};
use gfxfarm_jobs::wire::{Bisection, NewBisection};

use super::{Client, http};
use crate::exit::Result;

impl Client {
    pub async fn bisect(&self, run: &RunId, new: &NewBisection) -> Result<Bisection> {
        Ok(self.http.post(&format!("/v1/runs/{run}/bisections"), new).await?)
    }

    pub async fn bisections(&self, run: &RunId) -> Result<Vec<Bisection>> {
        match self.http.get(&format!("/v1/runs/{run}/bisections")).await {
            // The first release's controller has none.
            Err(error) if error.status() == Some(404) => Ok(Vec::new()),
            answer => Ok(answer?),
        }
    }

    /// The error tells whether to try again.
    pub async fn bisection(&self, id: &BisectionId) -> std::result::Result<Bisection, http::Error> {
        self.http.get(&format!("/v1/bisections/{id}")).await
    }

    pub async fn cancel_bisection(&self, id: &BisectionId) -> Result<Bisection> {
        Ok(self.http.post(&format!("/v1/bisections/{id}/cancel"), &()).await?)
    }
}
