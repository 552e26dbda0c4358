//! Who gets which work: the queue, placement, shard sizes, and why work waits.

mod lease;
mod offer;
mod placement;
mod queue;
mod sizing;
mod status;
mod takeover;
mod waiting;

pub use self::lease::lease_of;
pub use self::offer::offer;
pub use self::placement::Placement;
pub use self::queue::{Queue, QueuedRun};
pub use self::status::{Activity, OpenWork, open_work, work_status};
pub use self::takeover::shards_to_release;
pub use self::waiting::{is_hopeless, is_stalled, why_stalled};
