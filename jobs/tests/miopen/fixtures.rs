//! Made-up database rows. The convolution numbered `n` has `n` input channels.

use std::path::Path;

use gfxfarm_jobs::result::Finding;
use tempfile::TempDir;

use crate::support::write;

pub const FIND: &str = "gfx110060.HIP.fdb.txt";
pub const PERF: &str = "gfx110060.db.txt";

pub fn key(n: u32) -> String {
    format!("{n}-9-7-3x3-4-9-7-2-1x1-1x1-1x1-0-NCHW-FP32-F")
}

pub fn perf_key(n: u32) -> String {
    format!("2x{n}x9x7x1x3x3x1x4x2x1x1x0x1x1x0x1x1x0x0x1xNCHWxFP32xF")
}

/// `solvers` is a list of names with spaces between.
pub fn find_row(key: &str, solvers: &str) -> String {
    row(key, solvers, "0.5,0,miopenConvolutionFwdAlgoDirect")
}

pub fn perf_row(key: &str, solvers: &str) -> String {
    row(key, solvers, "Tile<64, 32>")
}

fn row(key: &str, solvers: &str, values: &str) -> String {
    let entries: Vec<_> = solvers.split(' ').map(|solver| format!("{solver}:{values}")).collect();
    format!("{key}={}\n", entries.join(";"))
}

pub fn find_rows(rows: &[(u32, &str)]) -> String {
    rows.iter().map(|(n, solvers)| find_row(&key(*n), solvers)).collect()
}

pub fn perf_rows(rows: &[(u32, &str)]) -> String {
    rows.iter().map(|(n, solvers)| perf_row(&perf_key(*n), solvers)).collect()
}

pub fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| write(&directory.path().join(name), text));
    directory
}

/// Writes an SQLite perf database that tunes `Tuned` for convolution 1, and nothing for 2.
pub fn write_sqlite(path: &Path) {
    let scratch = TempDir::new().unwrap();
    let plain = scratch.path().join("perf.db");
    let tables = "
        CREATE TABLE config (id, spatial_dim, in_channels, in_h, in_w, in_d, fil_h, fil_w, fil_d,
            out_channels, batchsize, pad_h, pad_w, pad_d, conv_stride_h, conv_stride_w,
            conv_stride_d, dilation_h, dilation_w, dilation_d, bias, group_count, layout,
            data_type, direction);
        CREATE TABLE perf_db (id, solver, config, params);
        INSERT INTO config VALUES
            (7, 2,1,9,7,1, 3,3,1, 4,2, 1,1,0, 1,1,0, 1,1,0, 0,1, 'NCHW','FP32','F'),
            (8, 2,2,9,7,1, 3,3,1, 4,2, 1,1,0, 1,1,0, 1,1,0, 0,1, 'NCHW','FP32','F');
        INSERT INTO perf_db VALUES (1, 'Tuned', 7, 'Tile<64, 32>');";
    rusqlite::Connection::open(&plain).unwrap().execute_batch(tables).unwrap();
    write(path, std::fs::read(plain).unwrap());
}

/// `KIND FILE:LINE KEY SOLVER` for each, with `-` for what it lacks.
pub fn spelt_out(findings: &[Finding]) -> Vec<String> {
    let spell = |Finding { kind, file, line, key, solver, .. }: &Finding| {
        let [line, key, solver] = [line.map(|line| line.to_string()), key.clone(), solver.clone()]
            .map(|part| part.unwrap_or("-".into()));
        format!("{kind} {file}:{line} {key} {solver}")
    };
    findings.iter().map(spell).collect()
}
