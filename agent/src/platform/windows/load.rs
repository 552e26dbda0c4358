//! Whether programs other than the agent's are really loading a GPU, by Task Manager's counters.
//!
//! They name a GPU in a way that HIP does not, so a load on any of the host's counts.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;
use std::{ptr, slice, thread};

use windows_sys::Win32::System::Performance::{
    PDH_FMT_COUNTERVALUE_ITEM_W, PDH_FMT_DOUBLE, PDH_HQUERY, PdhAddEnglishCounterW, PdhCloseQuery,
    PdhCollectQueryData, PdhGetFormattedCounterArrayW, PdhOpenQueryW,
};

use super::job;
use super::win32::wide;
use crate::platform::gpu::{AmdGpu, LOADED_PERCENT};

const SAMPLE_TIME: Duration = Duration::from_secs(1);

pub struct GpuLoad;

impl GpuLoad {
    pub fn new(_sysfs: &Path, _pci_address: &str, _: Option<&AmdGpu>) -> GpuLoad {
        GpuLoad
    }

    /// Takes a second.
    pub fn is_busy_with_others(&mut self, _is_ours: &dyn Fn() -> bool) -> bool {
        let mut own = job::children();
        let readings = Query::open().and_then(|query| query.sample()).unwrap_or_default();
        own.extend(job::children());
        let mut engines = HashMap::<&str, f64>::new();
        for (name, percent) in &readings {
            // As in `pid_4_luid_0x0_0xD3F1_phys_0_eng_0_engtype_3D`.
            if let Some((process, engine)) =
                name.strip_prefix("pid_").and_then(|it| it.split_once('_'))
                && process.parse().is_ok_and(|process| !own.contains(&process))
                && ["3D", "Compute"].iter().any(|kind| engine.contains(kind))
            {
                *engines.entry(engine).or_default() += percent;
            }
        }
        engines.values().any(|&percent| percent >= LOADED_PERCENT)
    }
}

struct Query(PDH_HQUERY);

impl Query {
    fn open() -> Option<Query> {
        let mut query = ptr::null_mut();
        // SAFETY: the source is optional, and the pointer is valid.
        (unsafe { PdhOpenQueryW(ptr::null(), 0, &mut query) } == 0).then(|| Query(query))
    }

    /// Each process's use of each engine.
    fn sample(&self) -> Option<Vec<(String, f64)>> {
        let succeeded = |status| (status == 0).then_some(());
        let path = wide(r"\GPU Engine(*)\Utilization Percentage");
        let (mut counter, mut bytes, mut count) = (ptr::null_mut(), 0, 0);
        // SAFETY: the query is open, and the path ends in a null. The first call for the items
        // gives the buffer's size; the second fills it with items and then their names.
        unsafe {
            succeeded(PdhAddEnglishCounterW(self.0, path.as_ptr(), 0, &mut counter))?;
            succeeded(PdhCollectQueryData(self.0))?;
            thread::sleep(SAMPLE_TIME);
            succeeded(PdhCollectQueryData(self.0))?;
            let format = PDH_FMT_DOUBLE;
            PdhGetFormattedCounterArrayW(counter, format, &mut bytes, &mut count, ptr::null_mut());
            let mut buffer = vec![0u64; (bytes as usize).div_ceil(8)];
            let items = buffer.as_mut_ptr().cast::<PDH_FMT_COUNTERVALUE_ITEM_W>();
            succeeded(PdhGetFormattedCounterArrayW(
                counter, format, &mut bytes, &mut count, items,
            ))?;
            let reading = |item: &PDH_FMT_COUNTERVALUE_ITEM_W| {
                let name = (0..).map(|at| *item.szName.add(at)).take_while(|&unit| unit != 0);
                let name = String::from_utf16_lossy(&Vec::from_iter(name));
                (name, item.FmtValue.Anonymous.doubleValue)
            };
            Some(slice::from_raw_parts(items, count as usize).iter().map(reading).collect())
        }
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        // SAFETY: the query is open.
        unsafe { PdhCloseQuery(self.0) };
    }
}
