//! `gfxfarm matrix`: how far a run's evidence takes each architecture and operating system.

use gfxfarm_jobs::id::RunId;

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
            farm.require_ended(&self.run).await?;
            farm.client.support_matrix(&self.run).await
        };
        let rows = self.connection.with(ask).await?;
        answer.write(&rows, decision::matrix(&rows), || markdown::matrix(&rows))?;
        Ok(Exit::Success)
    }
}
