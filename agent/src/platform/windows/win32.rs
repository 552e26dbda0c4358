//! Converts to and from the conventions of Win32 calls.

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;

pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub fn check(has_succeeded: i32) -> io::Result<()> {
    if has_succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
