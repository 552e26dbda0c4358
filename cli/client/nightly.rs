//! Channels, schedules, the gate, histories and retention.

use gfxfarm_jobs::id::{ChannelName, RunId, ScheduleName};
use gfxfarm_jobs::wire::{
    BuildQuery, CaseHistory, ChannelBuild, CompareQuery, Comparison, GateReport, GateRequest,
    HistoryQuery, NewPublication, NewSchedule, Prune, Pruned, Publication, RunSummary,
    ScheduleSummary, SubmittedBuild, SupportRow,
};

use super::Client;
use crate::exit::Result;

impl Client {
    /// Each channel's newest build.
    pub async fn channels(&self) -> Result<Vec<Publication>> {
        Ok(self.http.get("/v1/channels").await?)
    }

    pub async fn builds_of(&self, channel: &ChannelName) -> Result<Vec<ChannelBuild>> {
        self.require_lines("listing a channel's builds").await?;
        Ok(self.http.get(&format!("/v1/channels/{channel}")).await?)
    }

    /// Takes `CHANNEL@VERSION` or a digest.
    pub async fn find_build(&self, name: &str) -> Result<SubmittedBuild> {
        self.require_lines("naming a published build").await?;
        Ok(self.http.query("/v1/builds", &BuildQuery { name: name.to_owned() }).await?)
    }

    pub async fn publish(
        &self,
        channel: &ChannelName,
        new: &NewPublication,
    ) -> Result<Publication> {
        Ok(self.http.post(&format!("/v1/channels/{channel}"), new).await?)
    }

    pub async fn schedules(&self) -> Result<Vec<ScheduleSummary>> {
        Ok(self.http.get("/v1/schedules").await?)
    }

    pub async fn add_schedule(&self, new: &NewSchedule) -> Result<ScheduleSummary> {
        Ok(self.http.post("/v1/schedules", new).await?)
    }

    pub async fn remove_schedule(&self, name: &ScheduleName) -> Result<()> {
        Ok(self.http.post(&format!("/v1/schedules/{name}/remove"), &()).await?)
    }

    pub async fn run_schedule_now(&self, name: &ScheduleName) -> Result<RunId> {
        let new: RunSummary = self.http.post(&format!("/v1/schedules/{name}/run-now"), &()).await?;
        Ok(new.run)
    }

    pub async fn gate(&self, run: &RunId, request: &GateRequest) -> Result<GateReport> {
        Ok(self.http.post(&format!("/v1/runs/{run}/gate"), request).await?)
    }

    /// Records no decision and starts no measurement.
    pub async fn gate_dry_run(&self, run: &RunId, request: &GateRequest) -> Result<GateReport> {
        Ok(self.http.post(&format!("/v1/runs/{run}/gate/rehearse"), request).await?)
    }

    pub async fn support_matrix(&self, run: &RunId) -> Result<Vec<SupportRow>> {
        Ok(self.http.get(&format!("/v1/runs/{run}/support")).await?)
    }

    pub async fn compare(&self, query: &CompareQuery) -> Result<Comparison> {
        Ok(self.http.query("/v1/compare", query).await?)
    }

    pub async fn history(&self, query: &HistoryQuery) -> Result<Vec<CaseHistory>> {
        Ok(self.http.query("/v1/history", query).await?)
    }

    pub async fn set_pinned(&self, run: &RunId, is_pinned: bool) -> Result<()> {
        let action = if is_pinned { "pin" } else { "unpin" };
        Ok(self.http.post(&format!("/v1/runs/{run}/{action}"), &()).await?)
    }

    pub async fn prune(&self, request: &Prune) -> Result<Pruned> {
        Ok(self.http.post("/v1/prune", request).await?)
    }
}
