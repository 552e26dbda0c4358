//! `gfxfarm check`: reads a job as a submission would, and lists its cases on this machine.

use std::io::{BufReader, Read, Seek};
use std::path::Path;
use std::process::Stdio;

use gfxfarm_jobs::device::{CPU_ARCH, DeviceInfo, Os};
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, Suite, TargetEntry};
use gfxfarm_jobs::report::origin;
use gfxfarm_jobs::suite::{Context, Kind, Lister, Listing, Placement, Query};
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::{count, list};

use crate::builds::Unpacked;
use crate::exit::{Exit, Failure, Result};
use crate::interrupt;
use crate::job::{JobArgs, LoadedJob};
use crate::output::{Destination, one_line, say};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    job: JobArgs,
    /// Print the cases that would run, asking the test programs here where need be
    #[arg(long)]
    list: bool,
    /// List for this target, in place of one for each of the job's
    #[arg(long, value_name = "ARCH[:CUS][/OS]", requires = "list")]
    target: Option<Target>,
}

impl Check {
    pub async fn run(self) -> Result {
        let loaded = self.job.load()?;
        loaded.check_build_flags()?;
        let job = &loaded.job;
        if !self.list {
            let suites = list(job.suites.iter().map(|suite| &suite.name));
            let name =
                |entry: &TargetEntry| entry.target.to_string().replace("any", "every target");
            let targets = list(job.targets.iter().map(name));
            say(format_args!("{} is valid: {suites} on {targets}", job.name))?;
            return Ok(Exit::Success);
        }
        let wanted = self.target.unwrap_or_default();
        let mut entries = job.targets.iter().filter(|it| it.target.overlaps(&wanted)).peekable();
        entries
            .peek()
            .ok_or_else(|| Failure::input(format!("the job does not run on {wanted}")))?;
        let stop = interrupt::token()?;
        for (index, entry) in entries.enumerate() {
            interrupt::until(&stop, list_entry(&loaded, entry, &wanted, index == 0)).await?;
        }
        Ok(Exit::Success)
    }
}

async fn list_entry(
    loaded: &LoadedJob,
    entry: &TargetEntry,
    wanted: &Target,
    is_first: bool,
) -> Result<()> {
    let (device, os) = stand_in(&entry.target, wanted);
    let target = Target { arch: device.arch.parse().ok(), os: Some(os), ..entry.target.clone() };
    let build = match loaded.build_of(entry)?.as_slice() {
        [] => None,
        sources => Some(Unpacked::from(sources).await?),
    };
    let build_path = build.as_ref().map(|build| build.path.clone());
    let build_text = build_path.as_deref().unwrap_or(BUILD_PLACEHOLDER.as_ref()).to_string_lossy();
    for outline in loaded.job.suites.iter().filter(|outline| outline.applies_to(&target)) {
        for variant in outline.variants() {
            let suite = loaded.job.resolve(outline, entry, variant, &build_text)?;
            for part in &suite.parts {
                let place = match part.placement {
                    Placement::Once if !is_first => continue,
                    Placement::Once => "any".to_owned(),
                    _ => target.to_string(),
                };
                let scratch = tempfile::TempDir::with_prefix("gfxfarm-")?;
                let context = Context {
                    work: loaded.directory.canonicalize()?,
                    scratch: scratch.path().to_owned(),
                    build: build_path.clone(),
                    helper: std::env::current_exe()?,
                    device: device.clone(),
                    os,
                    attempt: 1,
                    env: suite.env.clone(),
                    args: suite.args.clone(),
                    require: suite.require.clone(),
                    repeats: 1,
                    start_seconds: None,
                };
                let title = origin(&outline.name, variant, &place);
                let listing = listing(&*part.kind, &suite, &context).await;
                print(&title, &listing.map_err(|failure| failure.about(&title))?)?;
            }
        }
    }
    Ok(())
}

/// A device that both targets admit: the first member of a family, or the CPU if none is named.
fn stand_in(own: &Target, wanted: &Target) -> (DeviceInfo, Os) {
    let arch = wanted.arch.iter().chain(&own.arch).min_by_key(|arch| arch.is_family());
    let arch = arch.map_or(CPU_ARCH, |arch| arch.known_members().next().unwrap_or(arch.as_str()));
    let device = DeviceInfo {
        id: "listing".to_owned(),
        arch: arch.to_owned(),
        compute_units: wanted.compute_units.or(own.compute_units).unwrap_or(0),
        memory_bytes: own.min_memory_bytes,
    };
    (device, wanted.os.or(own.os).unwrap_or(Os::HOST))
}

async fn listing(kind: &dyn Kind, suite: &Suite, context: &Context) -> Result<Listing> {
    let queries = match kind.list(context)? {
        Lister::Known(listing) => return Ok(listing),
        Lister::Ask(queries) => queries,
    };
    let mut whole = Listing::default();
    for query in queries {
        let answer = tokio::time::timeout(suite.timeouts.startup, ask(query, context)).await;
        let listing = answer.map_err(|_| Failure::input("no listing within `startup`"))??;
        whole.names.extend(listing.names);
        whole.skipped.extend(listing.skipped);
    }
    Ok(whole)
}

async fn ask(Query { command, parse }: Query, context: &Context) -> Result<Listing> {
    let beside_job = context.work.join(&command.program);
    let program = if beside_job.is_file() { &beside_job } else { &command.program };
    let (mut out, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = tokio::process::Command::new(program);
    child.args(&command.args).current_dir(context.work.join(command.cwd.unwrap_or_default()));
    child.env_remove("GFXFARM_TOKEN");
    if let Some(build) = &context.build {
        child.envs(gfxfarm_agent::variables_for_build(build));
    }
    child.envs(&context.env);
    for (name, value) in &command.env {
        match value {
            Some(value) => child.env(name, value),
            None => child.env_remove(name),
        };
    }
    child.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(errors.try_clone()?);
    let status = child.kill_on_drop(true).status().await.map_err(Failure::reading(program))?;
    if !status.success() {
        let mut bytes = Vec::new();
        errors.rewind().and_then(|()| errors.take(4096).read_to_end(&mut bytes))?;
        let said = one_line(&String::from_utf8_lossy(&bytes), 400);
        return Err(Failure::reading(program)(format!("listing ended with {status}: {said}")));
    }
    out.rewind()?;
    Ok(parse(&mut BufReader::new(out))?)
}

fn print(title: &str, listing: &Listing) -> Result<()> {
    Destination::open(Path::new("-"))?.write(|out| {
        writeln!(out, "# {title}: {}", count(listing.names.len(), "case"))?;
        for name in &listing.names {
            writeln!(out, "{}", one_line(name, usize::MAX))?;
        }
        listing.skipped.iter().try_for_each(|(name, why)| {
            writeln!(out, "# {}", one_line(&format!("skipped {name}: {why}"), usize::MAX))
        })
    })
}
