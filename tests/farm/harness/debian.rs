//! Debian's real MIOpen and rocBLAS, in the root that `.ci/rocm` unpacks, on a made-up device.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::{Ended, Gpu, Lab, Process, Results, repository, within};

pub struct Debian {
    pub lab: Lab,
    root: PathBuf,
}

impl Debian {
    /// With `device.so`, which the suites of [`Debian::job`] preload.
    pub fn new() -> Debian {
        let root = std::env::var_os("GFXFARM_TEST_DEBIAN")
            .expect("run .ci/rocm, and set GFXFARM_TEST_DEBIAN");
        let debian = Debian { lab: Lab::new(), root: root.into() };
        let flags = "-std=c++17 -O2 -Wall -Wextra -Werror -shared -fPIC -D__HIP_PLATFORM_AMD__";
        debian.compile("device.cpp", flags, "device.so");
        debian
    }

    /// Makes a program with device code for this target.
    pub fn hip_program(&self, target: &str, path: &str) {
        self.lab.write(path, "");
        self.compile("program.hip", &format!("--offload-arch={target} --hip-link"), path);
    }

    fn compile(&self, source: &str, flags: &str, output: &str) {
        let source = repository(&format!("tests/programs/debian/{source}"));
        self.shell(&format!("/usr/bin/clang++-* {flags} '{source}' -o {output}")).expect(0);
    }

    /// Copies one of the packages' test programs into `build/bin`, and with it no ROCm.
    pub fn add_to_build(&self, program: &str) {
        self.shell(&format!("mkdir -p build/bin && cp /usr/libexec/rocm/*/{program} build/bin"))
            .expect(0);
    }

    /// Writes `job.yaml` with one suite. Its shards share their compiled kernels, which take 6 s each.
    pub fn job(&self, settings: &str, env: &str) {
        let (device, cache) = (self.lab.path("device.so"), self.lab.path("kernels"));
        let env = format!("LD_PRELOAD: {device:?}, MIOPEN_CUSTOM_CACHE_DIR: {cache:?}, {env}");
        let suite = format!("{{name: s, {settings}, env: {{{env}}}}}");
        self.lab.write(
            "job.yaml",
            format!("name: real\ntimeouts: {{startup: 10m}}\nsuites: [{suite}]"),
        );
    }

    /// Runs `job.yaml` against `build`.
    pub fn run(&self, gpus: &[Gpu], flags: &str) -> Results {
        let host = self.lab.host("local", gpus);
        self.shell(&format!(
            "gfxfarm run job.yaml --build build --json - --all-cases {host} {flags}"
        ))
        .results()
    }

    pub fn shell(&self, script: &str) -> Ended {
        let mut process = self.spawn(script);
        // Each start of rocblas-test takes over a minute.
        within(Duration::from_secs(1200), "the script has ended", || process.status().is_some());
        process.wait()
    }

    /// Starts a script in the lab, with Debian's system in place of this machine's.
    fn spawn(&self, script: &str) -> Process {
        let binaries = PathBuf::from(env!("CARGO_BIN_EXE_gfxfarm")).with_file_name("");
        let mut command = Command::new("bwrap");
        for name in ["usr", "etc", "build", "bin", "lib", "lib64"] {
            command.arg("--ro-bind").arg(self.root.join(name)).arg(format!("/{name}"));
        }
        command.args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--die-with-parent"]);
        for path in [repository("").into(), binaries.clone()] {
            command.arg("--ro-bind").args([&path, &path]);
        }
        command.arg("--bind").args([self.lab.root(), self.lab.root()]).arg("--clearenv");
        command.args(["--setenv", "PATH", &format!("{}:/usr/bin", binaries.display())]);
        command.args(["--setenv", "HOME"]).arg(self.lab.root());
        command.args(["sh", "-c", script]).current_dir(self.lab.root());
        Process::start(command)
    }
}
