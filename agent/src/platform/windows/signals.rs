//! What asks an agent to end: the console, or the service manager if that started it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::windows::io::IntoRawHandle;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, thread};

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use tokio::sync::Notify;
use windows_service::service::{
    ServiceControl, ServiceControlAccept, ServiceExitCode, ServiceState, ServiceStatus, ServiceType,
};
use windows_service::service_control_handler::{
    self, ServiceControlHandlerResult, ServiceStatusHandle,
};
use windows_service::{define_windows_service, service_dispatcher};
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetStdHandle};

use super::service::NAME;
use super::win32::check;
use crate::platform::stop::{AgentFailure, StopRequest};

/// `None` in a console.
static SERVICE: OnceLock<Option<ServiceStatusHandle>> = OnceLock::new();
static STOP: Notify = Notify::const_new();

pub fn is_service() -> bool {
    SERVICE.get().is_some_and(Option::is_some)
}

pub struct StopSignals {
    interrupt: CtrlC,
    drain: CtrlBreak,
}

impl StopSignals {
    /// A service has no standard error, so its log goes to the state directory.
    pub fn listen(state: &Path) -> io::Result<StopSignals> {
        thread::spawn(|| {
            // It fails at once unless the service manager started this process.
            let _ = service_dispatcher::start(NAME, entry);
            SERVICE.get_or_init(|| None);
        });
        if SERVICE.wait().is_some() {
            fs::create_dir_all(state)?;
            let _ = fs::rename(state.join("agent.log"), state.join("agent.old.log"));
            let log = File::create(state.join("agent.log"))?;
            // SAFETY: the handle is never closed.
            check(unsafe { SetStdHandle(STD_ERROR_HANDLE, log.into_raw_handle()) })?;
        }
        Ok(StopSignals { interrupt: ctrl_c()?, drain: ctrl_break()? })
    }

    pub async fn next(&mut self) -> StopRequest {
        tokio::select! {
            _ = self.drain.recv() => StopRequest::Drain,
            _ = self.interrupt.recv() => StopRequest::Stop,
            () = STOP.notified() => StopRequest::Stop,
        }
    }

    /// Reports the stop to the service manager, which may then end the process at once.
    pub fn close(self, failure: Option<AgentFailure>) {
        let code = match failure.filter(|_| is_service()) {
            Some(AgentFailure { message, is_bad_input }) => {
                tracing::error!("{message}");
                ServiceExitCode::ServiceSpecific(if is_bad_input { 2 } else { 4 })
            }
            None => ServiceExitCode::NO_ERROR,
        };
        if let Some(Some(service)) = SERVICE.get() {
            report(service, ServiceState::Stopped, code);
        }
    }
}

define_windows_service!(entry, register);

fn register(_: Vec<OsString>) {
    let service = service_control_handler::register(NAME, |control| match control {
        ServiceControl::Stop | ServiceControl::Shutdown => {
            STOP.notify_one();
            ServiceControlHandlerResult::NoError
        }
        ServiceControl::Interrogate => ServiceControlHandlerResult::NoError,
        _ => ServiceControlHandlerResult::NotImplemented,
    });
    if let Ok(service) = &service {
        report(service, ServiceState::Running, ServiceExitCode::NO_ERROR);
    }
    SERVICE.get_or_init(|| service.ok());
}

fn report(service: &ServiceStatusHandle, state: ServiceState, exit_code: ServiceExitCode) {
    let _ = service.set_service_status(ServiceStatus {
        service_type: ServiceType::OWN_PROCESS,
        current_state: state,
        controls_accepted: ServiceControlAccept::STOP | ServiceControlAccept::SHUTDOWN,
        exit_code,
        checkpoint: 0,
        wait_hint: Duration::ZERO,
        process_id: None,
    });
}
