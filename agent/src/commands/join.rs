//! `join`: takes a volunteer from an invitation to a running agent.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Parser;
use gfxfarm_jobs::text::printable;
use gfxfarm_jobs::wire::{Enrol, Enrolled, PROTOCOL};
use tokio::task::spawn_blocking;

use super::doctor::doctor;
use super::enrolment::{Enrolment, user_state};
use super::invitation::Invitation;
use super::options::Options;
use super::setup::check_options;
use super::state_dir::StateDir;
use crate::client::{Client, Transport};
use crate::error::Error;
use crate::platform;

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

#[derive(Parser)]
#[command(no_binary_name = true, name = "join INVITATION --")]
struct AgentFlags {
    #[command(flatten)]
    options: Options,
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
            let file = Enrolment::file(state.root());
            let why = format!(
                "this machine has joined {}; to join anew, delete {}",
                joined.controller,
                file.display()
            );
            return Err(bad("--state", &why));
        }
        let mut flags = vec!["--state".to_owned(), state.root().to_string_lossy().into_owned()];
        flags.extend(self.flags.iter().cloned());
        let mut options = AgentFlags::try_parse_from(&flags).unwrap_or_else(|it| it.exit()).options;
        options.choices.volunteer = true;
        if options.name.is_some() || options.publisher.is_some() || options.token_file.is_some() {
            return Err(bad(
                "--name, --publisher and --token-file",
                &"the invitation settles these",
            ));
        }
        let program = env::current_exe().map_err(Error::NoHelper)?.to_string_lossy().into_owned();
        let command = [program].into_iter().chain(subcommand.map(String::from)).chain(flags);

        let diagnosis = doctor(&options.devices).await?;
        say(&diagnosis);
        if !diagnosis.has_devices() && !options.cpu {
            return Err(Error::NoGpu);
        }
        let (checked, root) = (options.clone(), state.root().to_owned());
        let confined = spawn_blocking(move || check_options(&Options { state: root, ..checked }));
        say(confined.await??);
        say(consent_text(&invitation));
        if !self.yes && !ask("Join?") {
            return Err(Error::NotAgreed);
        }

        let Invitation { publisher, secret, .. } = invitation;
        let request = Enrol { protocol: PROTOCOL, invitation: secret };
        let Enrolled { token, agent } = client.post("/v1/enrol", &request).await?;
        let controller = client.url().to_owned();
        let enrolment = Enrolment { controller, transport, publisher, agent, token };
        enrolment.save(state.root())?;
        say(format_args!("Joined as {}.", enrolment.agent));
        // Release the state directory's lock, which the service's agent needs.
        let directory = state.root().to_owned();
        drop(state);
        self.offer_service(&Vec::from_iter(command), &directory)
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

fn consent_text(Invitation { controller, owner, publisher, .. }: &Invitation) -> String {
    format!(
        "This lends your machine to the test farm at {controller}, under the name {owner}.

It will run only jobs and builds that are signed with this key, whose holder you must trust:
  {publisher}

The farm will see:
  - your IP address, your operating system, and when the machine is free
  - each GPU's model, memory, PCI address, temperature and power
  - the versions of your kernel, GPU driver, runtime and firmware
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
