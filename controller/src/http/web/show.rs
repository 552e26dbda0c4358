//! How values look on a page. Every state has a shape and a word as well as a colour.

use std::time::{Duration, UNIX_EPOCH};

use askama::Template;
use askama::filters::HtmlSafe;
use gfxfarm_jobs::report::{Answer, CaseReport, Counts, RunState, Status, Verdict};
use gfxfarm_jobs::result::Outcome;
use gfxfarm_jobs::text::{one_line, printable};
use gfxfarm_jobs::wire::{DeviceState, RunSummary};

use crate::store::GateState;
use crate::system::now;
use crate::views::ShardOutcome;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const MAX_LINE_CHARS: usize = 600;
const MAX_LOG_BYTES: usize = 64 << 10;

#[derive(Template)]
#[template(
    ext = "html",
    source = r##"<span class="badge {{ tone }}"><svg class="icon" aria-hidden="true"><use href="#{{ tone }}"/></svg>{{ word }}</span>"##
)]
pub struct Badge {
    /// Names both a class and an icon.
    pub tone: &'static str,
    pub word: String,
}

impl HtmlSafe for Badge {}

pub fn badge(tone: &'static str, word: impl ToString) -> Badge {
    Badge { tone, word: word.to_string().replace('_', " ") }
}

pub trait Badged {
    fn badge(&self) -> Badge;
}

impl Badged for Option<Verdict> {
    fn badge(&self) -> Badge {
        self.as_ref().map_or_else(|| badge("busy", "running"), Verdict::badge)
    }
}

/// Only its agent knows whether such a case has started.
impl Badged for Option<Status> {
    fn badge(&self) -> Badge {
        self.as_ref().map_or_else(|| badge("off", "no result yet"), Status::badge)
    }
}

impl Badged for CaseReport {
    fn badge(&self) -> Badge {
        match self.status {
            None if !self.attempts.is_empty() => badge("busy", "awaits another attempt"),
            status => status.badge(),
        }
    }
}

impl Badged for GateState {
    fn badge(&self) -> Badge {
        self.verdict().map_or_else(|| badge("unsure", "not decided"), |verdict| verdict.badge())
    }
}

impl Badged for Answer {
    fn badge(&self) -> Badge {
        match self {
            Answer::Build => badge("bad", self),
            Answer::Intermittent => badge("flaky", self),
            Answer::Machine | Answer::NotKnown => badge("unsure", self),
        }
    }
}

impl Badged for Verdict {
    fn badge(&self) -> Badge {
        match self {
            Verdict::Passed => badge("good", self),
            Verdict::Inconclusive => badge("unsure", self),
            Verdict::Failed => badge("bad", self),
        }
    }
}

impl Badged for RunSummary {
    fn badge(&self) -> Badge {
        match (self.state, self.verdict) {
            (RunState::Cancelled, Some(Verdict::Inconclusive)) => badge("off", self.state),
            _ if self.queued => badge("off", "queued"),
            _ => self.verdict.badge(),
        }
    }
}

impl Badged for Status {
    fn badge(&self) -> Badge {
        match self {
            Status::Passed => badge("good", self),
            Status::Skipped => badge("off", self),
            Status::Flaky => badge("flaky", self),
            Status::NotRun => badge("unsure", self),
            Status::Failed => badge("bad", self),
        }
    }
}

impl Badged for Outcome {
    fn badge(&self) -> Badge {
        match self {
            Outcome::Passed => badge("good", self),
            Outcome::Failed | Outcome::Crashed => badge("bad", self),
            Outcome::TimedOut => badge("hang", self),
            Outcome::Skipped | Outcome::Lost | Outcome::Interrupted => badge("off", self),
        }
    }
}

impl Badged for DeviceState {
    fn badge(&self) -> Badge {
        match self {
            DeviceState::Idle => badge("good", self),
            DeviceState::Busy | DeviceState::Probing => badge("busy", self),
            DeviceState::Unproven => badge("unsure", self),
            DeviceState::Quarantined => badge("bad", self),
            DeviceState::Paused | DeviceState::Drained | DeviceState::Offline => badge("off", self),
        }
    }
}

impl Badged for ShardOutcome {
    fn badge(&self) -> Badge {
        match self {
            ShardOutcome::Clean => badge("good", "no failure"),
            ShardOutcome::Running => badge("busy", "running"),
            ShardOutcome::Lost => badge("off", "lost or stopped"),
            ShardOutcome::Failure => badge("bad", "failure"),
            ShardOutcome::Hang => badge("hang", "hang"),
        }
    }
}

/// Counts as a bar and in words.
#[derive(Template)]
#[template(path = "meter.html")]
pub struct Meter {
    parts: Vec<Part>,
    total: u64,
    left: u64,
}

struct Part {
    badge: Badge,
    count: u64,
    /// In percent.
    start: f64,
    width: f64,
}

impl HtmlSafe for Meter {}

pub trait Metered {
    fn meter(&self) -> Meter;
}

impl Metered for Counts {
    fn meter(&self) -> Meter {
        use Status::*;
        let counts = [Failed, NotRun, Flaky, Passed, Skipped].map(|it| (it, *{ *self }.of(it)));
        // One failure in a million must still be seen.
        let share =
            |count| if count > 0 { (count as f64 / self.total as f64).max(0.015) } else { 0.0 };
        let left = self.total.saturating_sub(self.settled());
        let whole = share(left) + counts.iter().map(|(_, count)| share(*count)).sum::<f64>();
        let mut end = 0.0;
        let parts = counts.into_iter().filter(|(_, count)| *count > 0).map(|(status, count)| {
            let (start, width) = (end, 100.0 * share(count) / whole);
            end += width;
            Part { badge: status.badge(), count, start, width }
        });
        Meter { parts: parts.collect(), total: self.total, left }
    }
}

pub trait Number {
    /// `600,000`.
    fn grouped(&self) -> String;
    /// For milliseconds since 1970: `2026-03-07 02:00 UTC`.
    fn moment(&self) -> String;
    /// `7 Mar`, or within the last 20 hours `02:00`.
    fn day(&self) -> String;
    fn ago(&self) -> String;
    fn bytes(&self) -> String;
    /// `60,000 cases`.
    fn cases(&self) -> String;
}

impl Number for u64 {
    fn grouped(&self) -> String {
        match self / 1000 {
            0 => self.to_string(),
            thousands => format!("{},{:03}", thousands.grouped(), self % 1000),
        }
    }

    fn moment(&self) -> String {
        let time = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(*self)).to_string();
        format!("{} {} UTC", &time[..10], &time[11..16])
    }

    fn day(&self) -> String {
        let moment = self.moment();
        if now().0.saturating_sub(*self) < 20 * 3_600_000 {
            return moment[11..16].to_owned();
        }
        let month = moment[5..7].parse().map_or("", |month: usize| MONTHS[month - 1]);
        format!("{} {month}", moment[8..10].trim_start_matches('0'))
    }

    fn ago(&self) -> String {
        match now().0.saturating_sub(*self) / 60_000 {
            0 => "just now".to_owned(),
            minutes @ ..60 => format!("{minutes} min ago"),
            minutes @ ..2880 => format!("{} h ago", minutes / 60),
            minutes => format!("{} days ago", minutes / 1440),
        }
    }

    fn bytes(&self) -> String {
        bytesize::ByteSize(*self).to_string()
    }

    fn cases(&self) -> String {
        format!("{} {}", self.grouped(), if *self == 1 { "case" } else { "cases" })
    }
}

pub trait Quantity {
    /// For seconds: `3 min 20 s`.
    fn lapse(&self) -> String;
    /// To four digits, but for a larger whole part.
    fn rounded(&self) -> String;
}

impl<T: Into<f64> + Copy> Quantity for T {
    fn lapse(&self) -> String {
        gfxfarm_jobs::text::span((*self).into())
    }

    fn rounded(&self) -> String {
        let number: f64 = (*self).into();
        let decimals = (3.0 - number.abs().log10().floor()).clamp(0.0, 9.0) as usize;
        let text = format!("{number:.decimals$}");
        if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
    }
}

/// What a program or an agent said, at a bounded length.
pub trait Text {
    fn line(&self) -> String;
    fn log(&self) -> String;
}

impl Text for str {
    fn line(&self) -> String {
        one_line(self, MAX_LINE_CHARS)
    }

    fn log(&self) -> String {
        let text = self.trim_end().replace("\r\n", "\n");
        if text.len() <= MAX_LOG_BYTES {
            return printable(&text);
        }
        let head = &text[..text.floor_char_boundary(MAX_LOG_BYTES / 4)];
        let tail = &text[text.ceil_char_boundary(text.len() - MAX_LOG_BYTES * 3 / 4)..];
        printable(&format!("{head}\n[… `gfxfarm logs` shows what is left out here …]\n{tail}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_read_as_people_write_them() {
        assert_eq!([7, 1000, 600_042].map(|it: u64| it.grouped()), ["7", "1,000", "600,042"]);
        let lapses = [0.0123, 0.9999, 59.7, 7260.0].map(|it: f64| it.lapse());
        assert_eq!(lapses, ["12 ms", "1.0 s", "1 min 0 s", "2 h 1 min"]);
        let numbers = [0.0, 0.012_345_6, 2.5, 100.0, 123_450.0].map(|it: f64| it.rounded());
        assert_eq!(numbers, ["0", "0.01235", "2.5", "100", "123450"]);
        assert_eq!(1_709_776_800_000.moment(), "2024-03-07 02:00 UTC");
        assert_eq!(1_709_776_800_000.day(), "7 Mar");
    }

    #[test]
    fn one_failure_in_a_million_has_a_visible_part_of_the_meter() {
        let counts = Counts { total: 1_000_000, passed: 999_999, failed: 1, ..Counts::default() };
        let parts = counts.meter().parts;
        assert!(parts[0].width > 1.0 && (parts[1].start + parts[1].width - 100.0).abs() < 1e-9);
    }

    #[test]
    fn a_long_log_keeps_both_ends_and_whole_characters() {
        let shown = format!("first {} last", "é".repeat(MAX_LOG_BYTES)).log();
        assert!(shown.starts_with("first é") && shown.ends_with("é last"));
        assert!(shown.len() < MAX_LOG_BYTES + 100);
    }
}
