//! What a confined program sees. The agent's own directories are at fixed paths there, since their
//! real ones name the machine's owner.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

const ROOT: &str = "/gfxfarm";

/// All of it beyond the system's own programs and libraries.
#[derive(Clone, Debug)]
#[cfg_attr(windows, allow(dead_code))]
pub struct SandboxMounts {
    /// Its `files`, `scratch`, `home` and `tmp` can be written.
    pub directory: PathBuf,
    pub build: Option<PathBuf>,
    /// The agent's program.
    pub helper: PathBuf,
    /// These are at their real paths.
    pub shared: Vec<PathBuf>,
    pub device_nodes: Vec<PathBuf>,
    /// Each with its path under /sys.
    pub sysfs: Vec<(PathBuf, SysfsEntry)>,
}

#[derive(Clone, Debug)]
#[cfg_attr(windows, allow(dead_code))]
pub enum SysfsEntry {
    /// The real file or directory.
    Mount(PathBuf),
    Link(PathBuf),
}

impl SandboxMounts {
    pub fn readable(&self) -> impl Iterator<Item = &PathBuf> {
        self.shared.iter().chain(&self.build).chain([&self.helper, &self.directory])
    }

    /// Real paths, each with its place. Windows has no mounts.
    fn moved(&self) -> impl Iterator<Item = (Cow<'_, str>, String)> {
        let build = self.build.iter().map(|build| (build, "/build"));
        let all =
            build.chain([(&self.helper, "/agent"), (&self.directory, "")]).filter(|_| cfg!(unix));
        all.map(|(real, place)| (real.to_string_lossy(), format!("{ROOT}{place}")))
    }

    /// Text with its paths as a confined program must be given them.
    pub fn inside(&self, text: &str) -> String {
        self.moved().fold(text.to_owned(), |text, (real, place)| text.replace(&*real, &place))
    }

    pub fn path_inside(&self, path: &Path) -> PathBuf {
        self.inside(&path.to_string_lossy()).into()
    }

    /// What a confined program has printed, with its paths as the agent knows them.
    pub fn outside<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(at) = text.find(ROOT).filter(|_| cfg!(unix)) else { return text.into() };
        let (mut whole, mut rest) = (text[..at].to_owned(), &text[at..]);
        while let Some((real, place)) = self.moved().find(|(_, place)| rest.starts_with(place)) {
            let after = &rest[place.len()..];
            let next = after.find(ROOT).unwrap_or(after.len());
            whole.extend([&*real, &after[..next]]);
            rest = &after[next..];
        }
        whole.into()
    }

    /// Makes the links that the agent has left in a directory work inside.
    pub fn retarget_links(&self, directory: &Path) -> io::Result<()> {
        for link in WalkDir::new(directory).into_iter().flatten().filter(|it| it.path_is_symlink())
        {
            let target = self.path_inside(&fs::read_link(link.path())?);
            #[cfg(unix)]
            fs::remove_file(link.path())
                .and_then(|()| std::os::unix::fs::symlink(&target, link.path()))?;
            #[cfg(windows)]
            drop(target);
        }
        Ok(())
    }
}
