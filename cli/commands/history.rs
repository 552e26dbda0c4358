//! `gfxfarm history`: what a case has done over the nights, and since when.

use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{
    Bisection, CaseHistory, DeviceHistory, HistoryQuery, Occasion, PastResult,
};

use crate::exit::{Exit, Failure, Result};
use crate::farm::{Connection, Farm};
use crate::output::{JsonFlag, build_name, moment, one_line, quoted, table};
use crate::report::bisection;

#[derive(clap::Args)]
pub struct History {
    /// The case's whole name
    case: String,
    /// Only in the job of this name
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Only in this suite
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Only on this target, such as gfx110X or gfx1151/windows
    #[arg(long)]
    target: Option<String>,
    /// How many of each line's latest runs to look at
    #[arg(long, value_name = "N", default_value_t = 30)]
    runs: u32,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    connection: Connection,
}

impl History {
    pub async fn run(self) -> Result {
        let History { case, job, suite, target, runs, json, connection } = self;
        let query = HistoryQuery { case: Some(case.clone()), job, suite, target, runs: Some(runs) };
        let ask = async |farm: &Farm| {
            let (histories, mut texts) = (farm.client.history(&query).await?, Vec::new());
            for history in &histories {
                texts.push(text(history, traced(farm, history).await?.as_ref()));
            }
            Ok((histories, texts))
        };
        let (histories, texts) = connection.with(ask).await?;
        if histories.is_empty() {
            return Err(Failure::input(format_args!(
                "none of those runs has a case called {case}"
            )));
        }
        json.answer(&histories, texts.join("\n\n"))?;
        Ok(Exit::Success)
    }
}

/// The bisection that has found which build broke the case.
async fn traced(farm: &Farm, history: &CaseHistory) -> Result<Option<Bisection>> {
    let Some(first) = &history.first_failing else { return Ok(None) };
    let is_of_case = |it: &Bisection| it.case == history.name && it.place == history.place;
    let bisections = farm.client.bisections(&first.run).await?;
    Ok(bisections.into_iter().find(|it| is_of_case(it) && it.culprit().is_some()))
}

fn text(history: &CaseHistory, traced: Option<&Bisection>) -> String {
    let CaseHistory { job, line, place, name, flake_rate, median_seconds, .. } = history;
    let describe = |what, occasion: &Occasion| {
        format!(
            "{what}: {} (run {}, {})",
            build(occasion),
            occasion.run,
            moment(occasion.submitted_at)
        )
    };
    let mut lines = vec![one_line(&format!("{name} in {}, {place}", line.title(job)), 1000)];
    lines.extend(history.last_passing.iter().map(|it| describe("Last passing build", it)));
    match (&history.last_passing, &history.first_failing) {
        (Some(_), Some(first)) => lines.push(describe("First failing build", first)),
        (None, Some(oldest)) => {
            lines.push(describe("Failing at least since", oldest));
            lines.push("warning: no run on record passed it, so it may have broken earlier".into());
        }
        (_, None) => {}
    }
    if let Some(traced) = traced {
        lines.extend(bisection::describe(traced));
    } else if let Some((untested, first)) =
        history.untested_builds.zip(history.first_failing.as_ref())
    {
        let (untested, next) =
            (count(untested, "build"), format!("{} {}", first.run, quoted(name)));
        lines.push(format!("With {untested} between those; `gfxfarm bisect {next}` finds the one"));
    }
    let usually = median_seconds.map(|it| format!("; usually takes {it:.3}s")).unwrap_or_default();
    let what = if history.intermittent { "Intermittent: it fails by chance" } else { "Flaky" };
    lines.push(format!("{what} in {:.1}% of its runs{usually}\n", flake_rate * 100.0));
    let header = ["SUBMITTED", "RUN", "BUILD", "STATUS", "DEVICE", "SECONDS", "NOTES"];
    lines.push(table(header, history.results.iter().map(result_row)) + "\n");
    lines.push(table(
        ["DEVICE", "PASSED IN", "FAILED IN", "SECONDS"],
        history.devices.iter().map(device_row),
    ));
    lines.join("\n")
}

fn build(occasion: &Occasion) -> String {
    occasion.build.map_or("none".to_owned(), |build| build_name(build, occasion.version.as_deref()))
}

fn result_row(result: &PastResult) -> [String; 7] {
    let timing = result.kernel_ms.map(|ms| format!("{ms:.4} ms"));
    [
        moment(result.occasion.submitted_at),
        result.occasion.run.to_string(),
        build(&result.occasion),
        result.status.to_string(),
        list(&result.device),
        seconds(result.seconds),
        one_line(&list(timing.iter().chain(&result.solver).chain(&result.reason)), 100),
    ]
}

fn device_row(device: &DeviceHistory) -> [String; 4] {
    let DeviceHistory { device, passes, failures, median_seconds } = device;
    [device.to_string(), passes.to_string(), failures.to_string(), seconds(*median_seconds)]
}

fn seconds(seconds: Option<f32>) -> String {
    seconds.map(|seconds| format!("{seconds:.3}")).unwrap_or_default()
}
