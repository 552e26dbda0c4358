//! `join`: takes a volunteer from an invitation to a running agent.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::{CommandFactory, FromArgMatches};
use gfxfarm_jobs::text::printable;
use gfxfarm_jobs::wire::{Enrol, Enrolled, PROTOCOL};
use tokio::task::spawn_blocking;

use super::doctor::doctor;
use super::enrolment::{Enrolment, user_state};
use super::invitation::{Invitation, NightCost};
use super::options::Options;
use super::settings_file::{self, AgentFlags};
use super::setup::try_confinement;
use super::state_dir::StateDir;
use crate::client::{Client, Transport};
use crate::error::Error;
use crate::{platform, settings, update};

#[derive(clap::Args)]
pub struct Join {
    /// What the farm's operator sent you
    #[arg(env = "GFXFARM_INVITATION", hide_env_values = true)]
    invitation: String,
    /// Agree without being asked
    #[arg(long)]
    yes: bool,
    /// Install the service without being asked
    #[arg(long)]
    service: bool,
    /// Where to keep the credential, builds and unsent reports [default: the user's own state directory]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Join a controller on another machine even though it has no TLS
    #[arg(long)]
    allow_plain_http: bool,
    /// Flags for the agent, such as `-- --no-integrated`
    #[arg(last = true, value_name = "AGENT FLAGS")]
    flags: Vec<String>,
}

impl Join {
    /// `subcommand` is what makes this program serve as an agent, if it needs one.
    ///
    /// An invitation works once, so every other step that can fail comes before it is used.
    pub async fn run(self, subcommand: Option<&str>) -> Result<(), Error> {
        let bad = |flag, why: &dyn ToString| Error::BadOption { flag, why: why.to_string() };
        let invitation: Invitation =
            self.invitation.parse().map_err(|why| bad("the invitation", &why))?;
        let transport =
            Transport { ca: invitation.ca.clone(), allow_plain_http: self.allow_plain_http };
        let client = Client::with(&invitation.controller, "", &transport)?;

        let directory = self.state.clone().or_else(user_state);
        let state = StateDir::open(&directory.ok_or_else(|| bad("--state", &"name a directory"))?)?;
        if let Some(joined) = Enrolment::load(state.root())? {
            let why = format!(
                "this machine has joined {}; to join anew, `leave` first",
                joined.controller
            );
            return Err(bad("--state", &why));
        }
        let given = AgentFlags::command().get_matches_from(&self.flags);
        let chosen = settings::of_flags(&AgentFlags::command(), &given);
        let mut options =
            AgentFlags::from_arg_matches(&given).unwrap_or_else(|it| it.exit()).options;
        if chosen.contains_key("state") {
            return Err(bad("--state", &"give it before the `--`"));
        }
        if options.choices.auto_update && invitation.agent_key.is_none() {
            return Err(bad("--auto-update", &"this invitation names no key for updates"));
        }
        options.choices.volunteer = true;
        if options.name.is_some() || options.publisher.is_some() || options.token_file.is_some() {
            return Err(bad(
                "--name, --publisher and --token-file",
                &"the invitation settles these",
            ));
        }

        // On Windows only the service can confine tests.
        let needs_service = self.service || (!self.yes && options.choices.confines());
        if let Some(why) = platform::service_problem().filter(|_| needs_service) {
            return Err(bad("the service", &why));
        }
        let diagnosis = doctor(&options.devices).await?;
        say(&diagnosis);
        if !diagnosis.has_devices() && !options.cpu {
            return Err(Error::NoGpu);
        }
        let checked = Options { state: state.root().to_owned(), ..options.clone() };
        let trial = spawn_blocking(move || try_confinement(&checked)).await??;
        say(match (options.choices.confines(), trial) {
            (false, _) => "Tests will run unconfined, with all of your rights.\n".to_owned(),
            (true, Ok(())) => {
                "Tests will be confined: no home directory, credential or network.\n".to_owned()
            }
            (true, Err(why)) => {
                format!("The agent takes no work until it can confine tests: {why}.\n")
            }
        });
        say(cost_text(invitation.night));
        say(consent_text(&invitation));
        if !self.yes && !ask("Join?") {
            return Err(Error::NotAgreed);
        }

        // `gfxfarm` is installed by other means, while the agent alone may be a mere download.
        let own = env::current_exe().map_err(Error::NoHelper)?;
        let program = if subcommand.is_some() { own } else { update::install(&own)? };
        settings_file::write(state.root(), &chosen)?;
        let Invitation { publisher, secret, agent_key, .. } = invitation;
        let request = Enrol { protocol: PROTOCOL, invitation: secret };
        let Enrolled { token, agent } = client.post("/v1/enrol", &request).await?;
        let controller = client.url().to_owned();
        let enrolment = Enrolment { controller, transport, publisher, agent, token, agent_key };
        enrolment.save(state.root())?;
        say(format_args!("Joined as {}.", enrolment.agent));
        // Release the state directory's lock, which the service's agent needs.
        let directory = state.root().to_owned();
        drop(state);
        let words = [program.to_string_lossy()].into_iter().chain(subcommand.map(Into::into));
        let words = words.chain(["--state".into(), directory.to_string_lossy()]);
        self.offer_service(&Vec::from_iter(words.map(String::from)), &directory)
    }

    fn offer_service(&self, command: &[String], state: &Path) -> Result<(), Error> {
        let quoted = shlex::try_join(command.iter().map(String::as_str));
        let by_hand = quoted.ok().filter(|_| cfg!(unix)).unwrap_or_else(|| command.join(" "));
        if self.service || (!self.yes && ask("Run the agent as a service, from now on?")) {
            let installed = platform::install_service(command, state);
            say(installed.map_err(|error| Error::Service { error, by_hand })?);
        } else {
            say(format_args!("To start the agent: {by_hand}"));
        }
        Ok(())
    }
}

fn cost_text(night: Option<NightCost>) -> String {
    let (which, NightCost { download, disk }) = match night {
        Some(night) => ("This farm's newest build", night),
        None => (
            "A ROCm nightly typically",
            NightCost { download: 2_300_000_000, disk: 13_000_000_000 },
        ),
    };
    let [download, disk] = [download, disk].map(|bytes| ByteSize(bytes).display().si());
    format!(
        "{which} takes {download} to download and {disk} of disk. Each later night costs only what has \
         changed,\nand at most as much again. --max-download and --max-disk set limits.\n"
    )
}

fn consent_text(Invitation { controller, owner, publisher, agent_key, .. }: &Invitation) -> String {
    let updates = agent_key.iter().map(|key| {
        format!(
            "Updates of the agent, which is not confined, must be signed with this one:\n  {key}\n"
        )
    });
    let updates = String::from_iter(updates);
    format!(
        "This lends your machine to the test farm at {controller}, under the name {owner}.

It will run only jobs and builds that are signed with this key, whose holder you must trust:
  {publisher}
{updates}
The farm will see:
  - your IP address, your operating system, and when the machine is free
  - each GPU's model, memory, PCI address, temperature and power
  - the versions of this agent, your kernel, GPU driver, runtime and firmware
  - the tests' results, output and files
  - after a GPU fault, the kernel's lines about it

A test can hang the GPU. The driver then resets it, and if that card drives your display, the reset
can end your desktop session and lose unsaved work.
"
    )
}

/// Ignores a closed standard output, which must not stop a join half-way.
fn say(text: impl Display) {
    let _ = writeln!(io::stdout(), "{}", printable(&text.to_string()));
}

/// Anything but a yes, including the end of input, counts as no.
fn ask(question: &str) -> bool {
    let _ = write!(io::stdout(), "{question} [y/N] ").and_then(|()| io::stdout().flush());
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
