//! The closing summary: what went wrong, grouped by cause; what to run next; and last the verdict.

use std::collections::BTreeMap;

use console::{Color, Style};
use gfxfarm_jobs::report::causes::{answer_of, cause_of, describe_finding, telling_attempt};
use gfxfarm_jobs::report::{Answer, CaseReport, Report, RunState, Status, TargetReport, Verdict};
use gfxfarm_jobs::result::Measurement;
use gfxfarm_jobs::text::{count, printable};
use gfxfarm_jobs::wire::{Bisection, Evidence};

use super::causes::{Causes, Group, MAX_EXAMPLES};
use super::{bisection, repeats};
use crate::client::Cases;
use crate::exit::Result;
use crate::farm::Farm;
use crate::output::{Stream, one_line, quoted, table};

/// Larger runs are not fetched whole just to add up their kernel times.
pub const MAX_TIMED_CASES: u64 = 20_000;
const MAX_GROUPS_WITH_OUTPUT: usize = 3;
const MAX_OUTPUT_LINES: usize = 6;
const MAX_REASONS: usize = 10;
const WIDTH: usize = 200;

pub struct Summary<'a> {
    report: &'a Report,
    causes: Causes,
    /// What the first case of each leading group printed.
    outputs: Vec<String>,
    timings: BTreeMap<String, Timing>,
    /// Empty without `--repeat`.
    repeats: Vec<String>,
    bisections: Vec<Bisection>,
    flags: Option<&'a str>,
}

/// The totals of one suite's convolutions.
#[derive(Default)]
struct Timing {
    cases: u64,
    kernel_ms: f64,
    check_ms: f64,
    gflop: f64,
}

impl<'a> Summary<'a> {
    /// `notable` are the report's own cases, and `all` the run's, if they were fetched.
    pub async fn gather(
        farm: &'a Farm,
        report: &'a Report,
        notable: &Cases,
        all: Option<&Cases>,
    ) -> Result<Self> {
        let causes = Causes::find(|| notable.iter())?;
        let mut outputs = Vec::new();
        for group in causes.leading.iter().take(MAX_GROUPS_WITH_OUTPUT) {
            let failed = group.examples.first().filter(|_| group.status == Status::Failed);
            let mut evidence = Evidence::default();
            if let Some(reference) = failed.and_then(|case| telling_attempt(case)?.evidence) {
                // The verdict is printed even if the output cannot be fetched.
                evidence = farm.client.evidence(reference).await.unwrap_or_default();
            }
            outputs.push(evidence.output);
        }
        let mut timings = BTreeMap::new();
        if let Some(cases) = all.filter(|_| report.counts.total <= MAX_TIMED_CASES) {
            for case in cases.iter()? {
                add_timing(&mut timings, &case?);
            }
        }
        let is_repeated = report.tags.selection.as_ref().is_some_and(|it| it.repeat.is_some());
        let repeats =
            all.filter(|_| is_repeated).map(repeats::tally).transpose()?.unwrap_or_default();
        let flags = farm.flags.as_deref();
        let bisections = farm.client.bisections(&report.run).await?;
        Ok(Summary { report, causes, outputs, timings, repeats, bisections, flags })
    }

    pub fn render(&self, stream: Stream) -> String {
        let plain = if stream == Stream::Err { Style::new().for_stderr() } else { Style::new() };
        let paint = |color, text: String| plain.clone().bold().fg(color).apply_to(text).to_string();
        let mut sections: Vec<Vec<String>> = Vec::new();
        for (index, group) in self.causes.leading.iter().enumerate() {
            let (word, color) = match group.status {
                Status::Failed => ("failed", Color::Red),
                Status::NotRun => ("not run", Color::Yellow),
                _ => ("flaky", Color::Yellow),
            };
            let title = paint(color, format!("{} {word}", group.size));
            let mut lines = vec![format!("{title}: {}", one_line(&group.cause.to_string(), WIDTH))];
            let blame = group.examples.first().and_then(|case| case.blame.as_ref());
            // It speaks of one repeat, and the tally of them all.
            let blame = blame.filter(|_| self.repeats.is_empty());
            lines.extend(blame.map(|it| format!("  {}", one_line(&it.to_string(), 3 * WIDTH))));
            lines.extend(examples(group, self.outputs.get(index).map_or("", String::as_str)));
            sections.push(lines);
        }
        if self.causes.other_cases > 0 {
            let cases = count(self.causes.other_cases, "case");
            sections.push(vec![format!("and {cases} with other causes, which --json lists")]);
        }
        let bisections = self.bisections.iter().flat_map(bisection::describe).collect();
        sections.extend([self.known_issues(), bisections, self.repeats.clone()]);
        sections.extend([self.targets(), self.timings(), self.next_steps()]);
        let (word, color) = match self.report.verdict {
            Some(Verdict::Passed) => ("PASSED", Color::Green),
            Some(Verdict::Failed) => ("FAILED", Color::Red),
            Some(Verdict::Inconclusive) => ("INCONCLUSIVE", Color::Yellow),
            None => ("STILL RUNNING", Color::Yellow),
        };
        let mut ending = self.reasons();
        ending.push(format!("{} {}", paint(color, word.to_owned()), self.verdict()));
        sections.push(ending);
        sections.retain(|lines| !lines.is_empty());
        sections
            .iter()
            .map(|lines| format!("\n{}", lines.join("\n")))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn known_issues(&self) -> Vec<String> {
        let line = |(link, (first, cases)): (&String, &(String, u64))| {
            let others =
                if *cases > 1 { format!(" and {} more", cases - 1) } else { String::new() };
            format!(
                "known issue {}: {}{others}",
                one_line(link, 10 * WIDTH),
                one_line(first, WIDTH)
            )
        };
        self.causes.known_issues.iter().map(line).collect()
    }

    fn targets(&self) -> Vec<String> {
        let row = |target: &TargetReport| {
            let verdict = target.verdict.map_or("running".to_owned(), |it| it.to_string());
            let optional = if target.required { "" } else { " (optional)" };
            [format!("{}{optional}", target.target), verdict, target.counts.to_string()]
        };
        match self.report.targets.as_slice() {
            [] | [_] => Vec::new(),
            targets => vec![table(["TARGET", "VERDICT", "CASES"], targets.iter().map(row))],
        }
    }

    fn timings(&self) -> Vec<String> {
        let line = |(origin, timing): (&String, &Timing)| {
            format!(
                "{}: {}, kernels {:.3}s ({:.1} GFLOP/s), checking {:.3}s",
                one_line(origin, WIDTH),
                count(timing.cases, "convolution"),
                timing.kernel_ms / 1e3,
                timing.gflop / (timing.kernel_ms / 1e3).max(f64::MIN_POSITIVE),
                timing.check_ms / 1e3,
            )
        };
        self.timings.iter().map(line).collect()
    }

    fn next_steps(&self) -> Vec<String> {
        let Some(worst) = self.causes.leading.first() else { return Vec::new() };
        let Some(flags) = self.flags else {
            return vec!["With --state DIR, a run is kept for `logs`, `repro` and `retry`.".into()];
        };
        let run = &self.report.run;
        let mut lines = vec!["Next:".to_owned()];
        if let Some(name) = &self.causes.case_to_inspect {
            let dashes = if name.starts_with('-') { "-- " } else { "" };
            let name = quoted(name);
            lines.push(format!("  gfxfarm logs{flags} {run} {dashes}{name}"));
            lines.push(format!("  gfxfarm repro{flags} {run} {dashes}{name}"));
            let is_machines = worst.examples.first().and_then(answer_of) == Some(Answer::Machine);
            if !self.report.tags.builds.is_empty() && self.bisections.is_empty() && !is_machines {
                lines.push(format!("  gfxfarm bisect{flags} {run} {dashes}{name}"));
            }
        }
        if worst.status > Status::Flaky
            && self.report.state != RunState::Running
            && self.repeats.is_empty()
        {
            lines.push(format!("  gfxfarm retry{flags} {run}"));
        }
        if lines.len() == 1 { Vec::new() } else { lines }
    }

    fn reasons(&self) -> Vec<String> {
        let mut reasons = self.report.reasons.clone();
        if reasons.len() > MAX_REASONS {
            let rest = reasons.split_off(MAX_REASONS - 1).len();
            reasons.push(format!("and {rest} more reasons, which --json lists"));
        }
        reasons.iter().map(|reason| format!("- {}", one_line(reason, 3 * WIDTH))).collect()
    }

    fn verdict(&self) -> String {
        let Report { job, tags, run, counts, seconds, .. } = self.report;
        let mut line = format!("{} (run {run}): {counts} in {seconds:.1}s", one_line(job, WIDTH));
        if self.report.is_cpu_only() {
            line += ", on the CPU and no GPU";
        }
        line.extend(tags.phrases().iter().map(|phrase| format!("; {}", one_line(phrase, WIDTH))));
        if self.report.state == RunState::Cancelled {
            line += "; cancelled";
        }
        if self.report.drill {
            line += "; a drill, with faults caused on purpose";
        }
        line
    }
}

fn examples(group: &Group, output: &str) -> Vec<String> {
    let (mut lines, heading) = (Vec::new(), group.cause.to_string());
    for (index, case) in group.examples.iter().enumerate() {
        lines.push(format!(
            "  {}  ({})",
            one_line(&case.name, WIDTH),
            one_line(&case.origin(), WIDTH)
        ));
        let (_, cause) = cause_of(case).unwrap_or((group.status, String::new()));
        if cause != heading {
            lines.push(format!("    {}", one_line(&cause, WIDTH)));
        }
        if index > 0 {
            continue;
        }
        let reason = case.reason.as_deref().and_then(|reason| beyond(&printable(reason), &cause));
        let reason =
            reason.filter(|it| case.blame.as_ref().is_none_or(|own| own.experiment != *it));
        let findings = case.findings.iter().take(MAX_EXAMPLES).map(describe_finding);
        let details = reason.into_iter().chain(attempt_sequence(case)).chain(findings);
        lines.extend(details.map(|detail| format!("    {}", one_line(&detail, WIDTH))));
        let output: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        let tail = &output[output.len().saturating_sub(MAX_OUTPUT_LINES)..];
        lines.extend(tail.iter().map(|line| format!("    | {}", one_line(line, WIDTH))));
    }
    if let more @ 1.. = group.size - group.examples.len() as u64 {
        lines.push(format!("  and {more} more"));
    }
    lines
}

/// What a reason says that the case's cause does not.
fn beyond(reason: &str, cause: &str) -> Option<String> {
    let remark = || reason.strip_prefix(cause)?.strip_prefix(" (")?.strip_suffix(')');
    (reason != cause).then(|| remark().unwrap_or(reason).to_owned())
}

/// `failed on a/cpu, then passed on b/cpu (11 times)`.
fn attempt_sequence(case: &CaseReport) -> Option<String> {
    let steps =
        case.attempts.iter().map(|it| format!("{} on {}/{}", it.outcome, it.agent, it.device));
    let steps: Vec<_> = steps.collect();
    let steps = steps.chunk_by(PartialEq::eq).map(|same| match same.len() {
        1 => same[0].clone(),
        times => format!("{} ({times} times)", same[0]),
    });
    steps.reduce(|text, step| format!("{text}, then {step}"))
}

fn add_timing(timings: &mut BTreeMap<String, Timing>, case: &CaseReport) {
    let number = |name: &str| match case.measurements.get(name) {
        Some(Measurement::Number(number)) => Some(*number),
        _ => None,
    };
    if let [Some(kernel_ms), Some(check_ms), Some(gflops)] =
        ["kernel_ms", "check_ms", "gflops"].map(number)
    {
        let timing = timings.entry(case.origin()).or_default();
        timing.cases += 1;
        timing.kernel_ms += kernel_ms;
        timing.check_ms += check_ms;
        timing.gflop += gflops * kernel_ms / 1e3;
    }
}
