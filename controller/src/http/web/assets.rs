//! The style sheet, script and icon, which are built into the program.

use std::sync::LazyLock;

use gfxfarm_jobs::blob::Digest;

pub const STYLE: &str = concat!(include_str!("assets/base.css"), include_str!("assets/parts.css"));
pub const SCRIPT: &str = include_str!("assets/live.js");
pub const ICON: &str = include_str!("assets/icon.svg");

/// In each asset's address, so that a browser may keep it for good.
pub static ASSET_VERSION: LazyLock<String> =
    LazyLock::new(|| Digest::of([STYLE, SCRIPT, ICON].concat().as_bytes()).hex()[..8].to_owned());
