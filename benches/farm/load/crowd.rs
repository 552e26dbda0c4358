//! The load generator: agents that make the requests of real ones, and run nothing.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gfxfarm_agent::client::{Client, Error};
use gfxfarm_jobs::blob::{self, Digest};
use gfxfarm_jobs::device::{DeviceInfo, Os};
use gfxfarm_jobs::id::LeaseId;
use gfxfarm_jobs::result::{CaseIndex, Details, Outcome};
use gfxfarm_jobs::selection::Selection;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::{
    Close, Condition, End, Evidence, EvidenceRef, Execution, Lease, Notes, Order, Orders, PROTOCOL,
    ProcessLog, Progress, Receipt, ShardLog, Work,
};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, watch};

use crate::harness::Farm;

/// As many as a real agent keeps of a program's output, at two lines a case.
const CASES_LOGGED: usize = 1200;
const RESULTS_PER_REPORT: usize = 2000;
/// An agent that reports has a second connection, and both ends have a limit on open files.
const REPORTING_AT_ONCE: usize = 500;
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Script {
    pub agents: usize,
    pub arch: &'static str,
    /// How many cases any suite turns out to have.
    pub cases: usize,
    /// What a case is said to have taken, which decides the size of shards.
    pub seconds: fn(CaseIndex) -> f32,
    /// Whether a case gives a wrong result, on every attempt.
    pub fails: fn(CaseIndex) -> bool,
}

pub struct Crowd {
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    script: Script,
    client: Client,
    listing: Digest,
    /// How often the crowd has connected; `None` while it is cut off.
    wave: watch::Sender<Option<u32>>,
    may_finish: watch::Sender<bool>,
    reporting: Semaphore,
    tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub leased: AtomicUsize,
    pub finished: AtomicUsize,
    /// Orders to stop, and reports that came too late.
    pub revoked: AtomicUsize,
    /// From asking for the next shard to having it.
    pub waits: Mutex<Vec<Duration>>,
    /// The first lease of cases, and the latest acknowledgement.
    pub span: Mutex<Option<(Instant, Instant)>>,
}

impl Crowd {
    /// They all connect at once, and leave without a word when this is dropped.
    pub fn gather(farm: &Farm, script: Script) -> Crowd {
        let runtime = Runtime::new().unwrap();
        let client = Client::new(&farm.url, &farm.new_token("lab")).unwrap();
        let names = (0..script.cases as CaseIndex).map(name).collect();
        let listing = blob::pack(&Listing { names, ..Listing::default() }).unwrap();
        let shared = Arc::new(Shared {
            script,
            listing: runtime.block_on(client.put_bytes(listing)).unwrap(),
            client,
            wave: watch::Sender::new(Some(0)),
            may_finish: watch::Sender::new(true),
            reporting: Semaphore::new(REPORTING_AT_ONCE),
            tally: Tally::default(),
        });
        for number in 0..script.agents {
            runtime.spawn(Agent { shared: shared.clone(), number, turn: 0 }.serve());
        }
        Crowd { shared, _runtime: runtime }
    }

    pub fn tally(&self) -> &Tally {
        &self.shared.tally
    }

    pub fn let_shards_finish(&self, may_finish: bool) {
        self.shared.may_finish.send_replace(may_finish);
    }

    pub fn disconnect(&self) {
        self.shared.wave.send_replace(None);
    }

    /// The polls carry the label `wave-N`, by which to tell who has got through.
    pub fn connect(&self, wave: u32) {
        self.shared.wave.send_replace(Some(wave));
    }
}

struct Agent {
    shared: Arc<Shared>,
    number: usize,
    turn: u64,
}

impl Agent {
    async fn serve(mut self) {
        let shared = self.shared.clone();
        let mut previous: Option<Box<Lease>> = None;
        loop {
            let asked = Instant::now();
            let lease = loop {
                if let Order::Work(lease) = self.order(Condition::Ready).await {
                    break lease;
                }
            };
            // Before that, the wait was for a run to be submitted and listed.
            if previous
                .is_some_and(|it| it.id.run == lease.id.run && matches!(it.work, Work::Run { .. }))
            {
                shared.tally.waits.lock().unwrap().push(asked.elapsed());
            }
            tokio::select! {
                () = self.vouch_for(&lease.id) => {}
                () = shared.carry_out(&lease) => {}
            }
            previous = Some(lease);
        }
    }

    async fn vouch_for(&mut self, lease: &LeaseId) {
        let mut stopping = false;
        loop {
            let order = self.order(Condition::Busy { lease: lease.clone(), stopping }).await;
            // The run may end before the answer to its last report arrives.
            if matches!(order, Order::Stop(_)) {
                stopping = true;
                let is_early = !*self.shared.may_finish.borrow();
                self.shared.tally.revoked.fetch_add(is_early.into(), Relaxed);
            }
        }
    }

    async fn order(&mut self, condition: Condition) -> Order {
        let Shared { script, client, wave, .. } = &*self.shared;
        let info = DeviceInfo {
            id: "0000:03:00.0".into(),
            arch: script.arch.into(),
            compute_units: 64,
            memory_bytes: 16 << 30,
        };
        let mut waves = wave.subscribe();
        loop {
            let wave = waves.wait_for(Option::is_some).await.unwrap().unwrap();
            self.turn += 1;
            let poll = json!({
                "protocol": PROTOCOL, "agent": format!("{}-{:05}", script.arch, self.number),
                "identity": self.number, "instance": 1, "turn": self.turn, "os": Os::Linux,
                "labels": [format!("wave-{wave}")], "devices": [{"info": info, "condition": condition}],
            });
            let orders = tokio::select! {
                orders = insist(|| client.post::<Orders>("/v1/agent/poll", &poll)) => orders,
                _ = waves.changed() => continue,
            };
            if let Some((_, order)) = orders.orders.into_iter().next() {
                return order;
            }
        }
    }
}

impl Shared {
    async fn carry_out(&self, lease: &Lease) {
        let Work::Run { cases, .. } = &lease.work else {
            return self.report(lease, 0, Vec::new(), Some(End::Listed(self.listing).into())).await;
        };
        let (tally, now) = (&self.tally, Instant::now());
        tally.span.lock().unwrap().get_or_insert((now, now));
        tally.leased.fetch_add(1, Relaxed);
        self.may_finish.subscribe().wait_for(|&may| may).await.unwrap();
        let _turn = self.reporting.acquire().await.unwrap();

        let results = Vec::from_iter(cases.iter().map(|case| (case, self.execute(case))));
        let pages = results.len().div_ceil(RESULTS_PER_REPORT) as u32;
        for (sequence, page) in (0..).zip(results.chunks(RESULTS_PER_REPORT)) {
            let close = match sequence + 1 == pages {
                true => Some(self.close(lease, cases, &results).await),
                false => None,
            };
            let page = self.with_evidence(page.to_vec()).await;
            self.report(lease, sequence, page, close).await;
        }
        tally.finished.fetch_add(1, Relaxed);
        tally.span.lock().unwrap().as_mut().unwrap().1 = Instant::now();
    }

    fn execute(&self, case: CaseIndex) -> Execution {
        let seconds = (self.script.seconds)(case);
        if !(self.script.fails)(case) {
            return Execution::new(Outcome::Passed, seconds, Notes::default());
        }
        let reason = format!(
            "conv_common.hpp:412: Expected: (error) < (threshold), actual: 0.{case} vs 0.001"
        );
        Execution::new(Outcome::Failed, seconds, Details::because(reason).into())
    }

    /// Uploads the output of a report's failures as one blob, and points each of them at its own.
    async fn with_evidence(
        &self,
        mut results: Vec<(CaseIndex, Execution)>,
    ) -> Vec<(CaseIndex, Execution)> {
        let failures = results.iter().filter(|(_, result)| result.notes.is_some());
        let evidence = Vec::from_iter(failures.map(|(case, result)| Evidence {
            output: output(*case, result),
            ..Evidence::default()
        }));
        if evidence.is_empty() {
            return results;
        }
        let packed = blob::pack(&evidence).unwrap();
        let blob = insist(|| self.client.put_bytes(packed.clone())).await;
        let notes = results.iter_mut().filter_map(|(_, result)| result.notes.as_mut());
        for (index, notes) in (0..).zip(notes) {
            notes.evidence = Some(EvidenceRef { blob, index });
        }
        results
    }

    /// Uploads a log of the shard's own, as googletest would have written it.
    async fn close(
        &self,
        lease: &Lease,
        cases: &Selection,
        results: &[(CaseIndex, Execution)],
    ) -> Close {
        let lines = results.iter().take(CASES_LOGGED).map(|(case, result)| output(*case, result));
        let process = ProcessLog {
            command: Default::default(),
            cases: cases.clone(),
            output: lines.collect(),
        };
        let log = ShardLog {
            work: lease.id.to_string(),
            processes: vec![process],
            ..ShardLog::default()
        };
        let log = blob::pack(&log).unwrap();
        let log = insist(|| self.client.put_bytes(log.clone())).await;
        Close { log: Some(log), startup_seconds: Some(1.0), ..End::Ran.into() }
    }

    async fn report(
        &self,
        lease: &Lease,
        sequence: u32,
        results: Vec<(CaseIndex, Execution)>,
        close: Option<Close>,
    ) {
        let progress =
            Progress { lease: lease.id.clone(), sequence, results, in_flight: None, close };
        let receipt: Receipt = insist(|| self.client.post("/v1/agent/progress", &progress)).await;
        self.tally.revoked.fetch_add((receipt == Receipt::LeaseGone).into(), Relaxed);
    }
}

async fn insist<T, F: Future<Output = Result<T, Error>>>(request: impl Fn() -> F) -> T {
    loop {
        match request().await {
            Ok(answer) => return answer,
            Err(error) if error.is_transient() => tokio::time::sleep(RETRY_AFTER).await,
            Err(error) => panic!("the controller refuses the generator: {error}"),
        }
    }
}

fn output(case: CaseIndex, result: &Execution) -> String {
    let (name, ms) = (name(case), (result.seconds * 1e3).round());
    match result.reason() {
        None => format!("[ RUN      ] {name}\n[       OK ] {name} ({ms} ms)\n"),
        Some(reason) => format!("[ RUN      ] {name}\n{reason}\n[  FAILED  ] {name} ({ms} ms)\n"),
    }
}

pub fn name(case: CaseIndex) -> String {
    format!("Full/GPU_Solver{}_FP32.Forward/{}", case / 500, case % 500)
}
