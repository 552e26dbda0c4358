//! The clocks and the book-keeping of one launch, as a state machine that does no I/O.

use std::time::{Duration, Instant};

use gfxfarm_jobs::job::Timeouts;
use gfxfarm_jobs::result::{CaseIndex, Details, Outcome};
use gfxfarm_jobs::wire::early_stop_after;
use humantime::format_duration;

use super::attempt::AttemptResult;
use super::leased_cases::LeasedCases;

#[derive(Clone, Copy)]
struct RunningCase {
    case: CaseIndex,
    /// `None` for a case that the program should not have run. Its failures count as the suite's.
    usual_ms: Option<u32>,
}

pub struct Supervisor<'a> {
    leased: &'a mut LeasedCases,
    timeouts: Timeouts,
    /// The running command's own limit for a case.
    time_limit: Option<Duration>,
    running: Option<RunningCase>,
    /// When the case in flight began, or else when the last one ended or the program started.
    since: Instant,
    last_output: Instant,
}

impl<'a> Supervisor<'a> {
    pub fn new(leased: &'a mut LeasedCases, timeouts: Timeouts, now: Instant) -> Self {
        Supervisor {
            leased,
            timeouts,
            time_limit: None,
            running: None,
            since: now,
            last_output: now,
        }
    }

    pub fn is_running(&self, case: CaseIndex) -> bool {
        self.running.is_some_and(|running| running.case == case)
    }

    pub fn is_between_cases(&self) -> bool {
        self.running.is_none()
    }

    /// The lease's case that is running now.
    pub fn in_flight(&self) -> Option<CaseIndex> {
        self.running.filter(|running| running.usual_ms.is_some()).map(|running| running.case)
    }

    /// A program has started. Each of a launch's programs gets the full start-up time.
    pub fn started(&mut self, now: Instant) {
        self.last_output = now;
        if self.running.is_none() {
            self.since = now;
        }
    }

    pub fn set_time_limit(&mut self, limit: Option<Duration>) {
        self.time_limit = limit;
    }

    /// Takes a stretch in which the agent did not run off the clocks.
    pub fn leave_out(&mut self, absence: Duration) {
        self.since += absence;
        self.last_output += absence;
    }

    pub fn saw_output(&mut self, now: Instant) {
        self.last_output = now;
    }

    pub fn began(&mut self, case: CaseIndex, now: Instant) {
        let usual_ms = self.leased.begin(case);
        self.running = Some(RunningCase { case, usual_ms });
        self.since = now;
    }

    /// Ends the case in flight, or with none the stretch between cases.
    pub fn ended(&mut self, outcome: Outcome, details: Details, now: Instant) -> AttemptResult {
        let attempt = self.attempt(outcome, details, now);
        self.running = None;
        self.since = now;
        attempt
    }

    /// Counts a pass, and tells whether the case has now passed as often as the lease asks.
    pub fn count_pass(&mut self, case: CaseIndex) -> bool {
        self.leased.count_pass(case)
    }

    /// A failure of the suite, whichever case is running.
    pub fn suite_failed(&self, outcome: Outcome, why: String, now: Instant) -> AttemptResult {
        AttemptResult::new(None, outcome, Details::because(why), self.since, self.seconds(now))
    }

    fn attempt(&self, outcome: Outcome, details: Details, now: Instant) -> AttemptResult {
        AttemptResult::new(self.in_flight(), outcome, details, self.since, self.seconds(now))
    }

    fn seconds(&self, now: Instant) -> f32 {
        now.saturating_duration_since(self.since).as_secs_f32()
    }

    /// The deadline that has passed, if one has.
    pub fn overdue(&self, now: Instant) -> Option<AttemptResult> {
        let Timeouts { startup, case, silence, .. } = self.timeouts;
        let case = self.time_limit.map_or(case, |limit| limit.min(case));
        let (age, quiet) = (now - self.since, now - self.last_output);
        let usual = self.running.map(|it| Duration::from_millis(it.usual_ms.unwrap_or(0).into()));
        let (why, stopped_early) = match (usual, silence) {
            (None, _) if age > startup => {
                let limit = format_duration(startup);
                (format!("the program neither began a case nor ended within {limit}"), false)
            }
            (None, _) => return None,
            _ if age > case => (format!("timed out after {}", format_duration(case)), false),
            (_, Some(limit)) if quiet > limit => {
                (format!("printed nothing for {}", format_duration(limit)), false)
            }
            (Some(usual), _) if !usual.is_zero() && age > early_stop_after(usual) => {
                let (age, usual) = (age.as_secs(), format_duration(usual));
                (format!("stopped early after {age}s, since it usually takes {usual}"), true)
            }
            _ => return None,
        };
        let mut attempt = self.attempt(Outcome::TimedOut, Details::because(why), now);
        if stopped_early {
            attempt.mark_stopped_early();
        }
        Some(attempt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn limits(silence: Option<Duration>) -> Timeouts {
        Timeouts { startup: seconds(60), case: seconds(3600), silence, ..Timeouts::default() }
    }

    #[test]
    fn start_up_time_is_not_charged_to_the_first_case_and_is_given_again_between_cases() {
        let (mut leased, start) = (LeasedCases::new(vec![4], vec![], 1), Instant::now());
        let mut supervisor = Supervisor::new(&mut leased, limits(None), start);
        assert!(supervisor.overdue(start + seconds(60)).is_none());
        assert_eq!(supervisor.overdue(start + seconds(61)).unwrap().case(), None);

        supervisor.began(4, start + seconds(50));
        assert!(supervisor.overdue(start + seconds(3650)).is_none());
        let late = supervisor.overdue(start + seconds(3651)).unwrap();
        assert_eq!(
            (late.case(), late.outcome(), late.stopped_early()),
            (Some(4), Outcome::TimedOut, false)
        );

        let done = supervisor.ended(Outcome::Passed, Details::default(), start + seconds(150));
        assert_eq!((done.case(), done.seconds()), (Some(4), 100.0));
        assert!(supervisor.overdue(start + seconds(210)).is_none());
        assert_eq!(supervisor.overdue(start + seconds(211)).unwrap().case(), None);
    }

    #[test]
    fn a_case_that_usually_takes_a_second_is_stopped_early_though_its_limit_is_an_hour() {
        let (mut leased, start) = (LeasedCases::new(vec![4, 9], vec![0, 1000], 1), Instant::now());
        let mut supervisor = Supervisor::new(&mut leased, limits(None), start);
        supervisor.began(9, start);
        assert!(supervisor.overdue(start + seconds(20)).is_none());
        assert!(supervisor.overdue(start + seconds(21)).unwrap().stopped_early());
        supervisor.began(4, start);
        assert!(supervisor.overdue(start + seconds(3600)).is_none());
    }

    #[test]
    fn output_winds_back_the_silence_clock_but_not_the_cases_own() {
        let (mut leased, start) = (LeasedCases::new(vec![0], vec![], 1), Instant::now());
        let mut supervisor = Supervisor::new(&mut leased, limits(Some(seconds(5))), start);
        assert!(supervisor.overdue(start + seconds(30)).is_none(), "start-up may be silent");
        supervisor.began(0, start);
        supervisor.saw_output(start + seconds(100));
        assert!(supervisor.overdue(start + seconds(105)).is_none());
        let reason =
            |attempt: Option<AttemptResult>| attempt.unwrap().details().reason.clone().unwrap();
        assert_eq!(reason(supervisor.overdue(start + seconds(106))), "printed nothing for 5s");
        supervisor.saw_output(start + seconds(3601));
        assert_eq!(reason(supervisor.overdue(start + seconds(3601))), "timed out after 1h");
    }

    #[test]
    fn a_case_that_was_not_asked_for_or_runs_again_gets_no_result_of_its_own() {
        let (mut leased, now) = (LeasedCases::new(vec![4], vec![], 1), Instant::now());
        let mut supervisor = Supervisor::new(&mut leased, limits(None), now);
        let results = [7, 4, 4].map(|case| {
            supervisor.began(case, now);
            supervisor.ended(Outcome::Failed, Details::default(), now).case()
        });
        assert_eq!(results, [None, Some(4), None]);
    }
}
