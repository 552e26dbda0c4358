//! Installs the agent as a service with a virtual account, which has no password and few rights.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use gfxfarm_jobs::text::with_causes;
use windows_service::service::{
    Service, ServiceAccess, ServiceErrorControl, ServiceInfo, ServiceStartType, ServiceType,
};
use windows_service::service_manager::{ServiceManager, ServiceManagerAccess};

pub const NAME: &str = "gfxfarm-agent";

fn service_manager() -> io::Result<ServiceManager> {
    ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CREATE_SERVICE).map_err(
        |error| io::Error::other(format!("{}; it takes an administrator", with_causes(&error))),
    )
}

/// Why this user could not install the service.
pub fn service_problem() -> Option<String> {
    service_manager().err().map(|error| error.to_string())
}

/// Starts `command` now and at each boot, and says how to undo that.
pub fn install_service(command: &[String], state: &Path) -> io::Result<String> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let account = format!(r"NT SERVICE\{NAME}");
    let failed = |error: windows_service::Error| io::Error::other(with_causes(&error));
    let manager = service_manager()?;
    let info = ServiceInfo {
        name: NAME.into(),
        display_name: "gfxfarm agent".into(),
        service_type: ServiceType::OWN_PROCESS,
        start_type: ServiceStartType::AutoStart,
        error_control: ServiceErrorControl::Normal,
        executable_path: program.into(),
        launch_arguments: arguments.iter().map(Into::into).collect(),
        dependencies: Vec::new(),
        account_name: Some(account.as_str().into()),
        account_password: None,
    };
    let service = manager.create_service(&info, ServiceAccess::START).map_err(failed)?;
    // The account exists only from now on.
    grant(Path::new(program), &format!("{account}:RX"))?;
    // An update is a new file there.
    if let Some(directory) =
        installed_program().as_deref().and_then(Path::parent).filter(|it| it.exists())
    {
        grant(directory, &format!("{account}:(OI)(CI)RX"))?;
    }
    grant(state, &format!("{account}:(OI)(CI)M"))?;
    service.start::<&OsStr>(&[]).map_err(failed)?;
    Ok(format!(
        "The service runs from each boot. `{program} status` shows what it does, and `leave` ends it."
    ))
}

fn open(access: ServiceAccess) -> windows_service::Result<Service> {
    ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CONNECT)?
        .open_service(NAME, access)
}

/// The command line of the service that serves this state directory, if one does.
pub fn service_command(state: &Path) -> Option<String> {
    let command = open(ServiceAccess::QUERY_CONFIG).ok()?.query_config().ok()?.executable_path;
    let command = command.to_string_lossy().into_owned();
    command.contains(&*std::path::absolute(state).ok()?.to_string_lossy()).then_some(command)
}

pub fn remove_service() -> io::Result<()> {
    let service = open(ServiceAccess::STOP | ServiceAccess::DELETE);
    // It may have stopped already.
    let removed = service.and_then(|it| (it.stop(), it.delete()).1);
    removed.map_err(|error| {
        io::Error::other(format!("{}; it takes an administrator", with_causes(&error)))
    })
}

/// Outside the state directory, which tests can write to.
pub fn installed_program() -> Option<PathBuf> {
    Some(
        PathBuf::from(std::env::var_os("LOCALAPPDATA")?)
            .join(r"Programs\gfxfarm\gfxfarm-agent.exe"),
    )
}

pub fn restart(_program: &Path) -> io::Error {
    io::Error::other("a service cannot start itself again")
}

fn grant(path: &Path, right: &str) -> io::Result<()> {
    let output = Command::new("icacls.exe").arg(path).args(["/grant", right]).output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "icacls: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
