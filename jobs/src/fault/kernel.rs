//! Which devices a line of the kernel log concerns.

use std::sync::LazyLock;

use regex::Regex;

/// The first PCI address in a line, as `0000:03:00.0`. Older drivers print some faults with none.
pub fn pci_address(line: &str) -> Option<String> {
    // NVIDIA's Xid lines leave the function out.
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        let slot = "([[:xdigit:]]{4,8}):([[:xdigit:]]{2}:[01][[:xdigit:]])";
        Regex::new(&format!(r"(?-u)\b{slot}\.([0-7])\b|Xid \((?:PCI:)?{slot}[) ]"))
            .expect("the pattern is valid")
    });
    let found = ADDRESS.captures(line)?;
    let mut parts = found.iter().skip(1).flatten().map(|part| part.as_str());
    let domain = u32::from_str_radix(parts.next()?, 16).ok()?;
    let slot = parts.next()?.to_ascii_lowercase();
    Some(format!("{domain:04x}:{slot}.{}", parts.next().unwrap_or("0")))
}

/// Whether a line says that the reset of a whole device begins. Unlike a ring's or a queue's, such
/// a reset stalls the host's other GPUs too.
pub fn is_full_reset(line: &str) -> bool {
    let endings = ["MODE0 reset", "MODE1 reset", "MODE2 reset", "BACO reset"];
    line.contains("GPU reset begin!") || endings.iter().any(|end| line.trim_end().ends_with(end))
}
