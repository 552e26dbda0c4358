//! Whether a case fits in the host's memory and the GPU's.

use bytesize::ByteSize;

use crate::check;
use crate::device::Device;
use crate::error::Cause;
use crate::geometry::Geometry;
use crate::gpu::convolve::Tiling;

/// Says which memory is too small for the case, if one is.
pub fn shortage<E>(device: &Device, geometry: &Geometry) -> Result<Option<String>, Cause> {
    let [left, right, result] = [geometry.left, geometry.right, geometry.result].map(|s| s.len());
    let tensors = left + right + result * (size_of::<f32>() + size_of::<E>());
    let mut on_host = tensors as u64 + check::scratch_bytes(geometry);
    if let Device::Gpu(gpu) = device {
        let on_gpu = Tiling::new(geometry).buffer_sizes::<E>(geometry).iter().sum::<usize>() as u64;
        let (free, total) = gpu.driver.memory()?;
        // A GPU that others have filled must fail for lack of memory, not skip its way to a pass.
        if let Some(reason) = lacks("GPU", on_gpu, free.max(total / 2)) {
            return Ok(Some(reason));
        }
        if gpu.driver.is_integrated(0)? {
            on_host += on_gpu;
        }
    }
    Ok(free_host_bytes().and_then(|free| lacks("host", on_host, free)))
}

fn lacks(memory: &str, needed: u64, free: u64) -> Option<String> {
    // The rest is for the runtime, and for the allocator's rounding.
    let usable = free / 10 * 9;
    (needed > usable).then(|| {
        format!("needs {} of {memory} memory, and can use {}", ByteSize(needed), ByteSize(usable))
    })
}

fn free_host_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    // A container's own "free" figure counts its page cache as taken.
    let in_container = system.cgroup_limits().map(|it| it.total_memory.saturating_sub(it.rss));
    Some(system.available_memory().min(in_container.unwrap_or(u64::MAX)))
}
