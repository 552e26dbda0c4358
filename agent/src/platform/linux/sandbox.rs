//! Confines a keeper, and so all that it starts, with bubblewrap.
//!
//! The keeper goes inside, as process 1, since bubblewrap would turn a crash into an exit code.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, io};

use nix::libc;

use crate::platform::mounts::{SandboxMounts, SysfsEntry};
use crate::platform::program::ProgramSpec;
use crate::platform::remove::remove_tree;

/// What every confined program may read. The rest of /etc can name the machine and its people.
pub const SYSTEM_PATHS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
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

/// The command that runs the agent's program in the sandbox.
pub fn command(sandbox: &SandboxMounts) -> io::Result<Command> {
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
    for path in SYSTEM_PATHS.iter().map(Path::new).chain(sandbox.shared.iter().map(|it| &**it)) {
        if !mounted.iter().any(|other| path.starts_with(other)) {
            mount("--ro-bind-try", path, path);
            mounted.push(path);
        }
    }
    for path in sandbox.build.iter().chain([&sandbox.helper]) {
        mount("--ro-bind", path, &sandbox.path_inside(path));
    }
    for (place, entry) in &sandbox.sysfs {
        let (how, source) = match entry {
            SysfsEntry::Mount(real) => ("--ro-bind-try", real),
            SysfsEntry::Link(target) => ("--symlink", target),
        };
        mount(how, source, &Path::new("/sys").join(place));
    }
    for node in &sandbox.device_nodes {
        mount("--dev-bind-try", node, node);
    }
    // Each is a mount of its own, so that a program cannot put a link in its place.
    for directory in ["files", "scratch", "home"].map(|name| sandbox.directory.join(name)) {
        fs::create_dir_all(&directory)?;
        mount("--bind", &directory, &sandbox.path_inside(&directory));
    }
    command
        .args(["--remount-ro", "/dev", "--remount-ro", "/", "--"])
        .arg(sandbox.path_inside(&sandbox.helper));
    // Ctrl-C is the agent's to handle.
    command.process_group(0);
    Ok(command)
}

/// Gives the program its paths as they are inside, and none that leads nowhere there.
pub fn adapt(sandbox: &SandboxMounts, spec: &mut ProgramSpec) {
    let home = sandbox.directory.join("home");
    for (name, value) in [("HOME", &*home.to_string_lossy()), ("USER", NAME), ("TMPDIR", "/tmp")] {
        if spec.env.get(name) == env::var(name).ok().as_ref() {
            spec.env.insert(name.to_owned(), value.to_owned());
        }
    }
    let is_visible = |path: &Path| {
        let system = SYSTEM_PATHS.iter().map(Path::new);
        system.chain(sandbox.readable().map(PathBuf::as_path)).any(|open| path.starts_with(open))
    };
    for name in ["PATH", "LD_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME"] {
        let (Some(value), Ok(own)) = (spec.env.get_mut(name), env::var(name)) else { continue };
        let is_kept =
            |entry: &&str| is_visible(entry.as_ref()) || !own.split(':').any(|it| it == *entry);
        *value = Vec::from_iter(value.split(':').filter(is_kept)).join(":");
    }
    for text in spec.args.iter_mut().chain(spec.env.values_mut()) {
        *text = sandbox.inside(text);
    }
    for path in spec.cwd.iter_mut().chain(&mut spec.stdout).chain([&mut spec.program]) {
        *path = sandbox.path_inside(path);
    }
}

/// Keeps a child from inheriting the capability that a unit gives the agent for the kernel's log.
/// Tests have no business with it, and bubblewrap refuses to start with one.
#[allow(unsafe_code, reason = "a system call between fork and exec")]
pub fn drop_capabilities(command: &mut Command) {
    static HAS_ANY: LazyLock<bool> = LazyLock::new(|| {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("CapAmb:"));
        mask.is_some_and(|mask| !mask.trim().trim_matches('0').is_empty())
    });
    // The hook makes every start slower, so it is used only where it must be.
    if *HAS_ANY {
        // SAFETY: `prctl` takes no pointer here, allocates nothing and takes no lock.
        let clear = || match unsafe {
            libc::prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        // SAFETY: as above, the hook does nothing that is unsafe after a fork.
        unsafe { command.pre_exec(clear) };
    }
}
