//! HIP and CUDA's driver API as one: devices, memory, modules, launches and events.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::time::Duration;

use bytemuck::Pod;

use super::library::{Function, Installation, Library, Part, Vendor, functions};
use crate::error::Cause;

// Both vendors use these numbers.
pub const NO_DEVICE: Status = 100;
const NOT_READY: Status = 600;

pub type Status = c_int;
pub type Address = u64;
pub type Handle = *mut c_void;

const DEFAULT_STREAM: Handle = ptr::null_mut();

functions!(Api {
    init(c_uint) -> Status = "hipInit" | "cuInit";
    error_name(Status, *mut *const c_char) -> Status = "hipDrvGetErrorName" | "cuGetErrorName";
    error_text(Status, *mut *const c_char) -> Status = "hipDrvGetErrorString" | "cuGetErrorString";
    count(*mut c_int) -> Status = "hipGetDeviceCount" | "cuDeviceGetCount";
    attribute(*mut c_int, c_int, c_int) -> Status
        = "hipDeviceGetAttribute" | "cuDeviceGetAttribute";
    memory(*mut usize, *mut usize) -> Status = "hipMemGetInfo" | "cuMemGetInfo_v2";
    allocate(*mut Address, usize) -> Status = "hipMalloc" | "cuMemAlloc_v2";
    free(Address) -> Status = "hipFree" | "cuMemFree_v2";
    fill(Address, u8, usize) -> Status = "hipMemsetD8" | "cuMemsetD8_v2";
    upload(Address, *const u8, usize) -> Status = "hipMemcpyHtoD" | "cuMemcpyHtoD_v2";
    download(*mut u8, Address, usize) -> Status = "hipMemcpyDtoH" | "cuMemcpyDtoH_v2";
    load_module(*mut Handle, *const u8) -> Status = "hipModuleLoadData" | "cuModuleLoadData";
    kernel(*mut Handle, Handle, *const c_char) -> Status
        = "hipModuleGetFunction" | "cuModuleGetFunction";
    launch(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const c_void, Handle)
        -> Status = "hipModuleLaunchKernel" | "cuLaunchKernel";
    create_event(*mut Handle, c_uint) -> Status = "hipEventCreateWithFlags" | "cuEventCreate";
    record_event(Handle, Handle) -> Status = "hipEventRecord" | "cuEventRecord";
    query_event(Handle) -> Status = "hipEventQuery" | "cuEventQuery";
    elapsed(*mut f32, Handle, Handle) -> Status = "hipEventElapsedTime" | "cuEventElapsedTime";
    destroy_event(Handle) -> Status = "hipEventDestroy" | "cuEventDestroy_v2";
});

/// Calls a function of the driver, and turns its status into a `Result`.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {{
        let function = $driver.api.$function;
        $driver.check(function.name, (function.call)($($argument),*))
    }};
}

pub struct Driver {
    pub vendor: Vendor,
    pub library: Library,
    api: Api,
}

impl Driver {
    pub fn load(installation: &Installation) -> Result<Self, Cause> {
        let (vendor, library) = (installation.vendor, installation.load(Part::Driver)?);
        Ok(Driver { vendor, api: Api::load(vendor, &library)?, library })
    }

    pub fn check(&self, call: &'static str, code: Status) -> Result<(), Cause> {
        if code == 0 {
            return Ok(());
        }
        let [name, text] = [self.api.error_name, self.api.error_text].map(|describe| {
            let mut text = ptr::null();
            // SAFETY: the function leaves either null or a static string.
            unsafe {
                (describe.call)(code, &mut text);
                if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }
            }
        });
        let [name, text] = [name, text].map(|it| it.to_string_lossy().into_owned());
        Err(Cause::Runtime { call, code, name, text })
    }

    /// Starts the runtime, and returns how many devices it sees.
    pub fn start(&self) -> Result<c_int, Cause> {
        let mut count = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self, init(0)).and_then(|()| call!(self, count(&mut count))) }?;
        Ok(count)
    }

    pub fn attribute(&self, device: c_int, attribute: c_int) -> Result<c_int, Cause> {
        let mut value = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self, attribute(&mut value, attribute, device)) }?;
        Ok(value)
    }

    /// The free and the total bytes.
    pub fn memory(&self) -> Result<(u64, u64), Cause> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are valid.
        unsafe { call!(self, memory(&mut free, &mut total)) }?;
        Ok((free as u64, total as u64))
    }

    /// Every bit is set, which is NaN in each of the element types.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer<'_>, Cause> {
        let mut address = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self, allocate(&mut address, bytes)) }?;
        let buffer = Buffer { driver: self, address, bytes };
        // SAFETY: this range was just allocated.
        unsafe { call!(self, fill(address, 0xff, bytes)) }?;
        Ok(buffer)
    }

    /// Loads a code object for the life of the process.
    ///
    /// # Safety
    /// `code` must be a whole code object, since the driver is not told its length.
    pub unsafe fn kernels<const N: usize>(
        &self,
        code: Vec<u8>,
        names: [&CStr; N],
    ) -> Result<[Kernel; N], Cause> {
        let mut module = ptr::null_mut();
        let mut kernels = [Kernel(ptr::null_mut()); N];
        // SAFETY: the pointers are valid, and the code stays for a runtime that loads lazily.
        unsafe {
            call!(self, load_module(&mut module, code.leak().as_ptr()))?;
            for (kernel, name) in kernels.iter_mut().zip(names) {
                call!(self, kernel(&mut kernel.0, module, name.as_ptr()))?;
            }
        }
        Ok(kernels)
    }

    /// # Safety
    /// `arguments` must point to values of the types that the kernel takes.
    pub unsafe fn launch(
        &self,
        Kernel(kernel): Kernel,
        [x, y, z]: [u32; 3],
        threads: u32,
        arguments: &[*const c_void],
    ) -> Result<(), Cause> {
        let (arguments, no_extra) = (arguments.as_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the arguments, which the driver copies.
        unsafe {
            call!(
                self,
                launch(kernel, x, y, z, threads, 1, 1, 0, DEFAULT_STREAM, arguments, no_extra)
            )
        }
    }

    /// An event that comes after all the work so far.
    pub fn mark(&self) -> Result<Event<'_>, Cause> {
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is valid.
        unsafe { call!(self, create_event(&mut handle, 0)) }?;
        let event = Event { driver: self, handle };
        // SAFETY: the event is live.
        unsafe { call!(self, record_event(handle, DEFAULT_STREAM)) }?;
        Ok(event)
    }
}

#[derive(Clone, Copy)]
pub struct Kernel(Handle);

pub struct Buffer<'a> {
    driver: &'a Driver,
    pub address: Address,
    bytes: usize,
}

impl Buffer<'_> {
    /// Writes `values` from element `first` on.
    pub fn write<T: Pod>(&self, first: usize, values: &[T]) -> Result<(), Cause> {
        let (offset, bytes) = (first * size_of::<T>(), size_of_val(values));
        assert!(offset + bytes <= self.bytes);
        let (to, from) = (self.address + offset as Address, values.as_ptr().cast());
        // SAFETY: both ranges are in bounds.
        unsafe { call!(self.driver, upload(to, from, bytes)) }
    }

    /// The first `len` elements.
    pub fn read<T: Pod>(&self, len: usize) -> Result<Vec<T>, Cause> {
        let mut values = bytemuck::zeroed_vec::<T>(len);
        let bytes = size_of_val(values.as_slice());
        assert!(bytes <= self.bytes);
        // SAFETY: both ranges are in bounds, and any bits make a `T`.
        unsafe { call!(self.driver, download(values.as_mut_ptr().cast(), self.address, bytes)) }?;
        Ok(values)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and the driver waits for kernels that use the memory.
        unsafe { (self.driver.api.free.call)(self.address) };
    }
}

pub struct Event<'a> {
    driver: &'a Driver,
    handle: Handle,
}

impl Event<'_> {
    /// Never blocks. A kernel's fault shows here.
    pub fn has_happened(&self) -> Result<bool, Cause> {
        // SAFETY: the event is live.
        match unsafe { call!(self.driver, query_event(self.handle)) } {
            Err(Cause::Runtime { code: NOT_READY, .. }) => Ok(false),
            status => status.map(|()| true),
        }
    }

    /// By the GPU's clock.
    pub fn since(&self, start: &Event) -> Result<Duration, Cause> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are live, and the pointer is valid.
        unsafe { call!(self.driver, elapsed(&mut milliseconds, start.handle, self.handle)) }?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner.
        unsafe { (self.driver.api.destroy_event.call)(self.handle) };
    }
}
