//! The numbers that go into a convolution and the ones that come out.

use bytemuck::Pod;
use half::{bf16, f16};
use rayon::prelude::*;

use crate::geometry::Geometry;

/// A type that tensors are stored in.
pub trait Element: Pod + Send + Sync {
    /// Rounds to nearest, ties to even.
    fn round(value: f32) -> Self;
    fn widen(self) -> f32;
}

impl Element for f32 {
    fn round(value: f32) -> Self {
        value
    }
    fn widen(self) -> f32 {
        self
    }
}

impl Element for f16 {
    fn round(value: f32) -> Self {
        f16::from_f32(value)
    }
    fn widen(self) -> f32 {
        self.to_f32()
    }
}

impl Element for bf16 {
    fn round(value: f32) -> Self {
        bf16::from_f32(value)
    }
    fn widen(self) -> f32 {
        self.to_f32()
    }
}

/// Integers from ±1 to ±4. None is zero, so every term matters. Their signs are independent, so
/// the chance that a sum of even 2³¹ products leaves fp32's exact range of ±2²⁴ is about e⁻²⁵⁶
/// (Hoeffding), in whatever order a device adds them.
pub struct Operands {
    pub left: Vec<i8>,
    pub right: Vec<i8>,
}

impl Operands {
    /// The same on every attempt and every machine, so that a failure can be repeated.
    pub fn seeded(geometry: &Geometry) -> Self {
        Operands {
            left: small_integers(Stream::Left, geometry.left.len()),
            right: small_integers(Stream::Right, geometry.right.len()),
        }
    }
}

fn small_integers(stream: Stream, len: usize) -> Vec<i8> {
    const VALUES: [i8; 8] = [-4, -3, -2, -1, 1, 2, 3, 4];
    let mut values = vec![0; len];
    values.par_chunks_mut(16).enumerate().for_each(|(index, chunk)| {
        let bits = stream.at(index);
        for (nibble, value) in chunk.iter_mut().enumerate() {
            *value = VALUES[(bits >> (4 * nibble)) as usize % VALUES.len()];
        }
    });
    values
}

/// Independent sequences of random bits, which threads can read at any position.
#[derive(Clone, Copy)]
pub enum Stream {
    Left = 1,
    Right,
    OuterWeights,
    InnerWeights,
    Samples,
}

impl Stream {
    /// SplitMix64.
    pub fn at(self, index: usize) -> u64 {
        let mut bits = ((self as u64) << 40 | index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    }
}

/// What a device made of a problem. An element that it never wrote is NaN.
pub struct Computed<E> {
    pub accumulators: Vec<f32>,
    pub outputs: Vec<E>,
    pub kernel_seconds: f64,
}
