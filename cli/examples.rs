//! The example jobs that run on any card, by name, with no checkout.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::cache::{Cache, Temporary};
use crate::exit::{Failure, Result};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/jobs/examples");

/// Each name, with the directory that has NAME.yaml.
const EXAMPLES: [(&str, &str); 7] = [
    ("smoke", ""),
    ("drill", ""),
    ("miopen", "first-day"),
    ("rocblas", "first-day"),
    ("ck", "first-day"),
    ("databases", "first-day"),
    ("native-vs-spirv", ""),
];

/// The job file that a name stands for, unless a file has that name. It lasts as long as its directory.
pub fn find(name: &Path) -> Result<Option<(PathBuf, Temporary)>> {
    if name.is_file() || name.extension().is_some() || name.components().count() > 1 {
        return Ok(None);
    }
    let Some((name, directory)) = EXAMPLES.into_iter().find(|(own, _)| name == Path::new(own))
    else {
        let known = gfxfarm_jobs::text::list(EXAMPLES.map(|(name, _)| name));
        return Err(Failure::reading(name)(format!(
            "there is no such file or example; the examples are {known}"
        )));
    };
    let temporary = Cache::open()?.temporary()?;
    FILES.extract(temporary.path()).map_err(Failure::writing(temporary.path()))?;
    Ok(Some((temporary.path().join(directory).join(format!("{name}.yaml")), temporary)))
}
