//! A run as people name it: by its id, by a part of that, or as `last`.

use std::str::FromStr;

use gfxfarm_jobs::id::{InvalidName, RunId};
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::RunQuery;

use crate::exit::{Failure, Result};
use crate::farm::Farm;

/// `20261225-3fa9c1d27b`.
const ID_BYTES: usize = 19;
const RUNS_NAMED: usize = 5;

#[derive(Clone)]
pub struct RunName(RunId);

impl FromStr for RunName {
    type Err = InvalidName;

    fn from_str(text: &str) -> std::result::Result<RunName, InvalidName> {
        text.parse().map(RunName)
    }
}

impl RunName {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub async fn find(&self, farm: &Farm) -> Result<RunId> {
        self.find_in_job(farm, None).await
    }

    pub async fn find_in_job(&self, farm: &Farm, job: Option<String>) -> Result<RunId> {
        if self.as_str().len() >= ID_BYTES {
            return Ok(self.0.clone());
        }
        let is_last = self.as_str() == "last";
        let part = (!is_last).then(|| self.as_str().to_owned());
        let mut pages = farm.client.runs(RunQuery { before: None, job, part });
        let mut found = Vec::new();
        while found.len() <= RUNS_NAMED
            && let Some(page) = pages.next().await?
        {
            // Nobody who says `last` means a run that the controller made for itself.
            let meant = page.into_iter().filter(|run| !(is_last && run.tags.experiment));
            found.extend(meant.map(|summary| summary.run));
            if is_last && !found.is_empty() {
                return Ok(found.swap_remove(0));
            }
        }
        match found.as_slice() {
            [] if is_last => Err(Failure::input("there is no run yet")),
            [] => Err(Failure::input(format_args!("there is no run {}", self.0))),
            [only] => Ok(only.clone()),
            several => Err(Failure::input(format_args!(
                "{} is part of several runs' ids, among them {}",
                self.0,
                list(several.iter().take(RUNS_NAMED))
            ))),
        }
    }
}
