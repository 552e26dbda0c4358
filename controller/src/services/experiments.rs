//! Starts experiments, each as a run of its own.

use gfxfarm_jobs::id::RunId;

use crate::error::Result;
use crate::policy::farm::NewRun;
use crate::policy::model::Plan;
use crate::store::Store;
use crate::system::now;
use crate::writer::WriterHandle;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Together,
    /// Each waits for the one before it to end.
    InTurn,
}

#[derive(Clone)]
pub struct Experiments {
    store: Store,
    writer: WriterHandle,
}

impl Experiments {
    pub fn new(store: &Store, writer: &WriterHandle) -> Experiments {
        Experiments { store: store.clone(), writer: writer.clone() }
    }

    /// Opens them together, apart from any whose run exists already.
    pub async fn start(&self, experiments: Vec<(RunId, Plan)>, order: Order) -> Result<()> {
        let (mut runs, mut previous) = (Vec::new(), None);
        for (id, plan) in experiments {
            let after = previous.replace(id.clone()).filter(|_| order == Order::InTurn);
            if self.store.find_run(&id).await?.is_none() {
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
}
