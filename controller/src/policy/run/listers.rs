//! What each host lists. A host that lists other cases may have some that nobody would run.

use std::collections::BTreeMap;

use gfxfarm_jobs::id::AgentName;
use gfxfarm_jobs::text::list;

use crate::policy::journal::Grant;

/// A host that keeps failing to list is left to show that in its shards.
const MAX_LEASES: u8 = 3;
const HOSTS_NAMED: usize = 5;

#[derive(Default)]
pub struct Listers {
    /// How many cases the task has, and the host that listed them, unless an earlier run did.
    first: (u32, Option<AgentName>),
    hosts: BTreeMap<AgentName, Lister>,
    /// Something has happened that a changed listing would explain.
    is_in_doubt: bool,
    /// A host that has listed other cases than it did before.
    unsteady: Option<AgentName>,
}

#[derive(Default)]
struct Lister {
    leases: u8,
    is_leased: bool,
    listings: u8,
    is_volunteer: bool,
    /// How many cases it lists, if they are not the task's.
    other_cases: Option<u32>,
}

impl Listers {
    /// Whether the host must list the suite before it runs any more of it.
    pub fn is_due(&self, host: &AgentName, are_starts_cheap: bool) -> bool {
        let Some(lister) = self.hosts.get(host) else { return are_starts_cheap };
        let wanted = u8::from(are_starts_cheap || self.is_in_doubt)
            + u8::from(self.is_in_doubt && self.first.1.as_ref() == Some(host));
        lister.listings < wanted && lister.leases < MAX_LEASES && !lister.is_leased
    }

    pub fn lists_others(&self, host: &AgentName) -> bool {
        self.hosts.get(host).is_some_and(|lister| lister.other_cases.is_some())
    }

    /// Why the listing cannot be trusted, if it cannot. It follows the suite's name.
    pub fn disagreement(&self) -> Option<String> {
        if let Some(host) = &self.unsteady {
            return Some(format!(
                "lists other cases each time that it starts on {host}; \
                 if it draws them at random, fix its seed"
            ));
        }
        let (cases, first) = &self.first;
        let is_labs = first.as_ref().is_none_or(|host| !self.hosts[host].is_volunteer);
        let heard = self.hosts.iter().filter(|(_, lister)| !(is_labs && lister.is_volunteer));
        let others = heard.filter_map(|(host, it)| Some(format!("{} on {host}", it.other_cases?)));
        let others = list(others.take(HOSTS_NAMED));
        let first = first.as_ref().map_or("in an earlier run".into(), |it| format!("on {it}"));
        (!others.is_empty())
            .then(|| format!("does not list the same cases everywhere: {cases} {first}, {others}"))
    }

    pub(super) fn note_lease(&mut self, grant: &Grant) {
        let lister = self.of(grant);
        lister.leases = lister.leases.saturating_add(1);
        lister.is_leased = true;
    }

    pub(super) fn note_end(&mut self, grant: &Grant) {
        self.of(grant).is_leased = false;
    }

    /// `was_stored` if the host only handed back an earlier run's listing.
    pub(super) fn note_first(&mut self, grant: &Grant, cases: u32, was_stored: bool) {
        self.first = (cases, (!was_stored).then(|| grant.device.agent.clone()));
        *self.of(grant) = Lister { listings: (!was_stored).into(), ..Lister::default() };
        self.of(grant).is_volunteer = grant.profile.volunteer.is_some();
    }

    pub(super) fn note_another(&mut self, grant: &Grant, other_cases: Option<u32>) {
        let lister = self.of(grant);
        let has_changed = lister.listings > 0 && other_cases.is_some();
        lister.listings += 1;
        lister.other_cases = other_cases;
        lister.is_volunteer = grant.profile.volunteer.is_some();
        self.is_in_doubt |= other_cases.is_some();
        if has_changed {
            self.unsteady = Some(grant.device.agent.clone());
        }
    }

    pub(super) fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    fn of(&mut self, grant: &Grant) -> &mut Lister {
        self.hosts.entry(grant.device.agent.clone()).or_default()
    }
}
