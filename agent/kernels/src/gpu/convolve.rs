//! One convolution on a GPU: its tiles, its buffers and its launches.

use std::io::Write;
use std::ptr;

use gfxfarm_jobs::conv::Direction;
use rayon::prelude::*;

use super::compiler::Variant;
use super::driver::{Address, Buffer};
use super::{Gpu, THREADS};
use crate::data::{Computed, Element, Operands};
use crate::error::Cause;
use crate::geometry::{Geometry, INNER};
use crate::plan::{self, Product};

/// The height of a tile in `conv.hip`.
const ROWS: u32 = 128;
/// Enough to fill a large GPU. It is fixed, so that a case does the same work on every device.
const WANTED_BLOCKS: u32 = 1024;
/// Operands are widened in pieces, so the host never holds a second copy.
const UPLOAD_ELEMENTS: usize = 1 << 22;

/// `conv.hip` declares the same struct.
#[repr(C)]
struct Tensors {
    left: Address,
    right: Address,
    /// One copy of the result for each split.
    accumulators: Address,
    outputs: Address,
    result_len: u32,
    splits: u32,
    /// The offset of the element that a drill makes wrong.
    corrupt: u32,
}

/// How a convolution is divided among blocks.
pub struct Tiling {
    pub variant: Variant,
    products: Vec<Product>,
    /// How many blocks share each tile's terms.
    splits: u32,
}

impl Tiling {
    pub fn new(geometry: &Geometry) -> Self {
        let [.., widest] = Variant::COLUMNS;
        let fits = |&width: &u32| geometry.result.extents[INNER] <= width as usize;
        let columns = Variant::COLUMNS.into_iter().find(fits).unwrap_or(widest);
        let variant = Variant { data_type: geometry.problem.data_type, columns };
        let mut tiling = Tiling { variant, products: plan::products(geometry), splits: 1 };
        // A filter is a few tiles of very long sums, which alone would leave most of a GPU idle.
        if geometry.problem.direction == Direction::BackwardWeights {
            let product = &tiling.products[0];
            let wanted = WANTED_BLOCKS / tiling.tiles(product) / product.groups;
            tiling.splits = wanted.min(product.terms.len / THREADS).max(1);
        }
        tiling
    }

    fn tiles(&self, product: &Product) -> u32 {
        product.rows.len.div_ceil(ROWS) * product.columns.div_ceil(self.variant.columns)
    }

    /// The bytes of the left and right operands, the accumulators and the outputs.
    pub fn buffer_sizes<E>(&self, geometry: &Geometry) -> [usize; 4] {
        let [left, right, outputs] =
            [geometry.left, geometry.right, geometry.result].map(|it| it.len() * size_of::<E>());
        [left, right, geometry.result.len() * self.splits as usize * size_of::<f32>(), outputs]
    }
}

impl Gpu {
    pub fn convolve<E: Element>(
        &self,
        geometry: &Geometry,
        operands: &Operands,
        corrupt: Option<usize>,
        out: &mut dyn Write,
    ) -> Result<Computed<E>, Cause> {
        let tiling = Tiling::new(geometry);
        let kernels = self.kernels(tiling.variant)?;
        let [left, right, accumulators, outputs] =
            tiling.buffer_sizes::<E>(geometry).map(|bytes| self.driver.allocate(bytes));
        let (left, right, accumulators, outputs) = (left?, right?, accumulators?, outputs?);
        // Filling a buffer is a kernel too, and a copy would wait for it in silence.
        self.wait(&self.driver.mark()?, out)?;
        upload::<E>(&left, &operands.left)?;
        upload::<E>(&right, &operands.right)?;

        let len = geometry.result.len();
        let tensors = Tensors {
            left: left.address,
            right: right.address,
            accumulators: accumulators.address,
            outputs: outputs.address,
            result_len: len as u32,
            splits: tiling.splits,
            corrupt: corrupt.map_or(u32::MAX, |offset| offset as u32),
        };
        let tensors = ptr::from_ref(&tensors).cast();
        let start = self.driver.mark()?;
        for product in &tiling.products {
            let grid = [tiling.tiles(product), product.groups, tiling.splits];
            let arguments = [ptr::from_ref(product).cast(), tensors];
            // SAFETY: `multiply` takes a `Product` and `Tensors`.
            unsafe { self.driver.launch(kernels.multiply, grid, THREADS, &arguments) }?;
        }
        if tiling.splits > 1 {
            let grid = [(len as u32).div_ceil(THREADS), 1, 1];
            // SAFETY: `join` takes `Tensors`.
            unsafe { self.driver.launch(kernels.join, grid, THREADS, &[tensors]) }?;
        }
        let end = self.driver.mark()?;
        self.wait(&end, out)?;
        Ok(Computed {
            kernel_seconds: end.since(&start)?.as_secs_f64(),
            accumulators: accumulators.read(len)?,
            outputs: outputs.read(len)?,
        })
    }
}

fn upload<E: Element>(buffer: &Buffer, values: &[i8]) -> Result<(), Cause> {
    let mut piece = Vec::new();
    for (index, values) in values.chunks(UPLOAD_ELEMENTS).enumerate() {
        values.par_iter().map(|&value| E::round(value.into())).collect_into_vec(&mut piece);
        buffer.write(index * UPLOAD_ELEMENTS, &piece)?;
    }
    Ok(())
}
