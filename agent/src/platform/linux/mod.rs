//! The Linux side of `platform`.

mod desktop;
pub mod files;
mod keeper;
mod kernel;
mod load;
mod procfs;
mod sandbox;
mod service;
mod signals;
mod sysfs;
mod system;
mod tree;

pub use self::desktop::{drives_display, is_desktop_in_use, is_on_battery};
pub use self::files::{open_unblocked, sync_tree};
pub use self::keeper::keep;
pub use self::kernel::{open_kernel_log, open_kfd_events};
pub use self::load::GpuLoad;
pub use self::procfs::{children_memory, end_leftovers};
pub use self::sandbox::{SYSTEM_PATHS, sandbox_problem};
pub use self::service::{
    install_service, installed_program, remove_service, restart, service_command, service_problem,
};
pub use self::signals::StopSignals;
pub use self::system::{
    BASIC_VARIABLES, COOL_DOWN, COOL_DOWNS_QUEUE, LIBRARY_DIRECTORIES, LIBRARY_VARIABLE,
    ROCM_VARIABLES, release_memory, runtimes_to_ask, shell,
};
pub use self::tree::ProcessTree;
