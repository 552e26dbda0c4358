//! Whether someone needs the machine: its battery, its displays and its desktop session.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::DeviceOptions;
use crate::devices::Device;
use crate::process::quote;

pub(super) fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn says(directory: &Path, file: &str, word: &str) -> bool {
    fs::read_to_string(directory.join(file)).is_ok_and(|text| text.trim() == word)
}

pub fn is_on_battery(options: &DeviceOptions) -> bool {
    // A mouse has a battery too.
    let supplies = entries(&options.sysfs().join("class/power_supply"));
    let supplies = Vec::from_iter(supplies.filter(|it| !says(it, "scope", "Device")));
    supplies.iter().any(|it| says(it, "status", "Discharging"))
        && !supplies.iter().any(|it| says(it, "type", "Mains") && says(it, "online", "1"))
}

pub fn drives_display(options: &DeviceOptions, device: &Device) -> bool {
    // NVIDIA's driver need not show its connectors.
    let Some(amd) = &device.amd else { return options.sysfs().join("class/graphics/fb0").exists() };
    let mut connectors = entries(&amd.directory.join("drm")).flat_map(|card| entries(&card));
    connectors.any(|connector| says(&connector, "status", "connected"))
}

/// Asks logind, which desktops tell when they are idle or locked.
pub fn is_desktop_in_use() -> io::Result<bool> {
    let seat = loginctl(&["show-seat", "seat0", "--property=ActiveSession"])?;
    let session = match seat.trim().strip_prefix("ActiveSession=") {
        None | Some("") => return Ok(false),
        Some(session) => loginctl(&["show-session", session])?,
    };
    let is_away = |line| matches!(line, "IdleHint=yes" | "LockedHint=yes" | "Class=greeter");
    Ok(!session.lines().any(is_away))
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
