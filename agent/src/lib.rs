//! The gfxfarm agent: runs shards on the devices of one host.

pub mod client;
