//! Whether someone needs the machine: its battery, its displays and its desktop session.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::sysfs::{entries, file_has_word};
use crate::platform::gpu::AmdGpu;
use crate::text::quote;

pub fn is_on_battery(sysfs: &Path) -> bool {
    // A mouse has a battery too.
    let supplies = entries(&sysfs.join("class/power_supply"));
    let supplies = Vec::from_iter(supplies.filter(|it| !file_has_word(it, "scope", "Device")));
    supplies.iter().any(|it| file_has_word(it, "status", "Discharging"))
        && !supplies
            .iter()
            .any(|it| file_has_word(it, "type", "Mains") && file_has_word(it, "online", "1"))
}

pub fn drives_display(sysfs: &Path, amd: Option<&AmdGpu>) -> bool {
    // NVIDIA's driver need not show its connectors.
    let Some(amd) = amd else { return sysfs.join("class/graphics/fb0").exists() };
    let mut connectors = entries(&amd.directory.join("drm")).flat_map(|card| entries(&card));
    connectors.any(|connector| file_has_word(&connector, "status", "connected"))
}

/// Asks logind, which desktops tell when they are idle or locked.
pub fn is_desktop_in_use() -> io::Result<bool> {
    let seat = loginctl(&["show-seat", "seat0", "--property=ActiveSession"])?;
    let session = match seat.trim().strip_prefix("ActiveSession=") {
        None | Some("") => return Ok(false),
        Some(session) => loginctl(&["show-session", session])?,
    };
    let has = |property| session.lines().any(|line| line == property);
    // Such a session is judged by its terminal, which a desktop from `startx` never touches.
    let is_idle = has("IdleHint=yes") && !has("Type=tty");
    Ok(!(is_idle || has("LockedHint=yes") || has("Class=greeter")))
}

fn loginctl(arguments: &[&str]) -> io::Result<String> {
    let failed = |why: &str| io::Error::other(format!("loginctl: {}", quote(why)));
    let output = Command::new("loginctl").args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| failed(&error.to_string()))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr))),
    }
}
