//! A shard's surroundings, for tests that drive a suite kind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bzip2::Compression;
use bzip2::read::BzEncoder;
use gfxfarm_jobs::device::{DeviceInfo, Os};
use gfxfarm_jobs::suite::{Context, Kind, Lister, Listing, SettingError, conv, dbsync};
use tempfile::TempDir;

pub struct Bench {
    pub context: Context,
    _root: TempDir,
}

impl Bench {
    /// A shard on a gfx1100 with 96 CUs, with an empty build.
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let [work, scratch, build] = ["work", "scratch", "build"].map(|name| {
            let directory = root.path().join(name);
            fs::create_dir(&directory).unwrap();
            directory
        });
        let device = DeviceInfo {
            id: "0000:03:00.0".into(),
            arch: "gfx1100".into(),
            compute_units: 96,
            memory_bytes: 24 << 30,
        };
        let context = Context {
            work,
            scratch,
            build: Some(build),
            helper: "gfxfarm".into(),
            device,
            os: Os::Linux,
            attempt: 1,
            env: BTreeMap::new(),
            args: Vec::new(),
            require: Vec::new(),
            repeats: 1,
            start_seconds: None,
        };
        Bench { context, _root: root }
    }

    /// Writes a file that travels with the job.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.context.work.join(name), content);
    }

    pub fn list(&self, kind: &dyn Kind) -> Result<Listing, String> {
        match kind.list(&self.context).map_err(|error| error.to_string())? {
            Lister::Known(listing) => Ok(listing),
            _ => panic!("these kinds list without a program"),
        }
    }
}

pub fn conv_suite(yaml: &str) -> Box<dyn Kind> {
    let settings: conv::Settings = serde_yaml::from_str(yaml).unwrap();
    settings.into_parts().unwrap().remove(0).kind
}

/// The suite's first check.
pub fn dbsync_suite(yaml: &str) -> Box<dyn Kind> {
    let settings: dbsync::Settings = serde_yaml::from_str(yaml).unwrap();
    settings.into_parts().unwrap().remove(0).kind
}

/// The setting that was refused.
pub fn refused_key<T>(result: Result<T, SettingError>) -> &'static str {
    result.err().expect("the settings should be refused").key
}

/// Makes the file's directory too, and compresses it if its name says so.
pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut content = content.as_ref();
    let mut file = fs::File::create(path).unwrap();
    if path.extension().is_some_and(|extension| extension == "bz2") {
        io::copy(&mut BzEncoder::new(content, Compression::fast()), &mut file).unwrap();
    } else {
        io::copy(&mut content, &mut file).unwrap();
    }
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} should contain {part:?}");
}

/// A path relative to the repository's root.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
