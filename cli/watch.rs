//! Follows a run to its end: a live display on a terminal, and plain lines anywhere else.

use std::time::{Duration, Instant};

use gfxfarm_agent::client;
use gfxfarm_jobs::id::RunId;
use gfxfarm_jobs::report::RunState;
use gfxfarm_jobs::text::{count, list};
use gfxfarm_jobs::wire::{RunStatus, WorkStatus};
use indicatif::{ProgressBar, ProgressFinish};

use crate::builds::bar_style;
use crate::exit::Result;
use crate::farm::Farm;
use crate::output::{note, one_line};

/// Long enough for a controller to be restarted or upgraded.
const OUTAGE: Duration = Duration::from_secs(300);
const PLAIN_EVERY: Duration = Duration::from_secs(30);
const MAX_NEWS: usize = 100;
const MAX_ROWS: usize = 12;

pub async fn until_ended(farm: &Farm, run: &RunId) -> Result<()> {
    let mut display = Display::new();
    let mut status = farm.client.status(run).await?;
    if status.summary.state != RunState::Running {
        return Ok(());
    }
    display.print(&format!("Run {run} of {}", status.summary.tags.title(&status.summary.job)));
    loop {
        display.show(&status);
        if status.summary.state != RunState::Running {
            return Ok(());
        }
        let poll = || farm.client.poll_status(run, status.news_end);
        status = through_outage(|text| display.print(text), poll).await?;
    }
}

/// Tries again through an outage of the controller.
pub async fn through_outage<T, F>(warn: impl Fn(&str), ask: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, client::Error>>,
{
    let mut lost_at: Option<Instant> = None;
    loop {
        let error = match ask().await {
            Err(error) if error.is_transient() => error,
            answer => return Ok(answer?),
        };
        match lost_at {
            None => {
                warn(&format!("{error}; trying again"));
                lost_at = Some(Instant::now());
            }
            Some(since) if since.elapsed() > OUTAGE => return Err(error.into()),
            Some(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// `miopen on gfx1201/linux: 120 of 900 done; 119 passed, 1 flaky; on lab-1/0000:03:00.0`.
pub fn describe(work: &WorkStatus) -> String {
    let WorkStatus { name, counts, running_on, waiting } = work;
    let mut parts = Vec::new();
    if counts.total > 0 {
        parts.push(format!("{} of {} done", counts.settled(), counts.total));
    }
    if counts.settled() > 0 {
        parts.push(counts.to_string());
    }
    match running_on.len() {
        0 => {}
        1..=3 => parts.push(format!("on {}", list(running_on))),
        many => parts.push(format!("on {}", count(many, "device"))),
    }
    parts.extend(waiting.iter().map(|why| format!("waiting: {why}")));
    one_line(&format!("{name}: {}", parts.join("; ")), 400)
}

struct Display {
    /// Hidden unless standard error is a terminal.
    bar: ProgressBar,
    news_shown: usize,
    next_plain: Instant,
}

impl Display {
    fn new() -> Display {
        let style = bar_style("{spinner} {elapsed:>4} [{wide_bar}] {pos}/{len}\n{msg}");
        let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Display { bar, news_shown: 0, next_plain: Instant::now() + Duration::from_secs(5) }
    }

    fn print(&self, line: &str) {
        self.bar.suspend(|| note(one_line(line, 400)));
    }

    fn show(&mut self, status: &RunStatus) {
        for news in &status.news {
            self.news_shown += 1;
            match self.news_shown {
                ..MAX_NEWS => self.print(news),
                MAX_NEWS => self.print("More went wrong than is shown here; the report has it all"),
                _ => {}
            }
        }
        let is_open = |work: &&WorkStatus| !work.running_on.is_empty() || work.waiting.is_some();
        let mut open: Vec<_> = status.work.iter().filter(is_open).collect();
        open.sort_by_key(|work| work.running_on.is_empty());
        let mut rows: Vec<_> = open.iter().take(MAX_ROWS).map(|work| describe(work)).collect();
        if open.len() > MAX_ROWS {
            rows.push(format!("and {} more", open.len() - MAX_ROWS));
        }
        if !self.bar.is_hidden() {
            let counts = status.summary.counts;
            self.bar.set_length(counts.total);
            self.bar.set_position(counts.settled());
            rows.insert(0, counts.to_string());
            // A row that wraps would be left behind when the display is drawn again.
            let width = usize::from(console::Term::stderr().size().1).saturating_sub(3);
            let rows =
                rows.iter().map(|row| format!("  {}", console::truncate_str(row, width, "…")));
            self.bar.set_message(Vec::from_iter(rows).join("\n"));
        } else if Instant::now() >= self.next_plain {
            self.next_plain = Instant::now() + PLAIN_EVERY;
            rows.iter().for_each(note);
        }
    }
}
