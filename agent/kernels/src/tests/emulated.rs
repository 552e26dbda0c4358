//! The real kernel source and the real HIP host code, on a runtime that runs kernels on the host.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use gfxfarm_jobs::conv::{Axis, DataType, Direction, Layout, Layouts, Problem};
use gfxfarm_jobs::result::{Measurement, Outcome};
use gfxfarm_jobs::suite::conv::request::Drill;
use proptest::prelude::*;
use tempfile::TempDir;

use super::{DIRECTIONS, FIXTURES, TYPES, any_problem, reference, seeded, small, succeed};
use crate::data::Operands;
use crate::device::Device;
use crate::geometry::Geometry;
use crate::gpu::Gpu;
use crate::gpu::library::{Installation, Vendor};
use crate::{PROBE, case};

fn install(devices: u32) -> (TempDir, Installation) {
    let root = TempDir::new().unwrap();
    let lib = root.path().join("lib");
    fs::create_dir(&lib).unwrap();
    succeed(
        Command::new("clang++-22")
            .args(["-shared", "-fPIC", &format!("{FIXTURES}/emulated_hip.cpp"), "-o"])
            .arg(lib.join("libamdhip64.so.7"))
            .arg(format!("-DFIXTURES={FIXTURES:?}"))
            .arg(format!("-DSCRATCH={:?}", root.path()))
            .arg(format!("-DDEVICES={devices}")),
    );
    symlink("libamdhip64.so.7", lib.join("libhiprtc.so.7")).unwrap();
    let installation = Installation::under(Vendor::Amd, &[root.path().to_owned()]);
    (root, installation)
}

fn device() -> (TempDir, Device) {
    let (root, installation) = install(1);
    (root, Device::Gpu(Box::new(Gpu::open(&installation, "gfx90c").unwrap())))
}

#[test]
#[ignore = "needs clang-22"]
fn the_kernel_computes_what_the_reference_does() {
    let (_root, device) = device();
    proptest!(ProptestConfig { cases: 64, ..seeded() }, |(problem in any_problem())| {
        let geometry = Geometry::new(&problem).unwrap();
        let operands = Operands::seeded(&geometry);
        let computed = device.convolve::<f32>(&geometry, &operands, None, &mut io::sink()).unwrap();
        prop_assert_eq!(computed.outputs, reference::convolve(&problem, &operands));
    });
}

#[test]
#[ignore = "needs clang-22"]
fn every_tile_passes_with_ragged_edges_and_shows_the_drills_wrong_element() {
    let (_root, device) = device();
    for (data_type, channels) in TYPES.into_iter().zip([131, 33, 15]) {
        for layout in [Layout::ChannelsFirst, Layout::ChannelsLast] {
            for direction in DIRECTIONS {
                // Over 512 outputs, so that backward weights is split.
                let problem = Problem {
                    direction,
                    data_type,
                    layouts: Layouts { input: layout, weights: layout, output: layout },
                    batch: 3,
                    in_channels: channels,
                    out_channels: channels + 1,
                    height: Axis { input: 13, ..Axis::UNIT },
                    width: Axis { input: 13, filter: 2, pad: 1, ..Axis::UNIT },
                    ..PROBE
                };
                let run = |drill| case::run(&device, &problem, drill, &mut io::sink()).unwrap();
                let (outcome, details) = run(None);
                assert_eq!(outcome, Outcome::Passed, "{problem:?}: {details:?}");
                assert_eq!(run(Some(Drill::WrongElement)).0, Outcome::Failed, "{problem:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs clang-22"]
fn a_case_too_big_for_the_gpu_is_left_to_a_larger_one_and_the_next_names_its_runtime() {
    let (root, device) = device();
    let big = Problem { batch: 64, data_type: DataType::Fp32, ..PROBE };
    let (outcome, details) = case::run(&device, &big, None, &mut io::sink()).unwrap();
    assert_eq!((outcome, details.too_big), (Outcome::Skipped, true));
    assert_eq!(details.reason.unwrap(), "needs 80.0 MiB of GPU memory, and can use 57.6 MiB");

    let (_, details) =
        case::run(&device, &small(Direction::Forward), None, &mut io::sink()).unwrap();
    let library = root.path().canonicalize().unwrap().join("lib/libamdhip64.so.7");
    assert_eq!(details.measurements["runtime"], Measurement::Text(library.display().to_string()));
}

#[test]
#[ignore = "needs clang-22"]
fn a_stall_is_announced_and_ends_by_itself() {
    let (_root, device) = device();
    // On a loaded host the stall errs on the short side, so ask until one is long enough to show.
    let output = [2, 5, 25].into_iter().find_map(|seconds| {
        let mut out = Vec::new();
        device.stall(Duration::from_secs(seconds), &mut out).unwrap();
        (!out.is_empty()).then(|| String::from_utf8(out).unwrap())
    });
    let output = output.expect("no stall lasted a second");
    assert!(output.starts_with("gfxfarm: waiting for a GPU kernel for "), "{output}");
    assert!(output.ends_with(" s\ngfxfarm: the GPU kernel finished\n"), "{output}");
}

#[test]
#[ignore = "needs clang-22"]
fn a_device_that_might_not_be_the_intended_one_is_refused() {
    let refusal = |devices, arch| Gpu::open(&install(devices).1, arch).err().unwrap().to_string();
    assert_eq!(
        refusal(2, "gfx90c"),
        "the runtime sees 2 devices, but this process must be pinned to exactly one"
    );
    assert_eq!(
        refusal(1, "gfx90"),
        "the device should be gfx90, but the runtime says that it is gfx90c:xnack-"
    );
}
