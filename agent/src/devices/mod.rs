//! The host's devices: finding them, the environment that selects one, and what each is doing.

mod device;
mod discovery;
mod entry;
pub mod environment;
mod handle;
mod kfd;
mod options;
pub mod rocm;
mod search;
mod table;
mod visible;

pub use self::device::Device;
pub use self::discovery::Discovery;
pub use self::entry::{BlockerKind, DeviceActivity, WorkerCommand};
pub use self::environment::{Environment, TOKEN_VARIABLE};
pub use self::handle::DeviceHandle;
pub use self::kfd::KFD_NODES;
pub use self::options::DeviceOptions;
pub use self::search::{discover, gpus};
pub use self::table::DeviceTable;
pub use self::visible::PIN_VARIABLES;
