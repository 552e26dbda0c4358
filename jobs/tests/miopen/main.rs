//! MIOpen's formats and the `conv` and `dbsync` suite kinds, through their public interfaces.

mod real_data;
mod support;
