//! Whether someone needs the machine: its battery, its displays and its desktop session.

use std::path::Path;
use std::{io, ptr};

use windows_sys::Win32::System::Power::{GetSystemPowerStatus, SYSTEM_POWER_STATUS};
use windows_sys::Win32::System::RemoteDesktop::{
    WTS_CURRENT_SERVER_HANDLE, WTS_SESSIONSTATE_LOCK, WTSFreeMemory, WTSGetActiveConsoleSessionId,
    WTSINFOEXW, WTSQuerySessionInformationW, WTSSessionInfoEx,
};

use super::win32::check;
use crate::platform::gpu::AmdGpu;

pub fn is_on_battery(_sysfs: &Path) -> bool {
    let mut status = SYSTEM_POWER_STATUS::default();
    // SAFETY: the pointer is valid.
    check(unsafe { GetSystemPowerStatus(&mut status) }).is_ok() && status.ACLineStatus == 0
}

/// A service sees no displays, so every card is taken to drive one.
pub fn drives_display(_sysfs: &Path, _: Option<&AmdGpu>) -> bool {
    true
}

/// Whether someone is signed in at the console, and has not locked it.
pub fn is_desktop_in_use() -> io::Result<bool> {
    // SAFETY: it takes no argument.
    let session = unsafe { WTSGetActiveConsoleSessionId() };
    if session == u32::MAX {
        return Ok(false);
    }
    let (server, mut buffer, mut size) = (WTS_CURRENT_SERVER_HANDLE, ptr::null_mut(), 0);
    // SAFETY: the pointers are valid. On success the buffer holds the structure that the class
    // names, whose only level is 1, and is ours to free.
    let info = unsafe {
        check(WTSQuerySessionInformationW(
            server,
            session,
            WTSSessionInfoEx,
            &mut buffer,
            &mut size,
        ))?;
        let info = buffer.cast::<WTSINFOEXW>().read_unaligned().Data.WTSInfoExLevel1;
        WTSFreeMemory(buffer.cast());
        info
    };
    Ok(info.UserName[0] != 0 && info.SessionFlags != WTS_SESSIONSTATE_LOCK.cast_signed())
}
