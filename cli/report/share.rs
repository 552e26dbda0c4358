//! A report for a bug tracker, as Markdown and as a page. It names no person, machine or directory.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use bytesize::ByteSize;
use gfxfarm_agent::Privacy;
use gfxfarm_jobs::report::causes::telling_attempt;
use gfxfarm_jobs::report::{CaseReport, Report, Status};
use gfxfarm_jobs::text::{list, printable};
use gfxfarm_jobs::wire::DeviceSummary;
use pulldown_cmark::Parser;
use regex::Regex;

use super::markdown::code;
use crate::client::Cases;
use crate::exit::{Failure, Result};
use crate::farm::Farm;
use crate::output::{Destination, is_dash, note};

/// With these, it fits in one of GitHub's issues.
const MAX_CASES: usize = 30;
const CASES_WITH_OUTPUT: usize = 8;
const OUTPUT_LINES: usize = 15;
const PAGE: &str = "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
    <title>gfxfarm report</title>\n<style>body{font:16px/1.5 system-ui;max-width:60rem;margin:auto;padding:1rem}\
    pre{overflow:auto;padding:1rem;background:#8882}code{overflow-wrap:anywhere}</style>\n";

/// The directories of an absolute path. Its last part is often what a maintainer needs.
static DIRECTORIES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(^|[^\w./)-])(?:[A-Za-z]:)?(?:[/\\][^/\\\s"'`:;,()]+)+[/\\]"#)
        .expect("it is valid")
});

pub struct Share {
    markdown: Destination,
    page: Destination,
    pub builds: Vec<String>,
}

/// Takes names and paths out of text.
struct Redactor {
    privacy: Privacy,
    agents: Option<Regex>,
}

impl Share {
    pub fn open(path: &Path) -> Result<Share> {
        if is_dash(path) {
            return Err(Failure::input("--share writes two files, so it needs a name"));
        }
        let has_ending = path.extension().is_some_and(|it| it == "md" || it == "html");
        let open = |ending| {
            Destination::open(&if has_ending {
                path.with_extension(ending)
            } else {
                path.with_added_extension(ending)
            })
        };
        Ok(Share { markdown: open("md")?, page: open("html")?, builds: Vec::new() })
    }

    pub async fn write(self, farm: &Farm, report: &Report, notable: &Cases) -> Result<()> {
        let (shards, devices) =
            (farm.client.shards(&report.run).await?, farm.client.devices().await?);
        let redactor = Redactor::new(&devices);
        let text = |text: &str| code(&redactor.apply(text));
        let verdict = report.verdict.map_or("still open".to_owned(), |it| it.to_string());
        let mut lines =
            vec![format!("## {}: {verdict}\n\n{}.\n", text(&report.job), report.counts)];
        let was_used = |it: &&DeviceSummary| {
            shards.iter().any(|shard| shard.device.agent == it.agent && shard.device.id == it.id)
        };
        lines
            .extend(BTreeSet::from_iter(devices.iter().filter(was_used).map(|it| card(it, &text))));
        let names = self.builds.iter().cloned().chain(report.tags.phrases());
        let digests =
            BTreeSet::from_iter(shards.iter().filter_map(|shard| Some(shard.build?.to_string())));
        let build = list(names.chain(digests).map(|it| text(&it)));
        lines.push(format!("- Build: {}", if build.is_empty() { "none" } else { &build }));
        lines.push(format!("- gfxfarm {}", env!("CARGO_PKG_VERSION")));
        lines.extend(report.reasons.iter().take(MAX_CASES).map(|it| format!("- {}", text(it))));

        let mut cases = Vec::<CaseReport>::new();
        for status in [Status::Failed, Status::Flaky, Status::NotRun] {
            let own = notable
                .iter()?
                .filter(|case| case.as_ref().map_or(true, |it| it.status == Some(status)));
            for case in own.take(MAX_CASES - cases.len()) {
                cases.push(case?);
            }
        }
        for (number, case) in cases.iter().enumerate() {
            let status = case.status.map(|it| it.to_string().replace('_', " ")).unwrap_or_default();
            lines.push(format!(
                "\n### {} {status}, in {}\n",
                text(&case.name),
                text(&case.origin())
            ));
            lines.extend(case.reason.as_deref().map(text));
            let evidence = telling_attempt(case)
                .and_then(|it| it.evidence)
                .filter(|_| number < CASES_WITH_OUTPUT);
            if let Some(evidence) = evidence {
                let output = printable(&farm.client.evidence(evidence).await?.output);
                let tail = output.lines().skip(output.lines().count().saturating_sub(OUTPUT_LINES));
                lines.push(String::new());
                lines.extend(tail.map(|line| format!("    {:.200}", redactor.apply(line))));
            }
        }
        let counts = report.counts;
        if let more @ 1.. =
            (counts.failed + counts.flaky + counts.not_run).saturating_sub(cases.len() as u64)
        {
            lines.push(format!("\nAnd {more} more."));
        }
        let markdown = lines.join("\n") + "\n";
        self.markdown.write(|out| out.write_all(markdown.as_bytes()))?;
        self.page.write(|out| {
            out.write_all(PAGE.as_bytes())?;
            pulldown_cmark::html::write_html_io(out, Parser::new(&markdown))
        })?;
        note("Read the shared report before you post it: a test can print anything.");
        Ok(())
    }
}

fn card(device: &DeviceSummary, text: &dyn Fn(&str) -> String) -> String {
    let DeviceSummary { arch, compute_units, memory_bytes, os, versions, .. } = device;
    let versions = ["driver", "kernel", "runtime", "vbios"]
        .into_iter()
        .filter_map(|name| Some(format!("; {name} {}", text(versions.get(name)?))));
    format!(
        "- Card: {arch}, {compute_units} CUs, {}, on {os}{}",
        ByteSize(*memory_bytes),
        String::from_iter(versions)
    )
}

impl Redactor {
    fn new(devices: &[DeviceSummary]) -> Redactor {
        let names = devices
            .iter()
            .flat_map(|it| [it.agent.as_str()].into_iter().chain(it.volunteer.as_deref()));
        let names = BTreeSet::from_iter(names.filter(|name| *name != "local").map(regex::escape));
        let any = Vec::from_iter(names.into_iter().rev()).join("|");
        let agents = Regex::new(&format!(r"\b({any})\b")).ok().filter(|_| !any.is_empty());
        Redactor { privacy: Privacy::of_this_machine(Path::new("/")), agents }
    }

    fn apply(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.privacy.text(&mut text);
        let text = DIRECTORIES.replace_all(&text, "$1…/");
        self.agents
            .as_ref()
            .map_or(text.to_string(), |it| it.replace_all(&text, "host").into_owned())
    }
}
