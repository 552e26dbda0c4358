//! Backups, restores, and databases that other versions wrote.

use gfxfarm_jobs::report::{RunState, Status, Verdict};
use gfxfarm_jobs::wire::RunSummary;

use crate::harness::{Farm, Lab, PostgresServer, SQLITE, assert_has, outcomes, repository};

/// It must work in any lab, so the case that waits does so for the agent's name.
const JOB: &str = "name: kept
vars: {wait: 'false'}
retry: {attempts: 1}
suites:
  - name: shell
    kind: command
    env: {PATH: '/usr/bin:/bin'}
    cases:
      good: [echo, said once]
      bad: [sh, -c, 'echo went wrong; exit 1']
      slow: [sh, -c, 'if ${wait} && [ $GFXFARM_AGENT = old ]; then exec sleep 600; fi']
";

/// Leaves in `backup` a farm with one run that has ended and one with a case in flight.
fn back_up_a_busy_farm(lab: &Lab, database: &str) {
    let mut farm = Farm::start(lab, database);
    farm.cpu_agents(&["old"]);
    lab.write("job.yaml", JOB);
    farm.run("").expect(Verdict::Failed);
    let backup = format!("backup backup --state controller {database}");
    assert_has(lab.gfxfarm(&backup).expect(0).stdout, "runs: 1");

    // With no history, the cases run in order.
    lab.write("job.yaml", JOB.replace("kept", "open"));
    let open = farm.submit("--set wait=true");
    crate::harness::eventually("only the slow case is left", || {
        farm.gfxfarm(&format!("report {open} --json -")).results().counts.settled() == 2
    });
    assert_has(lab.gfxfarm(&backup).expect(0).stdout, "runs: 2");
    drop(farm);
    lab.shell("rm -r controller old").expect(0);
}

fn assert_the_farm_carries_on(lab: &Lab, database: &str, clock: Vec<(&'static str, String)>) {
    let mut farm = Farm::start_in(lab, &format!("{database} --lease-time 4s"), clock);
    let [open, ended]: [RunSummary; 2] = farm.gfxfarm("status --json -").expect(0).json();
    assert_eq!((open.state, ended.state), (RunState::Running, RunState::Finished));
    assert_eq!(farm.finish(ended.run.as_str()).expect(Verdict::Failed).counts.passed, 2);
    assert_has(farm.gfxfarm(&format!("logs {} bad", ended.run)).expect(0).stdout, "went wrong");

    farm.cpu_agents(&["new"]);
    let results = farm.finish(open.run.as_str()).expect(Verdict::Failed);
    assert_eq!(results.case("good", Status::Passed).attempts[0].agent.as_str(), "old");
    assert_eq!(outcomes(results.case("bad", Status::Failed)), ["failed"]);
    results.case("slow", Status::Passed);
}

#[test]
fn a_farm_that_was_backed_up_at_work_carries_on_after_a_restore() {
    let lab = Lab::new();
    back_up_a_busy_farm(&lab, SQLITE);
    lab.gfxfarm("restore backup --state controller").expect(0);
    assert_the_farm_carries_on(&lab, SQLITE, Vec::new());
}

#[test]
#[ignore = "needs PostgreSQL's server"]
fn a_backup_of_postgres_restores_into_either_database() {
    let (lab, old, new) = (Lab::new(), PostgresServer::start(), PostgresServer::start());
    back_up_a_busy_farm(&lab, &old.flag());
    assert_has(lab.gfxfarm(&format!("restore backup {}", old.flag())).expect(2).stderr, "in use");
    for database in [&new.flag(), SQLITE] {
        lab.gfxfarm(&format!("restore backup --state controller {database}")).expect(0);
        assert_the_farm_carries_on(&lab, database, Vec::new());
        lab.shell("rm -r controller new").expect(0);
    }
}

#[test]
fn nothing_is_overwritten_and_no_copy_is_silently_incomplete() {
    let lab = Lab::new();
    lab.job("", &[("good", "echo fine")]);
    lab.run("--cpu-agents 1 --state farm").expect(Verdict::Passed);
    let refusal = |arguments, code| lab.gfxfarm(arguments).expect(code).stderr;
    assert_has(refusal("backup saved --state typo", 2), "there is no typo/farm.db");
    assert_has(refusal("restore typo", 2), "there is no typo/backup.db");
    assert_has(refusal("backup saved --state farm --blobs elsewhere", 2), "check --blobs");

    lab.gfxfarm("backup saved --state farm --no-blobs").expect(0);
    assert_has(refusal("restore saved --state farm", 2), "in use");
    assert_has(refusal("restore saved --state new", 2), "check --blobs");
    lab.gfxfarm("restore saved --state new --blobs farm/blobs").expect(0);

    lab.gfxfarm("backup saved --state farm").expect(0);
    assert_has(lab.gfxfarm("backup saved --state farm").expect(0).stdout, "new blobs: 0");
    lab.shell("set -- saved/blobs/*/*; echo rot >>$1").expect(0);
    assert_has(refusal("restore saved --state newer", 4), "does not match its digest");
    assert_has(lab.gfxfarm("backup saved --state farm").expect(0).stdout, "new blobs: 1");
    lab.shell("set -- saved/blobs/*/*; rm $1").expect(0);
    assert_has(refusal("restore saved --state newest", 4), "the backup has lost 1 blob");

    lab.shell("rm -r farm/blobs").expect(0);
    lab.run("--cpu-agents 1 --state farm").expect(Verdict::Passed);
    assert_has(refusal("backup other --state farm", 4), "lost the reports of 1 run");
    lab.gfxfarm("restore other --state last").expect(0);
}

#[test]
fn a_backup_finds_the_farm_through_the_controllers_own_settings() {
    let lab = Lab::new();
    lab.job("", &[("good", "echo fine")]);
    lab.run("--cpu-agents 1 --state farm").expect(Verdict::Passed);
    lab.write("farm.yaml", "state: farm\nlisten: 127.0.0.1:0\npublic: true\n");
    let said = lab.gfxfarm("backup saved --config farm.yaml").expect(0).stdout;
    assert_has(said, "Backed up farm/farm.db to saved (runs: 1");
}

/// One for each migration, in order.
fn stored_farms() -> Vec<String> {
    let versions = std::fs::read_dir(repository("controller/migrations")).unwrap().count();
    Vec::from_iter(
        (1..=versions).map(|version| repository(&format!("tests/schemas/{version}.tar.gz"))),
    )
}

/// With `GFXFARM_STORE_SCHEMA` set, it first stores a farm of the latest version.
#[test]
#[ignore = "needs tar, gzip and faketime"]
fn a_farm_of_each_schema_version_is_upgraded_in_place() {
    if std::env::var_os("GFXFARM_STORE_SCHEMA").is_some() {
        let lab = Lab::new();
        back_up_a_busy_farm(&lab, SQLITE);
        let latest = stored_farms().pop().unwrap();
        lab.shell(&format!("tar --numeric-owner -czf '{latest}' backup")).expect(0);
    }
    for stored in stored_farms() {
        let lab = Lab::new();
        lab.shell(&format!("tar -xzf '{stored}'")).expect(0);
        // By today's date the open run is past its deadline, so go back to when it was stored.
        let stored_at = lab.path("backup/backup.db").metadata().unwrap().modified().unwrap();
        let age = stored_at.elapsed().unwrap_or_default().as_secs();
        let clock = lab.false_clock(&[("FAKETIME", &format!("-{age}"))]);
        lab.shell("mv backup controller; mv controller/backup.db controller/farm.db").expect(0);
        drop(Farm::start_in(&lab, SQLITE, clock.clone()));
        // The way to a token, since none is stored with it.
        lab.shell("gfxfarm backup upgraded --state controller && rm -r controller").expect(0);
        lab.gfxfarm("restore upgraded --state controller").expect(0);
        assert_the_farm_carries_on(&lab, SQLITE, clock);
    }
}

#[test]
fn a_damaged_blob_is_logged_and_left_out_of_a_private_backup_until_it_is_sent_again() {
    let lab = Lab::new();
    let mut farm = Farm::start(&lab, SQLITE);
    farm.cpu_agents(&["a"]);
    lab.shell("head -c 3000000 /dev/urandom >ballast && tar cf build.tar ballast").expect(0);
    lab.job("", &[("good", "true")]);
    let build = farm.run("--build build.tar").expect(Verdict::Passed).targets[0].build.unwrap();
    let hex = build.hex();
    lab.shell(&format!("echo rot | dd of=controller/blobs/{}/{hex} conv=notrunc", &hex[..2]))
        .expect(0);

    let refusal = lab.gfxfarm("backup saved --state controller").expect(4).stderr;
    assert_has(refusal, &format!("{build} does not match its digest; all else is backed up"));
    assert_has(lab.gfxfarm("restore saved --state restored").expect(0).stdout, "runs: 1");
    assert_eq!(lab.shell("find saved -maxdepth 1 -perm /077").expect(0).stdout, "");

    farm.run("--build build.tar").expect(Verdict::Passed);
    assert_has(farm.log(), "a stored blob is damaged");
    lab.gfxfarm("backup saved --state controller").expect(0);
}
