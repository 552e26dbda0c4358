//! `gfxfarm internal …`: the child processes that an agent makes of its own program.

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use clap::Parser;
use gfxfarm_jobs::device::Backend;
use gfxfarm_jobs::suite::conv::request::{Request, driver_case_named};
use gfxfarm_jobs::suite::dbsync;
use gfxfarm_jobs::text::with_causes;
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};

use crate::health::NO_RUNTIME;
use crate::platform;

#[derive(Parser)]
#[command(name = "gfxfarm internal", no_binary_name = true)]
enum Task {
    /// Runs one program for an agent, and leaves none of its processes behind
    Keep,
    /// Runs verified convolutions
    Conv {
        #[command(flatten)]
        device: DeviceArgs,
        /// A case's name
        #[arg(long = "case", required_unless_present = "request", conflicts_with = "request")]
        cases: Vec<String>,
        request: Option<PathBuf>,
    },
    /// Checks the tensors that MIOpenDriver has dumped in the working directory
    Recompute {
        /// The case's name
        case: String,
        /// The error that the driver found against its reference
        #[arg(long, default_value_t = 0.0)]
        driver_error: f64,
    },
    /// Checks the structure of MIOpen databases
    Dbsync {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Tells whether a device works
    Probe(DeviceArgs),
    /// Lists the GPUs that a runtime sees
    Discover {
        #[arg(value_parser = backend)]
        backend: Backend,
    },
}

#[derive(clap::Args)]
struct DeviceArgs {
    /// cpu, hip or cuda
    #[arg(long, value_parser = backend)]
    backend: Backend,
    #[arg(long)]
    arch: String,
}

fn backend(name: &str) -> Result<Backend, value::Error> {
    Backend::deserialize(StrDeserializer::new(name))
}

/// Takes the words after `internal`. Call it before any thread has been started.
pub fn internal(args: Vec<OsString>) -> ExitCode {
    // The keeper starts once for each launch, so it skips the cost of the parser.
    let task = if args == ["keep"] { Task::Keep } else { Task::parse_from(args) };
    let Err(error) = run(task) else { return ExitCode::SUCCESS };
    eprintln!("gfxfarm: {}", with_causes(&*error));
    match error.downcast_ref::<gfxfarm_kernels::Error>() {
        Some(error) if error.is_no_runtime() => ExitCode::from(NO_RUNTIME),
        _ => ExitCode::FAILURE,
    }
}

fn run(task: Task) -> Result<(), Box<dyn Error>> {
    match task {
        Task::Keep => platform::keep()?,
        Task::Conv { device, cases, request } => {
            let request = match request {
                Some(path) => serde_json::from_slice(&fs::read(path)?)?,
                None => Request::for_cases(device.backend, &device.arch, &cases)?,
            };
            gfxfarm_kernels::run(&request, &mut io::stdout())?;
        }
        Task::Recompute { case, driver_error } => {
            let case = driver_case_named(&case)?;
            println!("{}", gfxfarm_kernels::recompute(&case, driver_error, Path::new("."))?)
        }
        Task::Dbsync { args } => dbsync::child_main(&args, &mut io::stdout())?,
        Task::Probe(device) => {
            println!("{}", gfxfarm_kernels::probe(device.backend, &device.arch)?)
        }
        Task::Discover { backend } => {
            println!("{}", serde_json::to_string(&gfxfarm_kernels::discover(backend)?)?)
        }
    }
    Ok(())
}
