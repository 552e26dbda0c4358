//! What differs between operating systems, behind one set of names.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod os;

pub use self::os::{
    BASIC_VARIABLES, COOL_DOWN, COOL_DOWNS_QUEUE, LIBRARY_DIRECTORIES, LIBRARY_VARIABLE, Load,
    ProcessTree, ROCM_VARIABLES, Requests, SYSTEM_PATHS, children_memory, copy_link,
    drives_display, end_leftovers, free_bytes, install_service, is_desktop_in_use, is_on_battery,
    keep, open_kernel_log, open_kfd_events, open_unblocked, open_up, release_memory,
    runtimes_to_ask, sandbox_obstacle, shell, sync_tree,
};

/// The share of a GPU's time that counts as a real load. A compositor takes far less.
const LOADED_PERCENT: f64 = 25.0;

/// How the system asks an agent to end.
pub enum Request {
    /// Finish the work in hand, and take no more.
    Drain,
    Stop,
}
