//! Installs the agent as a service with a virtual account, which has no password and few rights.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;

use gfxfarm_jobs::text::with_causes;
use windows_service::service::{
    ServiceAccess, ServiceErrorControl, ServiceInfo, ServiceStartType, ServiceType,
};
use windows_service::service_manager::{ServiceManager, ServiceManagerAccess};

pub const NAME: &str = "gfxfarm-agent";

/// Starts `command` now and at each boot, and says how to undo that.
pub fn install_service(command: &[String], state: &Path) -> io::Result<String> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let account = format!(r"NT SERVICE\{NAME}");
    let failed = |error: windows_service::Error| io::Error::other(with_causes(&error));
    let manager =
        ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CREATE_SERVICE)
            .map_err(|error| {
                io::Error::other(format!("{}; it takes an administrator", failed(error)))
            })?;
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
    grant(state, &format!("{account}:(OI)(CI)M"))?;
    service.start::<&OsStr>(&[]).map_err(failed)?;
    Ok(format!(
        "The service runs from each boot. `sc.exe stop {NAME}` and `sc.exe delete {NAME}` end it."
    ))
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
