//! Convolutions on the host's processor, in fp32 and from the same plan as on a GPU.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::data::{Computed, Element, Operands};
use crate::geometry::Geometry;
use crate::plan::{self, Place, Product};

/// One column's sums for this many rows fit in vector registers.
const TILE_ROWS: usize = 32;
/// The gathered tile fits in the first-level cache.
const TILE_TERMS: u32 = 128;

pub fn convolve<E: Element>(
    geometry: &Geometry,
    operands: &Operands,
    corrupt: Option<usize>,
) -> Computed<E> {
    let start = Instant::now();
    let accumulators = Mutex::new(vec![f32::NAN; geometry.result.len()]);
    for product in &plan::products(geometry) {
        let tiles = product.rows.len.div_ceil(TILE_ROWS as u32);
        (0..product.groups * tiles).into_par_iter().for_each(|task| {
            let (group, first) = (task / tiles, task % tiles * TILE_ROWS as u32);
            let rows = (first..product.rows.len).take(TILE_ROWS);
            let rows: Vec<Place> = rows.map(|row| product.rows.place(row)).collect();
            let columns = multiply(product, operands, group, &rows);

            let mut accumulators = accumulators.lock().unwrap_or_else(PoisonError::into_inner);
            for (column, sums) in (0..).zip(columns) {
                let base = group * product.result_per_group + column * product.result_per_column;
                for (row, sum) in rows.iter().zip(sums) {
                    accumulators[(base + row.other) as usize] = sum;
                }
            }
        });
    }
    let mut accumulators = accumulators.into_inner().unwrap_or_else(PoisonError::into_inner);
    if let Some(offset) = corrupt {
        accumulators[offset] += 1.0;
    }
    let outputs = accumulators.par_iter().map(|&sum| E::round(sum)).collect();
    Computed { accumulators, outputs, kernel_seconds: start.elapsed().as_secs_f64() }
}

/// The sums of some rows, for each column.
fn multiply(
    product: &Product,
    operands: &Operands,
    group: u32,
    rows: &[Place],
) -> Vec<[f32; TILE_ROWS]> {
    let left = &operands.left[(group * product.left_per_group) as usize..];
    let mut columns = vec![[0.0; TILE_ROWS]; product.columns as usize];
    let mut tile = Vec::new();
    for first in (0..product.terms.len).step_by(TILE_TERMS as usize) {
        tile.clear();
        tile.extend((first..product.terms.len.min(first + TILE_TERMS)).map(|term| {
            let term = product.terms.place(term);
            (gather(left, product.bounds, rows, term), term.other as usize)
        }));
        for (column, sums) in (0..).zip(&mut columns) {
            let base = group * product.right_per_group + column * product.right_per_column;
            *sums = accumulate(*sums, &tile, &operands.right[base as usize..]);
        }
    }
    columns
}

fn gather(left: &[i8], bounds: [u32; 3], rows: &[Place], term: Place) -> [f32; TILE_ROWS] {
    let mut values = [0.0; TILE_ROWS];
    for (value, row) in values.iter_mut().zip(rows) {
        if (0..3).all(|axis| row.at[axis].wrapping_add(term.at[axis]) < bounds[axis]) {
            *value = left[row.left.wrapping_add(term.left) as usize].into();
        }
    }
    values
}

fn accumulate(
    mut sums: [f32; TILE_ROWS],
    tile: &[([f32; TILE_ROWS], usize)],
    right: &[i8],
) -> [f32; TILE_ROWS] {
    for (values, offset) in tile {
        let factor = f32::from(right[*offset]);
        for row in 0..TILE_ROWS {
            sums[row] += values[row] * factor;
        }
    }
    sums
}

pub fn stall(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        std::hint::spin_loop();
    }
}
