#![cfg(unix)]

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::EntryType::{self, Char, Directory, Fifo, GNULongName, Link, Regular, Symlink};
use tempfile::{TempDir, tempdir};

use super::*;

/// A kind, a name, and the contents or the link's target.
type Member<'a> = (EntryType, &'a str, &'a str);

/// Writes names as they are, which the tar builder would refuse to.
fn tar_of(members: &[Member]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(kind, name, mut text) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        if matches!(kind, Link | Symlink) {
            header.set_link_name_literal(std::mem::take(&mut text)).unwrap();
        }
        header.set_entry_type(kind);
        header.set_mode(0o6777);
        header.set_size(text.len() as u64);
        header.set_cksum();
        tar.append(&header, text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

fn compressed(bytes: &[u8]) -> [Vec<u8>; 3] {
    let mut gz = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gz.write_all(bytes).unwrap();
    let mut zst = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zst.include_checksum(true).unwrap();
    zst.write_all(bytes).unwrap();
    [gz.finish().unwrap(), liblzma::encode_all(bytes, 0).unwrap(), zst.finish().unwrap()]
}

/// A tree to unpack into, beside a file that must stay as it is.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        let place = Place(tempdir().unwrap());
        fs::write(place.0.path().join("outside"), "untouched").unwrap();
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("tree").join(name)
    }

    fn unpack(&self, archive: &[u8]) -> Result<(), ArchiveError> {
        unpack(archive, &self.path(""), &mut Limits::default())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode()
    }

    fn assert_confined(&self) {
        assert_eq!(fs::read_dir(&self.0).unwrap().count(), 2);
        assert_eq!(self.read("../outside"), "untouched");
        for entry in walkdir::WalkDir::new(self.path("")) {
            if let Ok(real) = entry.unwrap().path().canonicalize() {
                assert!(real.starts_with(self.path("")), "{real:?}");
            }
        }
    }
}

fn packed(entries: &[(&Path, &str)]) -> Result<Vec<u8>, ArchiveError> {
    let entries: Vec<_> = entries.iter().map(|&(from, to)| (from.into(), to.into())).collect();
    let mut bytes = Vec::new();
    pack(&entries, &mut bytes).map(|()| bytes)
}

#[test]
fn a_packed_tree_comes_back_with_its_links_and_executable_bits() {
    let source = tempdir().unwrap();
    let at = |name: &str| source.path().join(name);
    let long = format!("lib/{}", "n".repeat(200));
    for directory in ["bin", "lib", "empty"] {
        fs::create_dir(at(directory)).unwrap();
    }
    for name in ["artifact_manifest.txt", "bin/tool", &long] {
        fs::write(at(name), name).unwrap();
    }
    fs::set_permissions(at("bin/tool"), fs::Permissions::from_mode(0o700)).unwrap();
    symlink(format!("../bin/../{long}"), at("bin/relative")).unwrap();
    symlink(at("bin/tool"), at("lib/absolute")).unwrap();

    let place = Place::new();
    let entries = [(source.path(), ""), (&at("lib/absolute"), "extra/followed")];
    place.unpack(&packed(&entries).unwrap()).unwrap();
    assert_eq!(place.read("bin/relative"), long);
    assert_eq!(place.path("lib/absolute").read_link().unwrap(), Path::new("../bin/tool"));
    assert!(!place.path("extra/followed").is_symlink());
    assert_eq!(place.read("extra/followed"), "bin/tool");
    assert_eq!(place.read("artifact_manifest.txt"), "artifact_manifest.txt");
    assert_eq!((place.mode("bin/tool") & 0o100, place.mode(&long) & 0o111), (0o100, 0));
    assert!(place.path("empty").is_dir());
}

#[test]
fn the_same_tree_gives_the_same_bytes_whenever_and_however_it_was_made() {
    let archives = [(["a", "b", "c"], 0o600), (["c", "b", "a"], 0o664)].map(|(names, mode)| {
        let source = tempdir().unwrap();
        for name in names {
            let file = fs::File::create(source.path().join(name)).unwrap();
            file.set_permissions(fs::Permissions::from_mode(mode)).unwrap();
            file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(mode.into()))
                .unwrap();
        }
        packed(&names.map(|name| (source.path(), name))).unwrap()
    });
    assert_eq!(archives[0], archives[1]);
}

#[test]
fn packing_names_a_link_that_leaves_its_directory() {
    for target in ["../elsewhere", "/elsewhere", "here/.."] {
        let source = tempdir().unwrap();
        symlink(".", source.path().join("here")).unwrap();
        symlink(target, source.path().join("stray")).unwrap();
        let error = packed(&[(source.path(), "data")]).unwrap_err().to_string();
        assert!(error.contains("stray") && error.contains(target), "{error}");
    }
}

#[test]
fn every_compression_is_read_across_its_members_and_setuid_is_dropped() {
    let tar = tar_of(&[(Regular, "./a", "first"), (Regular, "b/c", "second"), (Link, "d", "./a")]);
    let (front, back) = tar.split_at(700);
    let joined = compressed(front).into_iter().zip(compressed(back)).map(|(a, b)| [a, b].concat());
    for archive in joined.chain([tar.clone()]) {
        let place = Place::new();
        place.unpack(&archive).unwrap();
        assert_eq!([place.read("b/c"), place.read("d")], ["second", "first"]);
        assert_eq!(place.mode("a") & 0o7022, 0);
    }
}

#[test]
fn an_archive_that_is_cut_anywhere_or_runs_on_is_bad() {
    let tar = tar_of(&[(Regular, "a", "first"), (Regular, "b", "second")]);
    let place = Place::new();
    let is_bad = |bytes: &[u8]| place.unpack(bytes).unwrap_err().is_bad_archive();
    for archive in compressed(&tar) {
        assert!((0..archive.len()).all(|length| is_bad(&archive[..length])));
    }
    assert!((0..=2048).step_by(256).all(|length| is_bad(&tar[..length])));
    assert!(is_bad(&tar.repeat(2)));
    assert!(is_bad("<html>Not found</html>\n".repeat(50).as_bytes()));
}

#[test]
fn a_decoder_is_refused_a_huge_window() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(&tar_of(&[])).unwrap();
    let mut archive = encoder.finish().unwrap();
    let window_descriptor = 5;
    archive[window_descriptor] = (30 - 10) << 3;
    assert!(Place::new().unpack(&archive).unwrap_err().to_string().contains("too much memory"));
}

#[test]
fn component_archives_are_flattened_into_one_tree() {
    let place = Place::new();
    let library = tar_of(&[
        (Regular, "artifact_manifest.txt", "ml/MIOpen/stage\r\n\r\ncore/stage\r\n"),
        (Directory, "ml", ""),
        (Regular, "ml/MIOpen/stage/lib/llvm/x", "old"),
        (Link, "core/stage/lib/y", "ml/MIOpen/stage/lib/llvm/x"),
        (Symlink, "core/stage/llvm", "lib/llvm"),
    ]);
    let tests = tar_of(&[(Regular, "artifact_manifest.txt", "t"), (Regular, "t/llvm/x", "new")]);
    place.unpack(&library).unwrap();
    place.unpack(&tests).unwrap();
    assert_eq!([place.read("lib/llvm/x"), place.read("lib/y")], ["new", "old"]);
    assert_eq!(fs::read_dir(place.path("")).unwrap().count(), 2);
}

#[test]
fn what_could_reach_outside_or_mislead_is_refused() {
    let long_name = "n".repeat(2 << 20);
    let cases: &[(&[Member], &str)] = &[
        (&[(Regular, "../outside", "x")], "not a relative name"),
        (&[(Symlink, "a/b", "../../outside")], "outside the directory"),
        (&[(Symlink, "a", "/")], "outside the directory"),
        (&[(Symlink, "a", "."), (Symlink, "a/b", "..")], "outside the directory"),
        (&[(Symlink, "a", "."), (Symlink, "b", "a/..")], "climbs out of another link"),
        (&[(Symlink, "a", "a"), (Regular, "a/b", "")], "needed as a directory"),
        (&[(Directory, "a", ""), (Symlink, "a", ".")], "replace a directory"),
        (&[(Link, "a", "../outside")], "not a relative name"),
        (&[(Symlink, "a/up", ".."), (Link, "b", "a/up")], "not an earlier file"),
        (&[(Char, "a", "")], "not a file"),
        (&[(Fifo, "a", "")], "not a file"),
        (&[(GNULongName, "x", &long_name), (Regular, "a", "")], "header is too large"),
        (&[(GNULongName, "x", &long_name[..300]), (Regular, "a", "")], "255 for one part"),
        (&[(EntryType::XHeader, "x", "22 GNU.sparse.major=1\n"), (Regular, "a", "")], "sparse"),
        (&[(Regular, "artifact_manifest.txt", "s"), (Regular, "s2/a", "")], "in no directory"),
    ];
    for (members, words) in cases {
        let place = Place::new();
        let error = place.unpack(&tar_of(members)).unwrap_err();
        assert!(error.is_bad_archive() && error.to_string().contains(words), "{error}");
        place.assert_confined();
    }
}

#[test]
fn limits_are_shared_between_archives_and_count_implied_directories() {
    let tar = tar_of(&[(Regular, "a/b/c", "12345")]);
    let place = Place::new();
    let mut limits = Limits { bytes: 9, entries: 4 };
    let mut again = || unpack(&tar[..], &place.path(""), &mut limits).map(|()| limits);
    assert_eq!(again().unwrap(), Limits { bytes: 4, entries: 1 });
    assert!(matches!(again(), Err(ArchiveError::TooLarge(4))));
    assert!(matches!(again(), Err(ArchiveError::TooManyEntries(0))));
}

#[test]
fn local_trouble_is_not_blamed_on_the_archive() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    impl Write for Broken {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    for archive in compressed(&tar_of(&[(Regular, "a", "text")])) {
        let cut = archive[..30].chain(Broken);
        let error = unpack(cut, &Place::new().path(""), &mut Limits::default()).unwrap_err();
        assert!(!error.is_bad_archive() && !error.is_disk_full(), "{error}");
    }
    let error = pack(&[], Broken).unwrap_err();
    assert!(error.is_disk_full() && !error.is_bad_archive());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn no_sequence_of_entries_and_links_leaves_the_directory(
        members in prop::collection::vec(
            (
                prop::sample::select(&[Regular, Directory, Symlink, Symlink, Symlink, Link][..]),
                "([ab]/){0,2}(a|b|outside)",
                r"((a|b|\.|\.\.)/){0,2}(a|\.|\.\.|outside)",
            ),
            1..24,
        )
    ) {
        let place = Place::new();
        // One archive each, so that a refusal does not end the sequence.
        for (kind, name, text) in &members {
            if let Err(error) = place.unpack(&tar_of(&[(*kind, name, text)])) {
                prop_assert!(error.is_bad_archive(), "{error}");
            }
        }
        place.assert_confined();
    }
}
