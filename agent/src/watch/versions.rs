//! Reads the versions of what lies between a test and its GPU.

use std::fs;
use std::path::Path;

use gfxfarm_jobs::device::Versions;

use super::sensors::READ_TIME;
use crate::deadline::in_time;
use crate::devices::Device;

/// `runtime` is a GPU runtime's library, whose file name holds its version.
pub fn read_versions(device: &Device, sysfs: &Path, runtime: Option<&Path>) -> Versions {
    let mut versions = Versions::new();
    if let Some(amd) = &device.amd {
        let (directory, sysfs) = (amd.directory.clone(), sysfs.to_owned());
        let read = in_time(READ_TIME, move || Some(of_amdgpu(&directory, &sysfs)));
        versions = read.unwrap_or_default();
    }
    let library = runtime.and_then(|it| Some(it.canonicalize().ok()?.file_name()?.to_owned()));
    versions.extend(library.map(|it| ("runtime".to_owned(), it.to_string_lossy().into())));
    versions.extend(sysinfo::System::kernel_version().map(|it| ("kernel".to_owned(), it)));
    versions
}

fn of_amdgpu(directory: &Path, sysfs: &Path) -> Versions {
    let mut files = vec![
        ("driver".to_owned(), sysfs.join("module/amdgpu/version")),
        ("vbios".to_owned(), directory.join("vbios_version")),
    ];
    let firmware = fs::read_dir(directory.join("fw_version")).into_iter().flatten().flatten();
    files.extend(firmware.map(|it| (it.file_name().to_string_lossy().into(), it.path())));
    let read = |(name, path)| Some((name, fs::read_to_string(path).ok()?.trim().to_owned()));
    files.into_iter().filter_map(read).collect()
}
