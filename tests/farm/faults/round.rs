//! One run for one fault, and what must hold of it afterwards.

use std::collections::BTreeSet;
use std::fs;

use gfxfarm_jobs::report::Verdict;
use gfxfarm_jobs::result::Outcome;
use rand::Rng;
use rand::rngs::StdRng;

use super::rig::{AGENTS, Rig};
use crate::harness::{AWAIT_GO, Lab, Results, eventually};

const CASES: usize = 30;
const FAILING: usize = 11;

pub struct Round<'a> {
    lab: &'a Lab,
    run: String,
    verdict: Verdict,
}

impl<'a> Round<'a> {
    /// Returns once some cases have finished and each agent is held in one.
    pub fn begin(rig: &Rig<'a>, has_failure: bool, chance: &mut StdRng) -> Round<'a> {
        let lab = rig.lab;
        lab.shell("rm -f go ledger held pids").expect(0);
        // Each case leaves a child behind for its agent to end.
        let script = format!(
            "echo out; sleep 600 >/dev/null 2>&1 & echo $$ $! >>$LAB/pids; \
             if [ $(wc -l <$LAB/ledger) -gt {} ]; then echo $GFXFARM_AGENT >>$LAB/held; {AWAIT_GO}; fi; \
             sleep 0.02; [ {has_failure}-$CASE != true-case-{FAILING} ]",
            chance.random_range(3..CASES / 3)
        );
        // A name of its own keeps the hold from counting as these cases' usual duration.
        let suite = lab.suite("shell", "", &crate::harness::numbered(CASES, &script));
        lab.write("job.yaml", format!("name: round-{}\nsuites:\n{suite}", chance.random::<u32>()));
        let verdict = if has_failure { Verdict::Failed } else { Verdict::Passed };
        let round = Round { lab, run: rig.farms[0].submit(""), verdict };
        eventually("each agent is held in a case", || round.busy_agents().len() == AGENTS.len());
        round
    }

    pub fn busy_agents(&self) -> Vec<String> {
        Vec::from_iter(BTreeSet::from_iter(self.lab.read("held").lines().map(str::to_owned)))
    }

    pub fn release(&self) {
        self.lab.write("go", "");
    }

    pub fn finish(&self, rig: &Rig) -> Results {
        let results = rig.farms.last().unwrap().finish(&self.run).expect(self.verdict);
        rig.await_idle_agents();
        self.assert_nothing_acknowledged_is_lost(rig, &results);
        self.assert_nothing_counts_twice(&results);
        self.assert_no_process_is_left();
        results
    }

    fn assert_nothing_acknowledged_is_lost(&self, rig: &Rig, results: &Results) {
        let reports = rig.proxies.values().flat_map(|proxy| proxy.take_accepted());
        let mut checked = 0;
        for report in reports.filter(|report| report.lease.run == results.run) {
            for (index, execution) in &report.results {
                let case =
                    results.cases.iter().find(|it| it.name == format!("case-{index}")).unwrap();
                let is_kept = case.attempts.iter().any(|attempt| {
                    (attempt.shard, attempt.outcome) == (report.lease.number, execution.outcome)
                });
                assert!(is_kept, "{report:?} is not in {case:#?}");
                checked += 1;
            }
        }
        assert!(checked > 0, "no proxy saw a result accepted");
    }

    fn assert_nothing_counts_twice(&self, results: &Results) {
        assert_eq!(
            (results.counts.total, results.cases.len()),
            (CASES as u64, CASES),
            "{}",
            results.text
        );
        for case in &results.cases {
            let shards = BTreeSet::from_iter(case.attempts.iter().map(|attempt| attempt.shard));
            assert_eq!(shards.len(), case.attempts.len(), "{case:#?}");
            let is_end = |outcome| matches!(outcome, Outcome::Passed | Outcome::Failed);
            let ends = case.attempts.iter().filter(|attempt| is_end(attempt.outcome)).count();
            assert!((1..=self.lab.starts(&case.name)).contains(&ends), "{case:#?}");
        }
    }

    /// Another program may have been given one of the ids since, but not in this directory.
    fn assert_no_process_is_left(&self) {
        let pids = self.lab.read("pids");
        assert!(pids.lines().count() >= CASES);
        for pid in pids.split_whitespace() {
            let place = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
            assert!(!place.starts_with(self.lab.root()), "process {pid} is left in {place:?}");
        }
    }
}

pub fn assert_alike(results: &Results, quiet: &Results) {
    let statuses = |results: &Results| {
        BTreeSet::from_iter(results.cases.iter().map(|case| (case.name.clone(), case.status)))
    };
    assert_eq!(
        (results.verdict, statuses(results)),
        (quiet.verdict, statuses(quiet)),
        "{}",
        results.text
    );
}
