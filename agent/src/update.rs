//! Installs the agent's own program, replaces it with a newer one, and goes back if that fails.
//!
//! A newer program waits beside the installed one as `.new`, and the one before stays as `.old`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use gfxfarm_jobs::signing::PublicKey;
use gfxfarm_jobs::wire::{AgentRelease, AgentVersion};

use crate::client::Client;
use crate::error::Error;
use crate::platform;
use crate::text::quote;

const REHEARSAL_TIME: Duration = Duration::from_secs(60);
/// In the state directory. It is empty until the new program first starts, and goes once that has worked.
const TRIAL: &str = "update-trial";
/// Holds the version that did not start, which is not tried again unasked.
const REJECTED: &str = "update-rejected";

/// Puts a downloaded agent where it will stay, unless a package has done that, and gives its path.
pub fn install(own: &Path) -> Result<PathBuf, Error> {
    let Some(program) =
        platform::installed_program().filter(|it| it != own && !own.starts_with("/usr"))
    else {
        return Ok(own.to_owned());
    };
    let copy = || write_program(&program, &fs::read(own)?);
    copy().map_err(Error::file(&program)).map(|()| program.clone())
}

fn write_program(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(bytes)?;
    #[cfg(unix)]
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

/// The installed program, when that is the one that is running.
pub struct Installation {
    program: PathBuf,
    state: PathBuf,
}

impl Installation {
    pub fn find(state: &Path) -> Option<Installation> {
        let program = platform::installed_program()?;
        let is_running =
            program.canonicalize().ok()? == env::current_exe().ok()?.canonicalize().ok()?;
        is_running.then(|| Installation { program, state: state.to_owned() })
    }

    /// `gfxfarm-agent.new`, or on Windows `gfxfarm-agent.new.exe`.
    fn beside(&self, word: &str) -> PathBuf {
        self.program.with_extension(format!("{word}{}", env::consts::EXE_SUFFIX))
    }

    /// Fetches a newer program that `key` has signed and that starts, if there is one.
    pub async fn stage(
        &self,
        client: &Client,
        key: &PublicKey,
        is_asked: bool,
    ) -> Result<Option<AgentVersion>, Error> {
        let releases = client.agent_releases().await?;
        let newest = AgentRelease::newest(&releases, &AgentRelease::own_platform());
        let Some(release) = newest.filter(|it| it.version > AgentVersion::own()) else {
            return Ok(None);
        };
        let version = release.version.to_string();
        if !is_asked && fs::read_to_string(self.state.join(REJECTED)).is_ok_and(|it| it == version)
        {
            return Ok(None);
        }
        let refuse = |why: &dyn ToString| {
            Error::Update(format!("{version} is refused: {}", why.to_string()))
        };
        release.verify(key).map_err(|why| refuse(&why))?;
        let bytes = client.agent_program(release).await.map_err(|why| refuse(&why))?;
        let draft = self.beside("draft");
        write_program(&draft, &bytes).map_err(Error::file(&draft))?;
        if let Err(why) = self.rehearse(&draft, &version).await {
            let _ = (fs::remove_file(draft), fs::write(self.state.join(REJECTED), &version));
            return Err(refuse(&format_args!("it does not start here: {why}")));
        }
        fs::rename(&draft, self.beside("new")).map_err(Error::file(&draft))?;
        Ok(Some(release.version.clone()))
    }

    async fn rehearse(&self, program: &Path, version: &str) -> Result<(), String> {
        let mut command = tokio::process::Command::new(program);
        command
            .args(["rehearse", "--state"])
            .arg(&self.state)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(REHEARSAL_TIME, command.output()).await;
        let output = output.map_err(|why| why.to_string())?.map_err(|why| why.to_string())?;
        match output.status.success() && output.stdout.trim_ascii() == version.as_bytes() {
            true => Ok(()),
            false => Err(format!(
                "{} {}",
                output.status,
                quote(&String::from_utf8_lossy(&output.stderr))
            )),
        }
    }

    pub fn is_staged(&self) -> bool {
        self.beside("new").exists()
    }

    /// No shard may be running, since its processes start this program.
    pub fn swap(&self) -> Result<(), Error> {
        let swap = || {
            fs::write(self.state.join(TRIAL), "")?;
            self.replace_with("new", "old")
        };
        swap().map_err(Error::file(&self.program))
    }

    fn replace_with(&self, incoming: &str, outgoing: &str) -> io::Result<()> {
        let _ = fs::remove_file(self.beside(outgoing));
        // Windows can rename a running program, but not replace it.
        let set_aside = if cfg!(windows) { fs::rename } else { fs::hard_link };
        set_aside(self.program.clone(), self.beside(outgoing))?;
        fs::rename(self.beside(incoming), &self.program)
    }

    pub fn is_on_trial(&self) -> bool {
        self.state.join(TRIAL).exists()
    }

    /// Notes a start, and tells whether an earlier one of this update has died.
    pub fn has_died_on_trial(&self) -> bool {
        let Ok(tried) = fs::read(self.state.join(TRIAL)) else { return false };
        let _ = fs::write(self.state.join(TRIAL), AgentVersion::own().to_string());
        !tried.is_empty()
    }

    pub fn end_trial(&self) {
        let _ = fs::remove_file(self.state.join(TRIAL));
    }

    pub fn go_back(&self) -> Result<(), Error> {
        let _ = fs::rename(self.state.join(TRIAL), self.state.join(REJECTED));
        self.replace_with("old", "draft").map_err(Error::file(&self.program))
    }

    /// Windows keeps the file of a running program, which its owner must then delete.
    pub fn remove(&self) {
        for path in
            ["new", "old", "draft"].map(|word| self.beside(word)).iter().chain([&self.program])
        {
            let _ = fs::remove_file(path);
        }
    }
}
