//! `conv` suites: convolutions, run by the built-in kernels or by MIOpenDriver.

pub mod request;
