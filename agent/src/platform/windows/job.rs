//! Job Objects, which hold a process and all that it starts.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{io, ptr};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::ProcessStatus::{
    K32EnumProcessModules, K32GetModuleFileNameExW, K32GetProcessMemoryInfo,
    PROCESS_MEMORY_COUNTERS,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_INFORMATION, PROCESS_VM_READ,
};

use super::win32::check;

const LISTED: usize = 1024;

static JOBS: Mutex<Vec<Weak<Job>>> = Mutex::new(Vec::new());

/// Its processes end when it is dropped, or the agent dies.
pub struct Job(OwnedHandle);

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room.
#[repr(C)]
struct ProcessList {
    assigned: u32,
    listed: u32,
    ids: [usize; LISTED],
}

impl Job {
    pub fn new() -> io::Result<Arc<Job>> {
        // SAFETY: both arguments are optional, and the result is null or a handle of our own.
        let handle =
            unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = Arc::new(Job(handle.try_into().map_err(|_| io::Error::last_os_error())?));
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // The second keeps a crash from waiting on a dialog.
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure is the one that the class names.
        check(unsafe {
            SetInformationJobObject(job.0.as_raw_handle(), class, (&raw const limits).cast(), size)
        })?;
        let mut jobs = JOBS.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.retain(|job| job.strong_count() > 0);
        jobs.push(Arc::downgrade(&job));
        Ok(job)
    }

    pub fn adopt(&self, child: &Child) -> io::Result<()> {
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) })
    }

    /// Only begins to end the processes.
    pub fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    pub fn processes(&self) -> io::Result<Vec<u32>> {
        let mut list = ProcessList { assigned: 0, listed: 0, ids: [0; LISTED] };
        let (class, size) = (JobObjectBasicProcessIdList, size_of_val(&list) as u32);
        let (job, buffer) = (self.0.as_raw_handle(), (&raw mut list).cast());
        // SAFETY: the structure is the one that the class names, and has the size that is given.
        check(unsafe { QueryInformationJobObject(job, class, buffer, size, ptr::null_mut()) })?;
        Ok(list.ids.iter().take(list.listed as usize).map(|&id| id as u32).collect())
    }
}

/// All that the agent has started.
pub fn children() -> Vec<u32> {
    let jobs = JOBS.lock().unwrap_or_else(PoisonError::into_inner);
    jobs.iter().filter_map(|job| job.upgrade()?.processes().ok()).flatten().collect()
}

pub fn children_memory() -> u64 {
    let memory = |process: OwnedHandle| {
        let mut counters = PROCESS_MEMORY_COUNTERS::default();
        let size = size_of_val(&counters) as u32;
        // SAFETY: the handle is open, and the structure has the size that is given.
        unsafe { K32GetProcessMemoryInfo(process.as_raw_handle(), &mut counters, size) };
        counters.WorkingSetSize as u64
    };
    children().into_iter().filter_map(open).map(memory).sum()
}

/// The files that a process has loaded.
pub fn libraries(process: u32) -> Vec<PathBuf> {
    let Some(process) = open(process) else { return Vec::new() };
    let (process, mut modules, mut needed) =
        (process.as_raw_handle(), [ptr::null_mut(); LISTED], 0);
    let size = size_of_val(&modules) as u32;
    // SAFETY: the handle is open, and the array has the size that is given.
    unsafe { K32EnumProcessModules(process, modules.as_mut_ptr(), size, &mut needed) };
    let file = |module| {
        let mut name = [0; 1024];
        // SAFETY: the handle is open, and the buffer has the length that is given.
        let length = unsafe { K32GetModuleFileNameExW(process, module, name.as_mut_ptr(), 1024) };
        Some(OsString::from_wide(name.get(..length as usize)?).into())
    };
    modules.into_iter().take_while(|module| !module.is_null()).filter_map(file).collect()
}

fn open(process: u32) -> Option<OwnedHandle> {
    let access = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ;
    // SAFETY: the result is null or a handle of our own.
    unsafe { HandleOrNull::from_raw_handle(OpenProcess(access, 0, process)) }.try_into().ok()
}
