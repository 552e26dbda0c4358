//! Decides what a confined program may reach. `platform` does the enforcing.

mod check;
mod policy;

pub use self::check::check_sandbox;
pub use self::policy::{SandboxOptions, SandboxPolicy, confine, is_readable};
