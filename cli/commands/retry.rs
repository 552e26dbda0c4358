//! `gfxfarm retry`: a new run that inherits what passed.

use std::num::NonZeroU8;

use super::submit::Waiting;
use crate::exit::Result;
use crate::farm::{Connection, Farm};
use crate::interrupt;
use crate::local::{self, Fleet, LocalFarm};
use crate::output::Stream;
use crate::run_name::RunName;

#[derive(clap::Args)]
#[command(mut_arg("cpu_agents", |flag| flag.requires("state")))]
pub struct Retry {
    run: RunName,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    fleet: Fleet,
}

impl Retry {
    pub async fn run(mut self) -> Result {
        let Some(state) = &self.connection.state else {
            let reports = self.waiting.open()?;
            let farm = self.connection.service.connect()?;
            let run = self.run.find(&farm).await?;
            return self.waiting.start(&farm, reports, farm.client.retry(&run)).await;
        };
        let (reports, stop) = (self.waiting.reports.open(Stream::Out)?, interrupt::token()?);
        let local = LocalFarm::open(Some(local::existing(state)?)).await?;
        let work = async |local: &mut LocalFarm| {
            let run = self.run.find(local.farm()).await?;
            let report = local.farm().client.report(&run).await?.head;
            if self.fleet.cpu_agents.is_none() && report.is_cpu_only() {
                self.fleet.cpu_agents = Some(NonZeroU8::MIN);
            }
            let submit = async |farm: &Farm| farm.client.retry(&run).await;
            local.run_to_end(&self.fleet, false, reports, &stop, submit).await
        };
        local.with(work).await
    }
}
