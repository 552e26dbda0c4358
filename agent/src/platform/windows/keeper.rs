//! `internal keep`: starts one program, once the agent has put this process in a job.
//!
//! A [`ProgramSpec`] comes on standard input only after that, so nothing can escape the job. The
//! program's output goes to standard output, and how it ended to standard error.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::process::CommandExt;
use std::process::{Command, Stdio};

use gfxfarm_jobs::suite::Exit;
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SEM_NOOPENFILEERRORBOX, SetErrorMode,
};

use crate::platform::program::{ProgramEnd, ProgramSpec};

pub fn keep() -> io::Result<()> {
    // The program inherits this, so a crash or a missing DLL opens no dialog.
    // SAFETY: it takes no pointer.
    unsafe {
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX)
    };
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let spec: ProgramSpec = serde_json::from_str(&line)?;
    let ending =
        run(&spec).map_or_else(|it| ProgramEnd::CannotStart(spec.explain(&it)), ProgramEnd::Exited);
    writeln!(io::stderr(), "{}", serde_json::to_string(&ending)?)
}

fn run(spec: &ProgramSpec) -> io::Result<Exit> {
    let mut command = Command::new(&spec.program);
    match &spec.args[..] {
        // After /S, cmd takes what stands between the outer quotes as it is.
        [s, c, line] if s == "/S" && c == "/C" => command.raw_arg(format!("/S /C \"{line}\"")),
        args => command.args(args),
    };
    command.env_clear().envs(&spec.env).stdin(Stdio::null()).stderr(io::stdout());
    if let Some(cwd) = &spec.cwd {
        command.current_dir(cwd);
    }
    if let Some(path) = &spec.stdout {
        command.stdout(File::create(path)?);
    }
    let code = command.status()?.code().ok_or(io::ErrorKind::InvalidData)?;
    Ok(Exit::Code(code.cast_unsigned()))
}
