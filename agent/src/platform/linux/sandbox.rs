//! Confines a keeper, and so all that it starts, with bubblewrap.
//!
//! The keeper goes inside, as process 1, since bubblewrap would turn a crash into an exit code.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::platform::program::{SandboxMounts, Variables};
use crate::platform::remove::remove_tree;

/// What every confined program may read. The rest of /etc can name the machine and its people.
pub const SYSTEM_PATHS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/sys",
    "/nix/store",
    "/opt/amdgpu",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/OpenCL",
    "/etc/os-release",
];
const NAME: &str = "gfxfarm";
const ID: &str = "1000";

fn bubblewrap() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|directory| directory.join("bwrap")).find(|it| it.is_file())
}

pub fn sandbox_problem() -> Option<String> {
    bubblewrap().is_none().then(|| "the package bubblewrap is not installed".to_owned())
}

/// The command that runs `helper` in the sandbox.
pub fn command(sandbox: &SandboxMounts, helper: &Path) -> io::Result<Command> {
    let mut command = Command::new(bubblewrap().ok_or_else(|| io::Error::other("bwrap is gone"))?);
    command.args(["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]);
    command.args(["--uid", ID, "--gid", ID, "--hostname", NAME, "--chdir", "/"]);
    command.args(["--proc", "/proc", "--dev", "/dev"]);
    let mut mount = |how: &str, source: &Path, place: &Path| {
        command.arg(how).arg(source).arg(place);
    };

    // Mount points can lie under /tmp, where an earlier program could have left links for them.
    let [tmp, passwd] = ["tmp", "passwd"].map(|name| sandbox.directory.join(name));
    remove_tree(&tmp)?;
    fs::create_dir_all(&tmp)?;
    mount("--bind", &tmp, Path::new("/tmp"));
    mount("--bind", &tmp, Path::new("/dev/shm"));
    fs::write(&passwd, format!("{NAME}:x:{ID}:{ID}::/tmp:/bin/sh\n"))?;
    mount("--ro-bind", &passwd, Path::new("/etc/passwd"));

    let mut mounted: Vec<&Path> = Vec::new();
    for path in SYSTEM_PATHS.iter().map(Path::new).chain(sandbox.readable.iter().map(|it| &**it)) {
        if !mounted.iter().any(|other| path.starts_with(other)) {
            mount("--ro-bind-try", path, path);
            mounted.push(path);
        }
    }
    for node in &sandbox.device_nodes {
        mount("--dev-bind-try", node, node);
    }
    // Each is a mount of its own, so that a program cannot put a link in its place.
    for directory in ["files", "scratch", "home"].map(|name| sandbox.directory.join(name)) {
        fs::create_dir_all(&directory)?;
        mount("--bind", &directory, &directory);
    }
    command.args(["--remount-ro", "/dev", "--remount-ro", "/", "--"]).arg(helper);
    // Ctrl-C is the agent's to handle.
    command.process_group(0);
    Ok(command)
}

/// Replaces the inherited variables whose values mean nothing in the sandbox.
pub fn adapt_variables(sandbox: &SandboxMounts, variables: &mut Variables) {
    let home = sandbox.directory.join("home");
    for (name, value) in [("HOME", &*home.to_string_lossy()), ("USER", NAME), ("TMPDIR", "/tmp")] {
        if variables.get(name) == env::var(name).ok().as_ref() {
            variables.insert(name.to_owned(), value.to_owned());
        }
    }
}
