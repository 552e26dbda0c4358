//! Built-in, verified convolutions for HIP, CUDA and the CPU.
