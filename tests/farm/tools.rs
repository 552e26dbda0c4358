//! The commands that need no farm.

use serde_json::{Value, json};

use crate::harness::{Gpu, Lab, Process, assert_has, repository};

const LOG: &str = "all well\namdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=SUSPEND\n";

#[test]
fn triage_names_the_fault_in_a_file_or_on_standard_input() {
    let lab = Lab::new();
    lab.write("dmesg.txt", LOG);
    let found: Value = lab.gfxfarm("triage dmesg.txt --json -").expect(0).json();
    assert_eq!((&found["fault"], &found["evidence"][0]["line"]), (&json!("gpu_hang"), &json!(2)));
    assert!(lab.shell("gfxfarm triage <dmesg.txt").expect(0).stdout.starts_with("gpu_hang\n"));
}

#[test]
fn triage_reads_a_compressed_log() {
    let lab = Lab::new();
    lab.write("kern.log.1.zst", zstd::encode_all(LOG.as_bytes(), 0).unwrap());
    assert!(lab.gfxfarm("triage kern.log.1.zst").expect(0).stdout.starts_with("gpu_hang\n"));
}

#[test]
fn a_build_with_no_gpu_code_is_unfit_for_a_job_that_names_no_target() {
    let lab = Lab::new();
    lab.job("", &[("tool", "true")]);
    lab.write("build/README", "");
    assert_has(lab.gfxfarm("inspect build --job job.yaml").expect(1).stdout, "No GPU code");
}

#[test]
fn triage_does_not_overwrite_a_log_that_was_named_after_json() {
    let lab = Lab::new();
    lab.write("dmesg.txt", LOG);
    lab.gfxfarm("triage --json dmesg.txt").expect(2);
    assert_eq!(lab.read("dmesg.txt"), LOG);
}

/// Copies the example databases to `db`, less the first row of the perf database.
fn damage_databases(lab: &Lab) {
    let source = repository("jobs/examples/databases");
    lab.shell(&format!("cp -r '{source}' db && sed -i 1d db/gfx110060.db.txt")).expect(0);
}

#[test]
fn db_check_finds_a_missing_record_and_prune_writes_a_copy_that_passes() {
    let lab = Lab::new();
    damage_databases(&lab);
    let found: Value = lab.gfxfarm("db check db --json -").expect(1).json();
    assert_eq!(found["findings"][0]["kind"], "missing_perf_record");
    assert_has(lab.gfxfarm("db check db").stdout, "gfx110060.HIP.fdb.txt:");

    lab.gfxfarm("db prune db --out db").expect(2);
    lab.gfxfarm("db prune db --out clean").expect(0);
    assert_has(lab.gfxfarm("db check clean").expect(0).stdout, "No findings");
    lab.gfxfarm("db check db").expect(1);
}

#[test]
fn db_prune_from_a_run_removes_what_it_found_unless_told_to_keep_it() {
    let lab = Lab::new();
    damage_databases(&lab);
    lab.write("job.yaml", "name: test\nsuites: [{name: db, kind: dbsync, path: db}]");
    let results = lab.run("--cpu-agents 1 --state state");
    assert_has(&results.text, "missing_perf_record");

    let prune = format!("db prune db --state state --from {}", results.run);
    lab.gfxfarm(&format!("{prune} --out clean")).expect(0);
    lab.gfxfarm("db check clean").expect(0);
    lab.gfxfarm(&format!("{prune} --out kept --keep 'missing_*'")).expect(0);
    lab.gfxfarm("db check kept").expect(1);
}

#[test]
fn check_lists_by_asking_the_builds_own_program() {
    let lab = Lab::new();
    lab.script("build/bin/tests", r"printf 'Conv.\n  Forward\n  DISABLED_Old\n'");
    let suite = "{name: s, kind: gtest, program: '${build}/bin/tests'}";
    lab.write("job.yaml", format!("name: test\ntargets: [gfx120X]\nsuites: [{suite}]"));
    let listed = lab.gfxfarm("check job.yaml --list --build build --target gfx1201").expect(0);

    let lines: Vec<_> = listed.stdout.lines().collect();
    assert_eq!(lines[..2], ["# s on gfx1201/linux: 1 case", "Conv.Forward"]);
    assert!(lines[2].starts_with("# skipped Conv.DISABLED_Old"));
}

#[test]
fn doctor_shows_the_devices_and_warns_of_an_overridden_architecture() {
    let lab = Lab::new();
    let mut doctor = lab.command(&format!("doctor {}", lab.host("a", &[Gpu::GFX1151])));
    doctor.env("HSA_OVERRIDE_GFX_VERSION", "11.0.0");
    lab.write("dev/kfd", "");
    lab.write("dev/dri/renderD128", "");
    let said = Process::start(doctor).wait().expect(0).stdout;
    for part in ["gfx1151", "0000:03:00.0", "HSA_OVERRIDE_GFX_VERSION"] {
        assert_has(&said, part);
    }

    lab.write("a.sick", "");
    let sick = lab.gfxfarm(&format!("doctor {}", lab.host("a", &[Gpu::GFX1151]))).expect(1);
    assert_has(sick.stdout, "problem  0000:03:00.0 probe");
}

#[test]
fn inspect_says_what_a_build_lacks_for_a_target_and_a_job() {
    let lab = Lab::new();
    lab.script("build/bin/present", "true");
    let suite = "{name: s, kind: gtest, program: '${build}/bin/absent'}";
    lab.write("job.yaml", format!("name: test\ntargets: [gfx1201]\nsuites: [{suite}]"));
    lab.gfxfarm("inspect build").expect(0);
    assert_has(lab.gfxfarm("inspect build --target gfx1151").expect(1).stdout, "gfx1151");
    assert_has(lab.gfxfarm("inspect build --job job.yaml").expect(1).stdout, "bin/absent");
}
