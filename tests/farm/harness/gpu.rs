//! Made-up GPUs: a sysfs tree, a kernel log that is a file, and a probe that obeys a marker.

use super::Lab;

/// A script that logs a hang of its own device, as the driver would.
pub const HANG_LINE: &str = "echo \"3,1,1,-;amdgpu $GFXFARM_DEVICE: amdgpu: \
    MES failed to respond to msg=REMOVE_QUEUE\" >>$LAB/$GFXFARM_AGENT.kmsg";
/// A script that dies as a HIP program does when its GPU hangs.
pub const RUNTIME_HANG: &str = "{ echo 'HW Exception by GPU node-1 (Agent handle: 0x55d0c2a0) \
    reason :GPU Hang'; kill -ABRT $$; }";

#[derive(Clone, Copy)]
pub struct Gpu {
    version: u32,
    compute_units: u32,
}

impl Gpu {
    pub const GFX942: Gpu = Gpu { version: 90_402, compute_units: 304 };
    pub const GFX1030: Gpu = Gpu { version: 100_300, compute_units: 72 };
    pub const GFX1036: Gpu = Gpu { version: 100_306, compute_units: 2 };
    pub const GFX1100: Gpu = Gpu { version: 110_000, compute_units: 96 };
    pub const GFX1151: Gpu = Gpu { version: 110_501, compute_units: 40 };
}

impl Lab {
    /// The flags of a host with these GPUs, whose probes fail while `NAME.sick` exists.
    pub fn host(&self, name: &str, gpus: &[Gpu]) -> String {
        let sick = self.path(&format!("{name}.sick"));
        format!("{} --probe 'test ! -e {}'", self.hardware(name, gpus), sick.display())
    }

    pub fn set_driver(&self, host: &str, version: &str) {
        self.write(&format!("{host}.sys/module/amdgpu/version"), format!("{version}\n"));
    }

    /// The flags of a host with these GPUs, at PCI buses 3, 4 and so on.
    pub fn hardware(&self, name: &str, gpus: &[Gpu]) -> String {
        let nodes = format!("{name}.sys/class/kfd/kfd/topology/nodes");
        self.write(&format!("{nodes}/0/properties"), "simd_count 0\ngfx_target_version 0\n");
        self.write(&format!("{nodes}/0/gpu_id"), "0\n");
        for (node, Gpu { version, compute_units }) in (1..).zip(gpus) {
            let properties = format!(
                "simd_count {}\nsimd_per_cu 2\ngfx_target_version {version}\ndomain 0\n\
                 location_id {}\ndrm_render_minor {}\nunique_id {node}\nvendor_id 4098\n",
                2 * compute_units,
                (node + 2) << 8,
                node + 127,
            );
            self.write(&format!("{nodes}/{node}/properties"), properties);
            self.write(&format!("{nodes}/{node}/gpu_id"), format!("{}\n", 1000 + node));
            let memory = format!("heap_type 1\nsize_in_bytes {}\n", 16u64 << 30);
            self.write(&format!("{nodes}/{node}/mem_banks/0/properties"), memory);
            let device = format!("{name}.sys/class/drm/renderD{}/device", node + 127);
            self.write(&format!("{device}/hwmon/hwmon0/temp1_input"), "61000\n");
            self.write(&format!("{device}/power/runtime_status"), "active\n");
        }
        self.write(&format!("{name}.kmsg"), "");
        format!("--sysfs {name}.sys --kernel-log {name}.kmsg --cool-down 500ms")
    }
}
