//! Tells a schedule's chat when its line breaks, is fixed or misses a slot, in Slack's format.

use gfxfarm_jobs::report::{RunState, Verdict};
use gfxfarm_jobs::text::{count, list, one_line};
use gfxfarm_jobs::wire::{Bisection, GateReport};

use crate::error::Result;
use crate::store::{Store, Told, UntoldSlot};
use crate::system::now;

const MOST_LINES: usize = 5;
const WIDTH: usize = 400;

/// `dashboard` has no slash at its end.
pub async fn tell_chats(store: &Store, dashboard: &str) -> Result<()> {
    for untold in store.untold_slots().await? {
        let mut schedules = store.schedules().await?.into_iter().map(|stored| stored.schedule);
        let Some(chat) = schedules.find(|it| it.name == untold.schedule).and_then(|it| it.notify)
        else {
            store.tell(&untold, Told::All, None, now()).await?;
            continue;
        };
        let (told, lines) = news(store, &untold).await?;
        if told != untold.told {
            let page = untold.slot.run.as_ref().map_or(String::new(), |run| format!("runs/{run}"));
            let text = String::from_iter(lines.iter().map(|line| escaped(line) + "\n"));
            let message =
                (!lines.is_empty()).then(|| (chat.as_str(), format!("{text}<{dashboard}/{page}>")));
            store.tell(&untold, told, message, now()).await?;
        }
    }
    Ok(())
}

/// The lines to send, and what the chat then knows.
async fn news(
    store: &Store,
    untold @ UntoldSlot { schedule, slot, told }: &UntoldSlot,
) -> Result<(Told, Vec<String>)> {
    let problem = slot.problem.iter().filter(|_| *told == Told::Nothing);
    let mut lines =
        Vec::from_iter(problem.map(|problem| format!("{schedule} missed a run: {problem}")));
    let Some(run) = &slot.run else { return Ok((Told::All, lines)) };
    let decision = match store.decision(run).await {
        Err(error) if error.damage().is_some() => None,
        decision => decision?,
    };
    let Some(decision) = decision else { return Ok((Told::All, lines)) };
    if *told == Told::Nothing {
        if decision.verdict == store.gate_before(untold).await?.or(Some(Verdict::Passed)) {
            return Ok((Told::All, lines));
        }
        let state = match decision.verdict {
            Some(Verdict::Passed) => "is fixed",
            Some(Verdict::Failed) => "is broken",
            _ => "is inconclusive",
        };
        let builds = if slot.builds.is_empty() {
            String::new()
        } else {
            format!(" on {}", list(&slot.builds))
        };
        lines.push(format!("{schedule} {state}{builds}"));
        lines.extend(causes(&decision).into_iter().take(MOST_LINES));
    }
    let bisections = store.bisections_of(run).await?;
    if bisections.iter().any(|it| it.state == RunState::Running) {
        return Ok((Told::Verdict, lines));
    }
    let answer = |it: &Bisection| format!("{schedule}: {} {}", it.case, it.headline());
    lines.extend(bisections.iter().take(MOST_LINES).map(answer));
    Ok((Told::All, lines))
}

fn causes(decision: &GateReport) -> Vec<String> {
    if decision.causes.is_empty() {
        return decision.reasons.clone();
    }
    let causes = decision.causes.iter();
    causes
        .map(|it| {
            format!(
                "{} of {}, such as {}: {} ({})",
                count(it.cases, "case"),
                it.place,
                it.example,
                it.cause,
                it.blame
            )
        })
        .collect()
}

/// A test's output could otherwise call everyone with `<!channel>`.
fn escaped(line: &str) -> String {
    one_line(line, WIDTH).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
