//! The parts of /sys that a confined program sees: those that ROCr, libdrm and libnuma read, for its
//! own GPU. The rest holds network addresses, and the serial numbers of disks and monitors.

use std::fs;
use std::path::{Path, PathBuf};

use crate::devices::Device;
use crate::platform::SysfsEntry;

const FOR_ALL: [&str; 2] = ["devices/system/cpu", "devices/system/node"];
const FOR_AMD: [&str; 3] =
    ["devices/virtual/kfd/kfd/topology", "class/kfd/kfd", "module/amdgpu/parameters"];
const FOR_NVIDIA: [&str; 2] = ["module/nvidia/initstate", "module/nvidia_uvm/initstate"];
const OF_CARD: [&str; 10] = [
    "class",
    "config",
    "device",
    "numa_node",
    "revision",
    "subsystem",
    "subsystem_device",
    "subsystem_vendor",
    "uevent",
    "vendor",
];
const DRM_MAJOR: u32 = 226;

pub fn visible(sysfs: &Path, device: &Device) -> Vec<(PathBuf, SysfsEntry)> {
    let Ok(root) = sysfs.canonicalize() else { return Vec::new() };
    let mut places = Vec::from(FOR_ALL.map(PathBuf::from));
    match &device.amd {
        None if device.is_gpu() => places.extend(FOR_NVIDIA.map(PathBuf::from)),
        None => {}
        Some(amd) => {
            let node = amd.render_node.file_name().unwrap_or_default().to_string_lossy();
            let minor = node.trim_start_matches("renderD");
            let links = [
                format!("dev/char/{DRM_MAJOR}:{minor}"),
                format!("class/drm/{node}"),
                format!("bus/pci/devices/{}", device.info.id),
            ];
            places.extend(FOR_AMD.map(String::from).into_iter().chain(links).map(PathBuf::from));
            let card = amd.directory.canonicalize().unwrap_or_default();
            if let Ok(card) = card.strip_prefix(&root) {
                places.extend(OF_CARD.iter().map(|name| card.join(name)));
                places.push(card.join("drm").join(&*node));
            }
        }
    }
    let entry = |place: PathBuf| {
        let real = root.join(&place);
        let link = fs::read_link(&real).map(SysfsEntry::Link).ok();
        Some((place, link.or(real.exists().then_some(SysfsEntry::Mount(real)))?))
    };
    places.into_iter().filter_map(entry).collect()
}
