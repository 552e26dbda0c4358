//! `gfxfarm matrix`: how far a run's evidence takes each architecture and operating system.

use crate::exit::{Exit, Result};
use crate::farm::{Connection, Farm};
use crate::output::note;
use crate::report::{AnswerFlags, decision, markdown};
use crate::run_name::RunName;

#[derive(clap::Args)]
pub struct Matrix {
    run: RunName,
    #[command(flatten)]
    answer: AnswerFlags,
    #[command(flatten)]
    connection: Connection,
}

impl Matrix {
    pub async fn run(self) -> Result {
        let answer = self.answer.open()?;
        let ask = async |farm: &Farm| {
            let run = self.run.find(farm).await?;
            farm.require_ended(&run).await?;
            farm.client.support_matrix(&run).await
        };
        let rows = self.connection.with(ask).await?;
        if rows.is_empty() {
            note("The matrix has no rows, since the run names no GPU architecture and used none");
        }
        answer.write(&rows, decision::matrix(&rows), || markdown::matrix(&rows))?;
        Ok(Exit::Success)
    }
}
