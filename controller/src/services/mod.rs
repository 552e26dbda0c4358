//! What the controller does, whoever asks. Each service holds only the parts that it uses.

pub mod admin_token;
mod agents;
mod all;
mod background;
pub mod backup;
mod bisections;
mod case_search;
mod cases;
mod channels;
mod chat;
mod devices;
mod experiments;
mod freezer;
mod gate;
mod history;
mod journals;
mod lines;
mod listings;
mod oversight;
mod packing;
mod results;
mod retention;
mod run_ids;
mod runs;
mod schedules;
mod submissions;
mod webhook;

pub use self::all::Services;
pub use self::background::Background;
pub use self::case_search::FoundCases;
pub use self::cases::write_line;
pub use self::gate::Keep;
pub use self::lines::place_older_runs;
pub use self::submissions::check_name;
