//! From a job or an experiment to targets and tasks, and from a schedule to its slots.

mod build;
mod experiment;
mod gate_settings;
mod planner;
mod side_run;
mod signing;
mod timetable;

pub use self::build::Build;
pub use self::experiment::{Experiment, Selected};
pub use self::planner::{add_abilities, plan_job};
pub use self::side_run::{distrust, no_case_matches, select};
pub use self::signing::willing_devices;
pub use self::timetable::Timetable;
