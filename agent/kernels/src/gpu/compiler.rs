//! Compiles `conv.hip` at run time, through hiprtc or NVRTC.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use gfxfarm_jobs::conv::DataType;

use super::library::{Function, Installation, Library, Part, Vendor, functions};
use crate::error::Cause;

pub const SOURCE: &str = include_str!("conv.hip");

/// What `conv.hip` is specialised for. Sizes are arguments, so there are only nine of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub data_type: DataType,
    /// One of [`Variant::COLUMNS`].
    pub columns: u32,
}

impl Variant {
    /// The widths that a tile can have.
    pub const COLUMNS: [u32; 3] = [16, 64, 128];

    pub fn definitions(self) -> [String; 2] {
        let data_type = match self.data_type {
            DataType::Fp32 => "FP32",
            DataType::Fp16 => "FP16",
            DataType::Bf16 => "BF16",
            DataType::Int8 => "INT8",
        };
        [format!("-D{data_type}"), format!("-DCOLUMNS={}", self.columns)]
    }
}

type Program = *mut c_void;
type Text = *const c_char;

functions!(Api {
    create(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int
        = "hiprtcCreateProgram" | "nvrtcCreateProgram";
    compile(Program, c_int, *const Text) -> c_int = "hiprtcCompileProgram" | "nvrtcCompileProgram";
    log_size(Program, *mut usize) -> c_int = "hiprtcGetProgramLogSize" | "nvrtcGetProgramLogSize";
    log(Program, *mut u8) -> c_int = "hiprtcGetProgramLog" | "nvrtcGetProgramLog";
    code_size(Program, *mut usize) -> c_int = "hiprtcGetCodeSize" | "nvrtcGetCUBINSize";
    code(Program, *mut u8) -> c_int = "hiprtcGetCode" | "nvrtcGetCUBIN";
    destroy(*mut Program) -> c_int = "hiprtcDestroyProgram" | "nvrtcDestroyProgram";
    describe(c_int) -> Text = "hiprtcGetErrorString" | "nvrtcGetErrorString";
});

pub struct Compiler {
    vendor: Vendor,
    api: Api,
}

impl Compiler {
    pub fn load(installation: &Installation) -> Result<Self, Cause> {
        // The compiler asks the system for this library by name, which works only if it is on the
        // search path or loaded already. Some versions need none, and the others say so themselves.
        let _ = installation.load(Part::Builtins);
        let vendor = installation.vendor;
        Ok(Compiler { vendor, api: Api::load(vendor, &installation.load(Part::Compiler)?)? })
    }

    /// Returns a code object for `target`, which is an architecture with any of its features.
    pub fn compile(&self, target: &str, variant: Variant) -> Result<Vec<u8>, Cause> {
        let flag = self.vendor.pick("--offload-arch", "--gpu-architecture");
        let options = [format!("{flag}={target}"), "-std=c++17".to_owned()];
        let options = options.into_iter().chain(variant.definitions());
        let options: Vec<CString> =
            options.map(|it| CString::new(it).unwrap_or_default()).collect();
        let options: Vec<Text> = options.iter().map(|option| option.as_ptr()).collect();
        let source = CString::new(SOURCE).unwrap_or_default();

        let api = &self.api;
        let check = |status| if status == 0 { Ok(()) } else { Err(status) };
        let (mut program, name, none) = (ptr::null_mut(), c"conv.hip".as_ptr(), ptr::null());
        // SAFETY: the strings outlive the program, and each buffer has the size that was asked for.
        unsafe {
            let created = (api.create.call)(&mut program, source.as_ptr(), name, 0, none, none);
            let read =
                |size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
                 copy: unsafe extern "C" fn(Program, *mut u8) -> c_int| {
                    let mut len = 0;
                    check(size(program, &mut len))?;
                    let mut bytes = vec![0; len + 1];
                    check(copy(program, bytes.as_mut_ptr())).map(|()| bytes)
                };
            let refuse = |status, log: &[u8]| Cause::Compile {
                arch: target.to_owned(),
                status: CStr::from_ptr((api.describe.call)(status)).to_string_lossy().into_owned(),
                log: String::from_utf8_lossy(log).trim_end_matches(['\0', '\n']).to_owned(),
            };
            check(created).map_err(|status| refuse(status, b""))?;
            let code = check((api.compile.call)(program, options.len() as c_int, options.as_ptr()))
                .and_then(|()| read(api.code_size.call, api.code.call))
                .map_err(|status| {
                    refuse(status, &read(api.log_size.call, api.log.call).unwrap_or_default())
                });
            (api.destroy.call)(&mut program);
            code
        }
    }
}
