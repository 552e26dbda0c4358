//! Builds and job files on their way through the cache.

use std::fs;
use std::process::Command;

use gfxfarm_jobs::blob::{Blob, Digest, Tree};
use gfxfarm_jobs::result::Outcome::{Interrupted, Passed};
use gfxfarm_jobs::wire::Condition;
use nix::sys::signal::Signal;

use crate::farm::{Farm, scripts};

/// Bytes that compress only by half.
fn noise(seed: u8, size: usize) -> Vec<u8> {
    let hex = |block: usize| Digest::of(format!("{seed} {block}").as_bytes()).hex().into_bytes();
    (0..size / 64).flat_map(hex).collect()
}

fn downloads(farm: &Farm, tree: &Tree) -> Vec<usize> {
    let of_tree = |&(digest, from): &(Digest, usize)| (digest == tree.digest()).then_some(from);
    farm.controller.with(|books| books.downloads.iter().filter_map(of_tree).collect())
}

#[test]
fn a_build_arrives_through_two_cuts_and_is_never_fetched_again() {
    let mut farm = Farm::cpu();
    let hello = b"#!/bin/sh\necho $ROCM_PATH $LD_LIBRARY_PATH > $SITE/paths";
    let build = farm.tree(&[("bin/hello", hello), ("lib/libamdhip64.so.7", &noise(0, 1 << 20))]);
    farm.build = Some(build.clone());
    farm.controller.with(|books| books.cuts = vec![100_000, 100_000]);
    assert_eq!(farm.run(&scripts(&["hello"])).outcomes(), [Passed]);
    let tree = farm.path(&format!("state/cache/{}/tree", build.digest().hex()));
    assert_eq!(farm.read("paths"), format!("{0} {0}/lib", tree.canonicalize().unwrap().display()));

    farm.stop(Signal::SIGINT);
    farm.start();
    assert_eq!(farm.run(&scripts(&["hello"])).outcomes(), [Passed]);
    assert_eq!(downloads(&farm, &build), [0, 100_000, 200_000]);
}

#[test]
fn a_damaged_part_of_a_download_is_thrown_away() {
    let mut farm = Farm::cpu();
    let build = farm.tree(&[("file", &noise(0, 4096))]);
    farm.write(&format!("state/cache/{0}/{0}", build.digest().hex()), "rubbish");
    farm.build = Some(build.clone());
    assert_eq!(farm.run(&scripts(&["test -s ${build}/file"])).outcomes(), [Passed]);
    assert_eq!(downloads(&farm, &build), [7, 0]);
}

#[test]
fn a_missing_altered_or_unreadable_build_is_given_back_as_that() {
    let mut farm = Farm::cpu();
    let (missing, altered) = (Digest::of(b"missing"), Digest::of(b"original"));
    farm.controller.with(|books| books.blobs.insert(altered, b"tampered".to_vec()));
    let no_archive = farm.controller.store(b"no archive".to_vec());
    for (digest, words) in
        [(missing, "no longer has"), (altered, "do not match"), (no_archive, "not a sound tar")]
    {
        farm.build = Some(Tree { archives: vec![Blob { digest, size: 8 }] });
        let listed = farm.list(&scripts(&["true"]));
        assert!(
            listed.gave_back().starts_with("the build cannot be used")
                && listed.gave_back().contains(words)
        );
    }
    assert_eq!(farm.settled(None), Condition::Ready);
    assert_eq!(fs::read_dir(farm.path("state/cache")).unwrap().count(), 0);
}

#[test]
fn the_least_recently_used_build_makes_room_and_one_that_can_never_fit_is_refused() {
    let mut farm = Farm::new(&["--cpu", "--cache-size", "250KB"]);
    farm.start();
    let builds = [0, 1, 2].map(|seed| farm.tree(&[("file", &noise(seed, 100_000))]));
    for index in [0, 1, 0, 2, 0, 1] {
        farm.build = Some(builds[index].clone());
        assert_eq!(farm.run(&scripts(&["test -s ${build}/file"])).outcomes(), [Passed]);
    }
    assert_eq!(builds.each_ref().map(|build| downloads(&farm, build).len()), [1, 2, 1]);
    farm.build = Some(farm.tree(&[("file", &vec![0; 300_000])]));
    assert!(farm.list(&scripts(&["true"])).gave_back().contains("--cache-size"));
}

#[test]
fn what_a_shard_does_to_its_files_never_reaches_the_next() {
    let mut farm = Farm::cpu();
    farm.files = Some(farm.tree(&[("data", b"original")]));
    let suite = scripts(&[
        "test $(cat data) = original && mkdir made && echo changed > data && touch made/file && chmod 0 made",
    ]);
    for _ in 0..2 {
        assert_eq!(farm.run(&suite).outcomes(), [Passed]);
    }
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_disk_blames_no_case_and_pauses_the_device_until_there_is_room() {
    struct Mounted(std::path::PathBuf);
    impl Drop for Mounted {
        fn drop(&mut self) {
            let _ = Command::new("umount").arg("-l").arg(&self.0).status();
        }
    }
    let mut farm = Farm::new(&["--cpu"]);
    let state = Mounted(farm.path("state"));
    fs::create_dir(&state.0).unwrap();
    let mount = ["-t", "tmpfs", "-o", "size=8m", "tmpfs"];
    assert!(Command::new("mount").args(mount).arg(&state.0).status().unwrap().success());
    farm.start();
    let is_paused = |farm: &Farm| matches!(farm.settled(None), Condition::Paused { reason } if reason.contains("disk is full"));

    let ran = farm.run(&scripts(&["true", "cat /dev/zero > $SITE/state/filler", "true"]));
    assert_eq!(
        (ran.outcomes(), ran.gave_back()),
        (vec![Passed, Interrupted], "the agent's disk is full")
    );
    assert!(is_paused(&farm));

    fs::write(farm.path("state/filler"), vec![1; 5 << 20]).unwrap();
    farm.build = Some(farm.tree(&[("file", &vec![0; 4 << 20])]));
    assert_eq!(farm.list(&scripts(&["true"])).gave_back(), "the agent's disk is full");
    assert!(is_paused(&farm));

    fs::remove_file(farm.path("state/filler")).unwrap();
    assert_eq!(farm.run(&scripts(&["test -s ${build}/file"])).outcomes(), [Passed]);
}
