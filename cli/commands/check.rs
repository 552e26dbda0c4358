//! `gfxfarm check`: reads a job as a submission would, and lists its cases on this machine.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use gfxfarm_jobs::device::{CPU_ARCH, DeviceInfo, Os};
use gfxfarm_jobs::job::{BUILD_PLACEHOLDER, TargetEntry};
use gfxfarm_jobs::report::origin;
use gfxfarm_jobs::suite::{
    self, Answer, Asker, Command, Context, ListError, Listing, Placement, SuiteError,
};
use gfxfarm_jobs::target::Target;
use gfxfarm_jobs::text::{count, list};
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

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
        if let Some(error) = job.ignored_variable() {
            return Err(error.into());
        }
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
            interrupt::until(&stop, list_entry(&loaded, entry, &wanted, index == 0, &stop)).await?;
        }
        Ok(Exit::Success)
    }
}

async fn list_entry(
    loaded: &LoadedJob,
    entry: &TargetEntry,
    wanted: &Target,
    is_first: bool,
    stop: &CancellationToken,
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
                let mut asker =
                    LocalAsker { context: &context, patience: suite.timeouts.startup, stop };
                let lister = part.kind.list(&context).map_err(ListError::from);
                let listing = lister.and_then(|lister| lister.run(&mut asker));
                if stop.is_cancelled() {
                    return Err(Failure::interrupted());
                }
                print(&title, &listing.map_err(|why| Failure::input(why).about(&title))?)?;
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

/// Runs the programs that list a suite, as an agent would but on no device.
struct LocalAsker<'a> {
    context: &'a Context,
    patience: Duration,
    stop: &'a CancellationToken,
}

impl Asker for LocalAsker<'_> {
    fn ask(&mut self, command: Command) -> std::result::Result<Answer, ListError> {
        let answer = self.stop.run_until_cancelled(timeout(self.patience, self.run(&command)));
        let why = match block_in_place(|| Handle::current().block_on(answer)) {
            Some(Ok(Ok(answer))) => return Ok(answer),
            Some(Ok(Err(error))) => error.to_string(),
            _ => "no listing within `startup`".to_owned(),
        };
        Err(SuiteError(format!("{}: {why}", command.program.display())).into())
    }
}

impl LocalAsker<'_> {
    async fn run(&self, command: &Command) -> io::Result<Answer> {
        let Context { work, build, env, .. } = self.context;
        let beside_job = work.join(&command.program);
        let program = if beside_job.is_file() { &beside_job } else { &command.program };
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut inherited =
            BTreeMap::from_iter(std::env::vars_os().map(|(a, b)| (text(a), text(b))));
        inherited.remove("GFXFARM_TOKEN");
        inherited.extend(build.iter().flat_map(|build| gfxfarm_agent::variables_for_build(build)));
        inherited.extend(env.clone());
        let (mut out, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut child = tokio::process::Command::new(program);
        child.args(&command.args).current_dir(work.join(command.cwd.clone().unwrap_or_default()));
        child.env_clear().envs(command.environment(&inherited));
        child.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(errors.try_clone()?);
        let status = child.kill_on_drop(true).status().await?;
        let code = status.code().map(|code| suite::Exit::Code(code as u32));
        let exit = code.unwrap_or(suite::Exit::Signal(status.signal().unwrap_or_default()));
        let mut said = Vec::new();
        errors.rewind().and_then(|()| errors.take(4096).read_to_end(&mut said))?;
        let complaint = Some(one_line(&String::from_utf8_lossy(&said), 400));
        out.rewind()?;
        let stdout = Box::new(BufReader::new(out));
        Ok(Answer { exit, stdout, complaint: complaint.filter(|it| !it.is_empty()) })
    }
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
