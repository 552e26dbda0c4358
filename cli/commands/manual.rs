//! `gfxfarm manual`: manual pages and shell completions, for packages.

use std::fs;
use std::path::{Path, PathBuf};

use clap_complete::Shell;

use crate::exit::{Exit, Failure, Result};

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/gfxfarm"),
    (Shell::Fish, "fish/vendor_completions.d/gfxfarm.fish"),
    (Shell::Zsh, "zsh/vendor-completions/_gfxfarm"),
];

#[derive(clap::Args)]
pub struct Manual {
    /// Such as /usr/share or ~/.local/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

impl Manual {
    pub fn run(self) -> Result {
        write_into(&self.share).map_err(Failure::writing(&self.share))?;
        Ok(Exit::Success)
    }
}

fn write_into(share: &Path) -> std::io::Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(crate::command(), pages)?;
    for (shell, place) in COMPLETIONS {
        let (path, mut script) = (share.join(place), Vec::new());
        clap_complete::generate(shell, &mut crate::command(), "gfxfarm", &mut script);
        fs::create_dir_all(path.parent().unwrap_or(share))?;
        fs::write(path, script)?;
    }
    Ok(())
}
