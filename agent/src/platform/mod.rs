//! What differs between operating systems, behind one set of names.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

pub use self::os::{
    BASIC_VARIABLES, COOL_DOWN, LIBRARY_DIRECTORY, LIBRARY_VARIABLE, ProcessTree, Requests,
    copy_link, end_leftovers, free_bytes, keep, open_kfd_events, open_unblocked, open_up,
    release_memory, shell, sync_tree,
};

/// How the system asks an agent to end.
pub enum Request {
    /// Finish the work in hand, and take no more.
    Drain,
    Stop,
}
