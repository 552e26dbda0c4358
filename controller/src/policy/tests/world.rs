//! A farm with simulated agents and a simulated clock. A test says what each execution does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gfxfarm_jobs::ability::Ability;
use gfxfarm_jobs::blob::Digest;
use gfxfarm_jobs::device::Os;
use gfxfarm_jobs::id::{AgentName, RunId};
use gfxfarm_jobs::job::{Job, JobSource};
use gfxfarm_jobs::report::{CaseReport, Report};
use gfxfarm_jobs::result::CaseIndex;
use gfxfarm_jobs::suite::Listing;
use gfxfarm_jobs::wire::*;

use super::machine::{Act, Call, Gpu, Machine, Seconds};
use crate::policy::farm::{Farm, LeasedTask, NewRun, Settings};
use crate::policy::fleet::Host;
use crate::policy::gate::{self, Control, Gate, SecondTiming};
use crate::policy::journal::{Entry, ShardReport};
use crate::policy::model::{Caller, Listed, Plan, Time};
use crate::policy::plan::plan_job;
use crate::policy::results::*;
use crate::policy::run::Run;

pub const SETTINGS: Settings = Settings {
    lease_time: Duration::from_secs(60),
    quarantine_wait: Duration::from_secs(60),
    closed_fleet: false,
};
/// The longest that the world goes without a tick and a poll.
const LONGEST_STEP: Duration = Duration::from_secs(10);
pub const ONE_SUITE: &str = "suites: [{name: s, kind: command, cases: {c: [c]}}]";
/// Its cases share a process, and each host lists them.
pub const GOOGLETEST: &str = "suites: [{name: s, kind: gtest, program: p}]";

pub struct World {
    pub farm: Farm,
    pub now: Time,
    pub machines: Vec<Machine>,
    /// Reports on their way, each with its machine.
    pub mail: Vec<(usize, Progress)>,
    pub log: Vec<(Call, Act)>,
    /// A large suite would take too long with a log.
    pub keeps_log: bool,
    pub seconds: Seconds,
    pub journals: BTreeMap<RunId, Vec<Entry>>,
    hosts: BTreeMap<AgentName, Host>,
    histories: BTreeMap<String, History>,
    listings: Listings,
    behaviour: Box<dyn FnMut(&Call) -> Act>,
    turn: u64,
}

impl World {
    /// Every suite lists this many cases, called `c0`, `c1` and so on.
    pub fn new(cases: u32, behaviour: impl FnMut(&Call) -> Act + 'static) -> World {
        let now = Time(1_000_000);
        World {
            farm: Farm::new(SETTINGS, now),
            now,
            machines: Vec::new(),
            mail: Vec::new(),
            log: Vec::new(),
            keeps_log: true,
            seconds: Seconds { start: 0.5, case: 1.0 },
            journals: BTreeMap::new(),
            hosts: BTreeMap::new(),
            histories: BTreeMap::new(),
            listings: Listings::from([(Digest::of(b"listing"), Arc::new(numbered(cases)))]),
            behaviour: Box::new(behaviour),
            turn: 0,
        }
    }

    pub fn behave(&mut self, behaviour: impl FnMut(&Call) -> Act + 'static) {
        self.behaviour = Box::new(behaviour);
    }

    /// Hosts called `h0`, `h1` and so on, each with one gfx1100.
    pub fn with_hosts(mut self, hosts: usize) -> World {
        (0..hosts).for_each(|_| _ = self.add_host("gfx1100", 1));
        self
    }

    pub fn add_host(&mut self, arch: &str, gpus: usize) -> &mut Machine {
        let name = format!("h{}", self.machines.len());
        self.machines.push_mut(Machine {
            name: name.parse().unwrap(),
            caller: Caller { token: name, volunteer: None },
            os: Os::Linux,
            gpus: (0..gpus).map(|index| Gpu::new(arch, index)).collect(),
            silent: false,
            abilities: Ability::of_this_version(),
        })
    }

    /// Makes one host list this many cases instead.
    pub fn list_on(&mut self, host: usize, cases: u32) {
        let digest = self.add_listing(numbered(cases));
        self.machines[host].gpus.iter_mut().for_each(|gpu| gpu.lists = digest);
    }

    fn add_listing(&mut self, listing: Listing) -> Digest {
        let digest = Digest::of(listing.names.concat().as_bytes());
        self.listings.insert(digest, Arc::new(listing));
        digest
    }

    pub fn plan(&mut self, job: &str) -> Plan {
        self.poll();
        let source = JobSource { text: format!("name: job\n{job}"), ..JobSource::default() };
        let job = Job::parse(&source).unwrap();
        let builds = Vec::from_iter(job.targets.iter().map(|_| None));
        plan_job(&job, Digest::of(source.text.as_bytes()), &source, &builds, &self.farm.profiles())
            .unwrap()
    }

    pub fn submit(&mut self, job: &str) -> RunId {
        let plan = self.plan(job);
        self.open(plan)
    }

    pub fn open(&mut self, plan: Plan) -> RunId {
        let id = self.next_id();
        self.farm.open(NewRun::submitted(id.clone(), plan, self.now).unwrap(), self.now).unwrap();
        self.store();
        id
    }

    pub fn run(&mut self, job: &str) -> Report {
        let id = self.submit(job);
        self.finish(&id)
    }

    pub fn retry(&mut self, from: &RunId) -> Report {
        let id = self.next_id();
        let (contents, cases) = results_of(&self.replay(from), &self.listings());
        let kept =
            kept_results(&contents, |number, _, _| cases.get(number as usize).cloned().ok_or(()));
        let copy = replay(&id, &self.journals[from]);
        let run = NewRun::retry(copy, from.clone(), kept.unwrap(), self.now).unwrap();
        self.farm.open(run, self.now).unwrap();
        self.finish(&id)
    }

    pub fn finish(&mut self, id: &RunId) -> Report {
        self.step_until(|world| world.farm.open_run(id).is_none());
        let run = self.replay(id);
        self.histories.extend(histories(&run));
        report_of(&run, &self.listings())
    }

    /// Ends the run, for a caller that needs no report.
    pub fn score(&mut self, id: &RunId) -> (Run, Results) {
        self.step_until(|world| world.farm.open_run(id).is_none());
        let run = self.replay(id);
        self.histories.extend(histories(&run));
        let results = scores_of(&run, self.listings());
        (run, results)
    }

    /// Runs the control, if the gate asks for one.
    pub fn gate(&mut self, run: &(Run, Results), baseline: Option<&(Run, Results)>) -> GateReport {
        let (card, now) = (&run.1.card, self.now);
        let gate = Gate::new(&run.1, baseline.map(|it| &it.1), &card.gate.rules, now);
        let causes = gate::new_failures(&gate);
        let chosen = baseline.ok_or(String::new()).and_then(|baseline| {
            let plans = [baseline, run].map(|(run, _)| Arc::clone(run.plan()));
            gate::control_experiments(&plans, card, &causes, self.farm.fleet())
        });
        let control = chosen.map_or_else(Control::Missing, |pair| {
            Control::Ran(Box::new(pair.map(|plan| {
                let id = self.open(plan);
                self.score(&id).1
            })))
        });
        gate::decide(&gate, (&causes, &control), (&[], &SecondTiming::Missing(String::new())))
    }

    pub fn step_until(&mut self, is_done: impl Fn(&World) -> bool) {
        for _ in 0..1_000_000 {
            self.store();
            if is_done(self) {
                return;
            }
            self.step();
            self.deliver(|machine| !machine.silent);
        }
        panic!("what was awaited never happened");
    }

    pub fn replay(&self, id: &RunId) -> Run {
        replay(id, &self.journals[id])
    }

    pub fn all_cases(&self, id: &RunId) -> Vec<CaseReport> {
        cases_of(&self.replay(id), &self.listings())
    }

    /// The hosts that have run the case, in order.
    pub fn hosts_of(&self, case: CaseIndex) -> Vec<&str> {
        self.log
            .iter()
            .filter(|(call, _)| call.is(case))
            .map(|(call, _)| call.host.as_str())
            .collect()
    }

    pub fn quarantined(&self) -> Vec<String> {
        let devices = self.farm.fleet().summaries().into_iter();
        let devices = devices.filter(|device| device.state == DeviceState::Quarantined);
        devices.map(|device| device.agent.to_string()).collect()
    }

    /// Replaces the controller with one that knows only what was stored.
    pub fn restart(&mut self) {
        self.store();
        self.farm = Farm::new(SETTINGS, self.now);
        self.hosts
            .iter()
            .for_each(|(name, host)| self.farm.restore_host(name.clone(), through_json(host)));
        self.journals
            .iter()
            .for_each(|(id, journal)| self.farm.restore_entries(id, 0, &through_json(journal)));
    }

    /// Agents poll and begin what they are told to; then time runs on until one of them reports.
    pub fn step(&mut self) {
        self.poll();
        let listening =
            self.machines.iter().filter(|machine| !machine.silent).map(|machine| &machine.name);
        for (agent, orders) in self.farm.orders(listening, self.now) {
            let machine = self.machines.iter_mut().find(|machine| machine.name == agent).unwrap();
            orders.orders.into_iter().for_each(|(gpu, order)| {
                machine.gpus[gpu.parse::<usize>().unwrap()].obey(order, self.now)
            });
        }
        let mut next = self.now + LONGEST_STEP;
        for machine in &mut self.machines {
            for (index, gpu) in machine.gpus.iter_mut().enumerate() {
                let number_of = |listing, case| {
                    self.listings[&listing].names[case as usize][1..].parse().unwrap()
                };
                gpu.work((&machine.name, index), (self.now, self.seconds), number_of, |call| {
                    let act = (self.behaviour)(call);
                    self.log.extend(self.keeps_log.then(|| (call.clone(), act)));
                    act
                });
                next = gpu.due().map_or(next, |due| next.min(due));
            }
        }
        self.now = next;
        for (index, machine) in self.machines.iter_mut().enumerate() {
            let reports =
                machine.gpus.iter_mut().filter_map(|gpu| gpu.report(next, self.seconds.start));
            self.mail.extend(reports.map(|report| (index, report)));
        }
        self.farm.tick(self.now);
    }

    pub fn deliver(&mut self, from: impl Fn(&Machine) -> bool) {
        for (machine, report) in
            Vec::from_iter(self.mail.extract_if(.., |(machine, _)| from(&self.machines[*machine])))
        {
            self.hand_in(machine, report);
        }
    }

    pub fn hand_in(&mut self, machine: usize, report: Progress) -> Receipt {
        let caller = &self.machines[machine].caller.clone();
        let task = self.farm.task_of(caller, &report.lease).unwrap();
        let listed = match (&report.close, task) {
            (&Some(Close { end: End::Listed(digest), .. }), Some(task))
                if task.listing != Some(digest) =>
            {
                Some(self.listed(digest, task))
            }
            _ => None,
        };
        let id = report.lease.run.clone();
        let report = ShardReport { listed, ..report.try_into().unwrap() };
        self.farm.report(caller, &id, report, self.now).unwrap().unwrap_or(Receipt::LeaseGone)
    }

    fn listed(&mut self, digest: Digest, task: LeasedTask) -> Listed {
        let whole = Arc::clone(&self.listings[&digest]);
        if let Some(choice) = task.choice.filter(|_| task.listing.is_none()) {
            let (own, subset) = choice.apply(digest, &whole).unwrap();
            let digest = self.add_listing(own.clone());
            return Listed { subset: Some(Arc::new(subset)), ..Listed::new(digest, &own) };
        }
        let forecast = self.histories.get(&task.history_key).and_then(|history| {
            history.clone().forecast(&self.listings[&history.listing()].names, &whole.names)
        });
        Listed { forecast: forecast.map(Arc::new), ..Listed::new(digest, &whole) }
    }

    pub fn store(&mut self) {
        let changes = self.farm.take_changes();
        assert_eq!(changes.runs.set_aside, []);
        self.hosts.extend(changes.fleet.hosts);
        self.hosts.retain(|name, _| !changes.fleet.removed.contains(name));
        for opened in changes.runs.opened {
            if let Some(from) = opened.retry_of {
                self.journals.insert(opened.summary.run, self.journals[&from].clone());
            }
        }
        for (id, (position, entries)) in changes.runs.journals {
            let journal = self.journals.entry(id).or_default();
            assert_eq!(journal.len(), position as usize);
            journal.extend(entries);
        }
    }

    fn poll(&mut self) {
        self.turn += 1;
        for (index, machine) in
            self.machines.iter().enumerate().filter(|(_, machine)| !machine.silent)
        {
            let status = |gpu: &Gpu| {
                // A device is busy until its last report has been acknowledged.
                let unsent = self
                    .mail
                    .iter()
                    .find(|(sender, report)| *sender == index && gpu.was_busy_with(&report.lease));
                match unsent {
                    Some(_) => gpu.status.clone(),
                    None => DeviceStatus { condition: gpu.condition(), ..gpu.status.clone() },
                }
            };
            let poll = Poll {
                version: None,
                protocol: PROTOCOL,
                agent: machine.name.clone(),
                identity: 0,
                instance: 0,
                turn: self.turn,
                os: machine.os,
                labels: Vec::new(),
                devices: machine.gpus.iter().map(status).collect(),
                leaving: false,
                publisher: None,
                abilities: machine.abilities.clone(),
            };
            self.farm.poll(&machine.caller, &poll, self.now).unwrap();
        }
    }

    pub fn listings(&self) -> Listings {
        self.listings.clone()
    }

    fn next_id(&self) -> RunId {
        format!("run{}", self.journals.len()).parse().unwrap()
    }
}

fn numbered(cases: u32) -> Listing {
    Vec::from_iter((0..cases).map(|case| format!("c{case}"))).into()
}

pub fn replay(id: &RunId, journal: &[Entry]) -> Run {
    let mut run = Run::begin(id.clone(), &journal[0]).unwrap();
    journal[1..].iter().for_each(|entry| run.apply(entry).unwrap());
    run
}

pub fn report_of(run: &dyn Judged, listings: &Listings) -> Report {
    let outline = run.outline(&[], Time(0));
    let contents = Contents::of(&outline);
    let cases = || contents.reports(notable_cases(run, &outline, usize::MAX), listings);
    let streamed = serde_json::to_string(&StreamedReport { head: &outline.report, cases }).unwrap();
    serde_json::from_str(&streamed).unwrap()
}

/// As they read once they have been frozen.
pub fn cases_of(run: &dyn Judged, listings: &Listings) -> Vec<CaseReport> {
    let (contents, cases) = results_of(run, listings);
    let report = |(number, task, name)| contents.report(task, name, cases[number as usize].clone());
    contents.names(listings).map(report).collect()
}

pub fn scores_of(run: &dyn Judged, listings: Listings) -> Results {
    let outline = run.outline(&[], Time(0));
    let mut scores = vec![Vec::new(); outline.tasks.len()];
    let card = score(run, &outline, &listings, |task, score| scores[task].push(score));
    Results { card, scores, listings }
}

fn results_of(run: &dyn Judged, listings: &Listings) -> (Contents, Vec<CaseResult>) {
    let outline = run.outline(&[], Time(0));
    through_json(&(Contents::of(&outline), every_case(run, &outline, listings).collect()))
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}
