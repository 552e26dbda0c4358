//! `gfxfarm matrix`: how far a run's evidence takes each architecture and operating system.

use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::wire::SupportRow;

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::report::{AnswerFlags, decision, markdown};

#[derive(clap::Args)]
pub struct Matrix {
    run: RunId,
    #[command(flatten)]
    answer: AnswerFlags,
    #[command(flatten)]
    connection: Connection,
}

impl Matrix {
    pub async fn run(self) -> Result {
        let answer = self.answer.open()?;
        let ask = async |farm: &Farm| {
            farm.insist_on_end(&self.run).await?;
            Ok(farm.client.get(&format!("/v1/runs/{}/support", self.run)).await?)
        };
        let rows: Vec<SupportRow> = self.connection.with(ask).await?;
        answer.write(&rows, decision::matrix(&rows), || markdown::matrix(&rows))?;
        Ok(Exit::Success)
    }
}
