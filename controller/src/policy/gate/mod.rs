//! The gate: whether a run is as good as its baseline, and has shown all that it must. Results go
//! in; a decision comes out, or the experiments that it needs.

mod causes;
mod changes;
mod control;
mod decision;
mod inputs;
mod issues;
mod relisting;
mod second_timing;
mod speed;
mod support;

pub use self::causes::Cause;
pub use self::control::{Control, control_experiments};
pub use self::decision::{decide, new_failures, undecided};
pub use self::inputs::Gate;
pub use self::issues::{DECISIONS_REVIEWED, review_issues};
pub use self::relisting::{Relisting, relisting_experiment, tasks_to_relist};
pub use self::second_timing::timing_experiments;
pub use self::speed::{SecondTiming, Suspects, is_slower, suspects};
pub use self::support::support_matrix;
