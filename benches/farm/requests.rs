//! Requests made straight to a controller, so that no process's start is in their times.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use gfxfarm_agent::client::Client;
use gfxfarm_jobs::wire::{DeviceSummary, RunStatus, RunSummary};
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

use crate::harness::Farm;
use crate::timed;

const SAMPLE_EVERY: Duration = Duration::from_millis(20);

struct Api {
    client: Client,
    runtime: Runtime,
}

impl Api {
    fn of(farm: &Farm) -> Api {
        let client = Client::new(&farm.url, &farm.token).unwrap();
        Api { client, runtime: Runtime::new().unwrap() }
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> T {
        self.runtime.block_on(self.client.get(path)).unwrap()
    }
}

/// Follows a run as `submit --wait` does, for as long as its job allows.
pub fn await_end(farm: &Farm, run: &str) -> RunSummary {
    let (api, mut news_seen) = (Api::of(farm), 0);
    loop {
        let status: RunStatus = api.get(&format!("/v1/runs/{run}?after={news_seen}&wait=1"));
        if status.summary.verdict.is_some() {
            return status.summary;
        }
        news_seen = status.news_end;
    }
}

/// The most seconds for which the controller's writer held a request while `work` went on.
pub fn longest_wait<T>(farm: &Farm, work: impl FnOnce() -> T) -> (f64, T) {
    let api = Api::of(farm);
    let sample = move || timed(|| api.get::<Vec<DeviceSummary>>("/v1/devices")).0;
    let (working, work_ended) = channel::<()>();
    let sampler = std::thread::spawn(move || {
        let mut longest = sample();
        while work_ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
            longest = longest.max(sample());
        }
        longest.max(sample())
    });
    let result = work();
    drop(working);
    (sampler.join().unwrap(), result)
}
