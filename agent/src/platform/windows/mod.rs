//! The Windows side of `platform`.

#![allow(unsafe_code, reason = "this module is the boundary to Win32")]

mod desktop;
pub mod files;
mod job;
mod keeper;
mod kernel;
mod load;
mod sandbox;
mod service;
mod signals;
mod system;
mod tree;
mod win32;

pub use self::desktop::{drives_display, is_desktop_in_use, is_on_battery};
pub use self::files::{open_unblocked, sync_tree};
pub use self::job::children_memory;
pub use self::keeper::keep;
pub use self::kernel::{open_kernel_log, open_kfd_events};
pub use self::load::GpuLoad;
pub use self::sandbox::{SYSTEM_PATHS, sandbox_problem};
pub use self::service::{
    install_service, installed_program, remove_service, restart, service_command, service_problem,
};
pub use self::signals::StopSignals;
pub use self::system::{
    BASIC_VARIABLES, COOL_DOWN, COOL_DOWNS_QUEUE, LIBRARY_DIRECTORIES, LIBRARY_VARIABLE,
    ROCM_VARIABLES, end_leftovers, release_memory, runtimes_to_ask, shell,
};
pub use self::tree::ProcessTree;
