//! Starts experiments, each as a run of its own.

use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::id::RunId;

use crate::error::{Error, Result};
use crate::policy::farm::NewRun;
use crate::policy::model::Plan;
use crate::policy::plan::Experiment;
use crate::store::{Blobs, Store};
use crate::system::now;
use crate::writer::WriterHandle;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Together,
    /// Each waits for the one before it to end.
    InTurn,
}

pub struct Experiments {
    store: Store,
    blobs: Blobs,
    writer: WriterHandle,
}

impl Experiments {
    pub fn new(store: &Store, blobs: &Blobs, writer: &WriterHandle) -> Experiments {
        Experiments { store: store.clone(), blobs: blobs.clone(), writer: writer.clone() }
    }

    /// Opens them together, apart from any whose run exists already.
    pub async fn start(&self, experiments: Vec<(RunId, Experiment)>, order: Order) -> Result<()> {
        let (mut runs, mut previous) = (Vec::new(), None);
        for (id, experiment) in experiments {
            let after = previous.replace(id.clone()).filter(|_| order == Order::InTurn);
            if self.store.find_run(&id).await?.is_none() {
                let plan = experiment.plan(&self.store_listings(&experiment).await?);
                runs.push(NewRun::submitted(id, Plan { after, ..plan }, now())?);
            }
        }
        let open = self.writer.call(|farm, now| {
            for run in runs {
                farm.open(run, now);
            }
        });
        open.await
    }

    async fn store_listings(&self, experiment: &Experiment) -> Result<Vec<Digest>> {
        let mut digests = Vec::new();
        for listing in Vec::from_iter(experiment.listings()) {
            let packed = blob::pack(&listing).map_err(Error::damaged)?;
            // The same bytes may be there already, unused and about to be pruned.
            self.store.note_wanted(Digest::of(&packed)).await?;
            digests.push(self.blobs.put(packed).await?);
        }
        Ok(digests)
    }
}
