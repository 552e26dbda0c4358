//! Every decision, as plain functions over plain data: what to run where, what a result means and
//! who is to blame. Nothing here does I/O or reads a clock. docs/architecture.md gives the order in
//! which these folders may import each other.

pub mod bisect;
pub mod blame;
pub mod dispatch;
pub mod farm;
pub mod fleet;
pub mod gate;
pub mod journal;
pub mod model;
pub mod plan;
pub mod results;
pub mod run;
#[cfg(test)]
pub mod tests;
