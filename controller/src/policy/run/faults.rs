//! A task's GPU faults, and those of them that have moved: their cases also pass in that pool.

use std::collections::BTreeMap;

use gfxfarm_jobs::target::Pool;

use crate::policy::blame::Evidence;
use crate::policy::model::Subject;

#[derive(Default)]
pub struct Faults {
    /// All that has faulted, each with the pool of every fault of its that has moved.
    subjects: BTreeMap<Subject, Vec<Pool>>,
    moved: BTreeMap<Pool, u32>,
}

impl Faults {
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.subjects.keys().copied()
    }

    pub(super) fn moved(&self) -> &BTreeMap<Pool, u32> {
        &self.moved
    }

    /// Takes all of the subject's attempts, whenever it is judged.
    pub(super) fn note(&mut self, subject: Subject, attempts: &[Evidence]) {
        if !attempts.iter().any(|attempt| attempt.class.is_fault()) {
            return;
        }
        // A volunteer's card says nothing about the lab's, and an experiment seeks faults out.
        let is_lab_pass = |it: &Evidence| it.is_pass() && it.volunteer.is_none();
        let has_moved = |fault: &&Evidence| {
            let mut here = attempts.iter().filter(|it| it.pool == fault.pool);
            fault.class.is_fault()
                && fault.is_unexcused_failure()
                && fault.is_from_this_run()
                && !fault.is_experiment
                && here.clone().any(Evidence::is_pass)
                && (fault.volunteer.is_none() || !here.any(is_lab_pass))
        };
        let pools = Vec::from_iter(attempts.iter().filter(has_moved).map(|it| it.pool.clone()));
        for pool in &pools {
            *self.moved.entry(pool.clone()).or_default() += 1;
        }
        for pool in self.subjects.insert(subject, pools).unwrap_or_default() {
            *self.moved.entry(pool).or_default() -= 1;
        }
    }
}
