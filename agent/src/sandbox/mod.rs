//! Decides what a confined program may reach. `platform` does the enforcing.

mod check;
mod policy;
mod sysfs;

pub use self::check::{APPARMOR_PROFILE, check_sandbox};
pub use self::policy::{SandboxOptions, SandboxPolicy, confine, is_readable};
