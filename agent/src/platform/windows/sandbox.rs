//! There is no sandbox here. What keeps tests from the owner's files is the service's own account.

use std::env;

use super::signals;

pub const SYSTEM_PATHS: &[&str] = &[];

pub fn sandbox_problem() -> Option<String> {
    let is_system = env::home_dir().is_some_and(|home| home.ends_with("systemprofile"));
    let why = "on Windows that takes a service with an account of its own, which `join` installs";
    (!signals::is_service() || is_system).then(|| why.to_owned())
}
