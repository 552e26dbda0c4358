//! One case from start to finish: whether it fits, its drill, its convolution and its check.

use std::io::Write;
use std::time::{Duration, Instant};

use gfxfarm_jobs::conv::{DataType, Problem};
use gfxfarm_jobs::result::{Details, Measurement, Outcome, VERIFIED_BY};
use gfxfarm_jobs::suite::conv::request::Drill;
use half::{bf16, f16};

use crate::data::{Element, Operands};
use crate::device::Device;
use crate::error::Cause;
use crate::geometry::Geometry;
use crate::{check, memory};

/// With room to spare under the promised 30 s.
const STALL: Duration = Duration::from_secs(25);

pub fn run(
    device: &Device,
    problem: &Problem,
    drill: Option<Drill>,
    out: &mut dyn Write,
) -> Result<(Outcome, Details), Cause> {
    let geometry = match Geometry::new(problem) {
        Ok(geometry) => geometry,
        Err(reason) => return Ok((Outcome::Skipped, Details::because(reason.to_string()))),
    };
    let corrupt = match drill {
        None => None,
        Some(Drill::WrongElement) => Some(geometry.result.len() * 5 / 8),
        Some(Drill::Crash) => {
            writeln!(out, "gfxfarm: aborting, as the drill asks")?;
            out.flush()?;
            std::process::abort()
        }
        Some(Drill::Stall) => {
            let start = Instant::now();
            device.stall(STALL, out)?;
            let seconds = start.elapsed().as_secs();
            let reason = format!(
                "the drill's stall went undetected and ended by itself after {seconds} s; \
                 timeouts.case must be shorter than that"
            );
            return Ok((Outcome::Failed, Details::because(reason)));
        }
    };
    match problem.data_type {
        DataType::Fp32 => convolve_and_check::<f32>(device, &geometry, corrupt, out),
        DataType::Fp16 => convolve_and_check::<f16>(device, &geometry, corrupt, out),
        DataType::Bf16 => convolve_and_check::<bf16>(device, &geometry, corrupt, out),
        DataType::Int8 => {
            Ok((Outcome::Skipped, Details::because("the built-in kernels do not take int8")))
        }
    }
}

fn convolve_and_check<E: Element>(
    device: &Device,
    geometry: &Geometry,
    corrupt: Option<usize>,
    out: &mut dyn Write,
) -> Result<(Outcome, Details), Cause> {
    if let Some(reason) = memory::shortage::<E>(device, geometry)? {
        return Ok((Outcome::Skipped, Details { too_big: true, ..Details::because(reason) }));
    }
    let operands = Operands::seeded(geometry);
    let computed = device.convolve::<E>(geometry, &operands, corrupt, out)?;
    let start = Instant::now();
    let verdict = check::verify(geometry, &operands, &computed);
    let check_seconds = start.elapsed().as_secs_f64();

    let (outcome, mut details) = match verdict {
        Ok(()) => {
            let basis = Measurement::Text("an exact check of every element on the host".into());
            let measurements = [(VERIFIED_BY.to_owned(), basis)].into();
            (Outcome::Passed, Details { measurements, ..Details::default() })
        }
        Err(wrong) => (Outcome::Failed, Details::because(format!("wrong result: {wrong}"))),
    };
    let figures = [
        ("kernel_ms", computed.kernel_seconds * 1e3),
        ("gflops", geometry.flop() / computed.kernel_seconds / 1e9),
        ("check_ms", check_seconds * 1e3),
    ];
    // JSON has no infinity, which a timer that reads zero would give.
    for (name, figure) in figures.into_iter().filter(|(_, figure)| figure.is_finite()) {
        details.measurements.insert(name.to_owned(), Measurement::Number(figure));
    }
    details.measurements.insert("runtime".to_owned(), Measurement::Text(device.runtime()));
    Ok((outcome, details))
}
