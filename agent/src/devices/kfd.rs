//! Reads AMD GPUs from the topology that the amdgpu driver shows in sysfs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use gfxfarm_jobs::device::DeviceInfo;

use super::device::Device;
use super::discovery::Discovery;
use super::options::DeviceOptions;
use super::visible::{self, Lookup, PIN_VARIABLES};
use crate::platform::AmdGpu;

pub const KFD_NODES: &str = "class/kfd/kfd/topology/nodes";

struct Node {
    info: DeviceInfo,
    uuid: Option<String>,
    amd: AmdGpu,
}

pub fn discover(options: &DeviceOptions, variable: Lookup<'_>) -> Discovery {
    let mut discovery = Discovery::default();
    let mut nodes = Vec::new();
    // A container may be given only some of the render nodes, and ROCr then counts only those.
    let has_render_nodes = options.dev().join("dri").is_dir();
    for directory in numbered(&options.sysfs().join(KFD_NODES)) {
        match read_node(&directory, options) {
            Ok(Some(node)) if has_render_nodes && !node.amd.render_node.exists() => {
                let missing = node.amd.render_node.display();
                discovery.left_out.push(format!("{}: there is no {missing}", node.info.id));
            }
            Ok(node) => nodes.extend(node),
            Err(error) => discovery.left_out.push(format!("{}: {error}", directory.display())),
        }
    }
    let uuids: Vec<_> = nodes.iter().map(|node| node.uuid.clone()).collect();
    let visible = visible::positions(&uuids, variable);
    for (position, Node { info, uuid, amd }) in nodes.into_iter().enumerate() {
        let name = format!("{} ({})", info.id, info.arch);
        if !visible.contains(&position) {
            let set = PIN_VARIABLES.into_iter().filter(|name| variable(name).is_some());
            discovery.left_out.push(format!("{name}: hidden by {}", gfxfarm_jobs::text::list(set)));
        } else {
            // The partitions of one GPU share its UUID.
            let is_unique = uuids.iter().filter(|other| **other == uuid).count() == 1;
            let pin = uuid.filter(|_| is_unique).unwrap_or_else(|| position.to_string());
            discovery.devices.push(Device {
                info,
                pin: vec![(PIN_VARIABLES[0], pin)],
                amd: Some(amd),
            });
        }
    }
    discovery
}

/// `None` for a processor's node.
fn read_node(directory: &Path, options: &DeviceOptions) -> io::Result<Option<Node>> {
    let properties = read_properties(directory)?;
    let optional = |key: &str| properties.get(key).copied().unwrap_or(0);
    let required = |key: &str| match optional(key) {
        0 => Err(io::Error::other(format!("its properties lack {key}"))),
        value => Ok(value),
    };
    if optional("simd_count") == 0 {
        return Ok(None);
    }
    let (version, place) = (required("gfx_target_version")?, optional("location_id"));
    let banks = numbered(&directory.join("mem_banks"));
    let sizes = banks.iter().filter_map(|bank| read_properties(bank).ok()?.remove("size_in_bytes"));
    let (bus, slot, function) = (place >> 8 & 0xff, place >> 3 & 0x1f, place & 7);
    let info = DeviceInfo {
        id: format!("{:04x}:{bus:02x}:{slot:02x}.{function}", optional("domain")),
        arch: format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100),
        compute_units: (optional("simd_count") / required("simd_per_cu")?) as u32,
        memory_bytes: sizes.fold(0, u64::saturating_add),
    };
    let uuid = Some(optional("unique_id")).filter(|id| ![0, u64::MAX].contains(id));
    let render = format!("renderD{}", optional("drm_render_minor"));
    let gpu_id = fs::read_to_string(directory.join("gpu_id")).unwrap_or_default();
    let amd = AmdGpu {
        gpu_id: gpu_id.trim().parse().unwrap_or(0),
        render_node: options.dev().join("dri").join(&render),
        directory: options.sysfs().join("class/drm").join(render).join("device"),
    };
    Ok(Some(Node { info, uuid: uuid.map(|id| format!("GPU-{id:016x}")), amd }))
}

fn read_properties(directory: &Path) -> io::Result<HashMap<String, u64>> {
    let property = |line: &str| {
        let (key, value) = line.split_once(' ')?;
        Some((key.to_owned(), value.trim().parse().ok()?))
    };
    Ok(fs::read_to_string(directory.join("properties"))?.lines().filter_map(property).collect())
}

fn numbered(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut numbers: Vec<u32> =
        entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers.iter().map(|number| directory.join(number.to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devices::discovery::narrow;

    /// A synthetic host: a processor, an integrated GPU, and two cards on nodes 2 and 10.
    fn host() -> (tempfile::TempDir, DeviceOptions) {
        let root = tempfile::tempdir().unwrap();
        let sysfs = root.path().join("sys");
        for (node, version, simds, per_cu, place, unique) in [
            (0, 0, 0, 0, 0, 0),
            (1, 90012, 32, 4, 0x0800, 0),
            (2, 110000, 192, 2, 0x0300, 0xabc),
            (10, 120500, 1024, 4, 0x8309, u64::MAX),
        ] {
            let directory = sysfs.join(format!("class/kfd/kfd/topology/nodes/{node}"));
            fs::create_dir_all(directory.join("mem_banks/0")).unwrap();
            fs::write(directory.join("mem_banks/0/properties"), "size_in_bytes 4096\n").unwrap();
            let properties = format!(
                "simd_count {simds}\nsimd_per_cu {per_cu}\ngfx_target_version {version}\n\
                 location_id {place}\nunique_id {unique}\ndrm_render_minor {}\n",
                128 + node
            );
            fs::write(directory.join("properties"), properties).unwrap();
        }
        (root, DeviceOptions { sysfs: Some(sysfs), ..DeviceOptions::default() })
    }

    fn describe(discovery: &Discovery) -> Vec<String> {
        let line = |Device { info, pin, .. }: &Device| {
            format!(
                "{} {}:{} {} {}",
                info.id, info.arch, info.compute_units, info.memory_bytes, pin[0].1
            )
        };
        discovery.devices.iter().map(line).collect()
    }

    #[test]
    fn gpus_are_named_counted_and_pinned_as_rocr_would() {
        let (_root, options) = host();
        let expected = [
            "0000:08:00.0 gfx90c:8 4096 0",
            "0000:03:00.0 gfx1100:96 4096 GPU-0000000000000abc",
            "0000:83:01.1 gfx1250:256 4096 2",
        ];
        assert_eq!(describe(&discover(&options, &|_| None)), expected);
    }

    #[test]
    fn leaving_gpus_out_does_not_renumber_the_rest() {
        let (_root, options) = host();
        let options = DeviceOptions { no_integrated: true, ..options };
        let found =
            discover(&options, &|name| (name == "HIP_VISIBLE_DEVICES").then(|| "0,2".into()));
        let found = narrow(found, &options).unwrap();
        assert_eq!(describe(&found), ["0000:83:01.1 gfx1250:256 4096 2"]);
        let expected = [
            "0000:03:00.0 (gfx1100): hidden by HIP_VISIBLE_DEVICES",
            "0000:08:00.0 (gfx90c): integrated",
        ];
        assert_eq!(found.left_out, expected);
    }

    #[test]
    fn a_container_counts_only_the_render_nodes_that_it_was_given() {
        let (root, options) = host();
        fs::create_dir_all(root.path().join("dev/dri")).unwrap();
        fs::write(root.path().join("dev/dri/renderD138"), "").unwrap();
        assert_eq!(describe(&discover(&options, &|_| None)), ["0000:83:01.1 gfx1250:256 4096 0"]);
    }
}
