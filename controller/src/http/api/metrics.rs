//! Prometheus metrics. All are gauges read from the shared state at each scrape, so a restart
//! resets nothing and every controller of a farm gives the same figures.

use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::wire::{DeviceState, DeviceSummary, Usage};
use prometheus::{GaugeVec, Opts, Registry, TEXT_FORMAT, TextEncoder};

use crate::error::{Error, Result};
use crate::http::state::Shared;
use crate::policy::dispatch::{Activity, OpenWork, open_work};
use crate::policy::model::Time;
use crate::policy::results::{LineRun, leading_line};
use crate::system::now;

const DAY: Duration = Duration::from_secs(24 * 3600);
const RUNS_OF_A_LINE: u32 = 10;
const VERDICTS: [Verdict; 3] = [Verdict::Passed, Verdict::Inconclusive, Verdict::Failed];
const ACTIVITIES: [(Activity, &str); 4] = [
    (Activity::Running, "running"),
    (Activity::Queued, "queued"),
    (Activity::Stalled, "stalled"),
    (Activity::Blocked, "blocked"),
];

/// Gives Prometheus's metrics.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
pub async fn scrape(State(services): Shared) -> Result<impl IntoResponse> {
    let look = services.writer.call(|farm, now| {
        let held = farm.fleet().devices().filter(|(_, it)| it.quarantined_until().is_some());
        let strikes = Vec::from_iter(held.map(|(name, device)| (name, device.strikes())));
        let work = farm.read_runs(|run| open_work(run, farm.fleet(), now)).into_iter().flatten();
        let ages = farm.read_runs(|run| now.since(run.submitted()));
        (farm.fleet().summaries(), strikes, Vec::from_iter(work), ages)
    });
    let (devices, strikes, work, ages) = look.await?;
    let metrics = Metrics::default();
    metrics.devices(&devices);
    let gauge =
        metrics.gauge("quarantine_strikes", "Quarantines in a row of a held device", &["device"]);
    for (device, strikes) in strikes {
        gauge.with_label_values(&[device.to_string()]).set(strikes.into());
    }
    metrics.work(&work, &ages);
    let yesterday = Time(now().0.saturating_sub(DAY.as_millis() as u64));
    metrics.runs(&services.store.ended_in_lines(RUNS_OF_A_LINE, yesterday).await?, yesterday);
    metrics.usage(&services.store.usage(yesterday).await?);
    let gauge =
        metrics.gauge("last_slot_missed", "1 if its latest slot had a problem", &["schedule"]);
    for name in services.store.schedules().await?.into_iter().map(|stored| stored.schedule.name) {
        let is_missed =
            services.store.slots(&name).await?.first().is_some_and(|it| it.problem.is_some());
        gauge.with_label_values(&[name.as_str()]).set(is_missed.into());
    }
    let text = TextEncoder.encode_to_string(&metrics.0.gather()).map_err(Error::damaged)?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text))
}

#[derive(Default)]
struct Metrics(Registry);

impl Metrics {
    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        let gauge = GaugeVec::new(Opts::new(name, help).namespace("gfxfarm"), labels);
        let gauge = gauge.expect("the names in this file are valid");
        self.0.register(Box::new(gauge.clone())).expect("the names in this file differ");
        gauge
    }

    /// Here and below every state gets a sample, so that an alert can compare with zero.
    fn devices(&self, devices: &[DeviceSummary]) {
        let gauge = self.gauge("devices", "Devices in each state", &["arch", "os", "state"]);
        for device in devices {
            for state in DeviceState::ALL {
                let labels = [device.arch.clone(), device.os.to_string(), state.to_string()];
                gauge.with_label_values(&labels).add((state == device.state).into());
            }
        }
    }

    fn usage(&self, usage: &Usage) {
        for (group, rows) in usage.groups() {
            let (name, help) = (
                format!("{group}_seconds_last_day"),
                "Device time of the runs that ended in the last 24 hours",
            );
            let gauge = self.gauge(&name, help, &[group, "state"]);
            for row in rows {
                for (state, seconds) in row.times() {
                    gauge.with_label_values(&[row.name.as_str(), state]).set(seconds);
                }
            }
        }
    }

    fn work(&self, work: &[OpenWork], ages: &[Duration]) {
        let single = |name, help, value| {
            self.gauge(name, help, &[]).with_label_values::<&str>(&[]).set(value);
        };
        single("open_runs", "Runs that have not ended", ages.len() as f64);
        let oldest = ages.iter().max().map_or(0.0, Duration::as_secs_f64);
        single("oldest_open_run_seconds", "The age of the oldest open run", oldest);
        let suites = self.gauge("open_suites", "Suites that are not over", &["target", "state"]);
        let cases = self.gauge("open_cases", "Listed cases with no status yet", &["target"]);
        for OpenWork { target, activity, cases_left } in work {
            cases.with_label_values(&[target]).add(*cases_left as f64);
            for (other, state) in ACTIVITIES {
                suites.with_label_values(&[target, state]).add((other == *activity).into());
            }
        }
    }

    /// Each job's runs come together, and within those each line's, newest first.
    fn runs(&self, runs: &[LineRun], yesterday: Time) {
        let labels = ["job", "verdict"];
        let recent = self.gauge("runs_last_day", "Runs finished in the last 24 hours", &labels);
        let last = self.gauge("last_run_verdict", "1 for the job's latest verdict", &labels);
        let gated = self.gauge("last_gate_verdict", "1 for the gate's latest verdict", &labels);
        let when = self.gauge("last_run_timestamp_seconds", "When that run ended", &["job"]);
        let finished = Vec::from_iter(runs.iter().filter(|run| run.is_finished()));
        for runs in finished.chunk_by(|a, b| a.summary.job == b.summary.job) {
            let lines = Vec::from_iter(runs.chunk_by(|a, b| a.line == b.line));
            let Some(line @ [newest, ..]) = leading_line(&lines) else { continue };
            let (job, gate) = (&newest.summary.job, line.iter().find_map(|run| run.gate));
            when.with_label_values(&[job]).set(newest.ended_at.since(Time(0)).as_secs_f64());
            for verdict in VERDICTS {
                let labels = [job.clone(), verdict.to_string()];
                let is_it = |run: &LineRun| run.summary.verdict == Some(verdict);
                last.with_label_values(&labels).set(is_it(newest).into());
                let today = runs.iter().filter(|run| is_it(run) && run.ended_at >= yesterday);
                recent.with_label_values(&labels).set(today.count() as f64);
                if let Some(gate) = gate {
                    gated.with_label_values(&labels).set((gate == verdict).into());
                }
            }
        }
    }
}
