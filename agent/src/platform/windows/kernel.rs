//! The display driver's resets, from the System event log, as lines of a kernel log.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::ptr;

use windows_sys::Win32::System::EventLog::{
    EVT_HANDLE, EvtClose, EvtNext, EvtSubscribe, EvtSubscribeToFutureEvents,
};
use windows_sys::Win32::System::Threading::CreateEventW;

use super::win32::wide;

const QUERY: &str = "*[System[Provider[@Name='Display'] and EventID=4101]]";
/// The event's own text is in the user's language.
const LINE: &[u8] = b"Display driver (4101) stopped responding and has recovered\n";

struct Resets {
    subscription: EVT_HANDLE,
    _signal: OwnedHandle,
}

pub fn open_kernel_log(_dev: &Path) -> io::Result<Box<dyn Read + Send>> {
    // SAFETY: both pointers are optional, and the result is null or a handle of our own.
    let signal =
        unsafe { HandleOrNull::from_raw_handle(CreateEventW(ptr::null(), 1, 1, ptr::null())) };
    let signal: OwnedHandle = signal.try_into().map_err(|_| io::Error::last_os_error())?;
    let (channel, query, event) = (wide("System"), wide(QUERY), signal.as_raw_handle());
    let (channel, query, flags) = (channel.as_ptr(), query.as_ptr(), EvtSubscribeToFutureEvents);
    // SAFETY: the strings end in nulls, and the event is kept for as long as the subscription.
    match unsafe { EvtSubscribe(0, event, channel, query, 0, ptr::null(), None, flags) } {
        0 => Err(io::Error::other("the System event log cannot be followed")),
        subscription => Ok(Box::new(Resets { subscription, _signal: signal })),
    }
}

impl Read for Resets {
    /// One line for each event. It never waits.
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        let (mut event, mut count) = (0, 0);
        // SAFETY: the subscription is open, and there is room for the one event that is asked for.
        if unsafe { EvtNext(self.subscription, 1, &mut event, 0, 0, &mut count) } == 0 {
            return Ok(0);
        }
        // SAFETY: the event is ours to close.
        unsafe { EvtClose(event) };
        buffer.write(LINE)
    }
}

impl Drop for Resets {
    fn drop(&mut self) {
        // SAFETY: the subscription is open.
        unsafe { EvtClose(self.subscription) };
    }
}

pub fn open_kfd_events(_kfd: &Path, _gpu_id: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
