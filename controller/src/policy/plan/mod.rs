//! From a job or an experiment to targets and tasks, and from a schedule to its slots.

mod build;
mod experiment;
mod gate_settings;
mod planner;
mod signing;
mod timetable;

pub use self::build::Build;
pub use self::experiment::{CONTROL_SUFFIX, Experiment, Selected, TIMING_SUFFIX};
pub use self::planner::{add_abilities, plan_job};
pub use self::signing::willing_devices;
pub use self::timetable::Timetable;
