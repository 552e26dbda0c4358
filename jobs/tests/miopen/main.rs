//! MIOpen's formats and the `conv` and `dbsync` suite kinds, through their public interfaces.

mod builtin;
mod case_lists;
mod check;
mod fixtures;
mod merge;
mod prune;
mod real_data;
mod support;

// The stand-in programs are shell scripts.
#[cfg(unix)]
mod driver;
#[cfg(unix)]
mod library;
#[cfg(unix)]
mod lookup;
#[cfg(unix)]
mod shard;
