//! When a schedule's slots fall, and what becomes of each.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use gfxfarm_jobs::id::ChannelName;
use gfxfarm_jobs::text::list;
use gfxfarm_jobs::wire::{Publication, Schedule};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::policy::model::Time;

const MAX_CRON_BYTES: usize = 200;
/// A slot that is still undecided this long after the next one was due has had no controller.
const OVERDUE: Duration = Duration::from_secs(60);

pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
    wait: Duration,
    repeat_builds: bool,
}

#[derive(Debug, PartialEq)]
pub struct SlotDecision {
    pub slot: Time,
    /// Every slot up to here has been dealt with.
    pub done_until: Time,
    pub runs: bool,
    pub problem: Option<String>,
}

impl Timetable {
    pub fn new(schedule: &Schedule) -> Result<Timetable, String> {
        let Schedule { cron, zone, wait_seconds, repeat_builds, .. } = schedule;
        if cron.len() > MAX_CRON_BYTES {
            return Err(format!("a cron expression may have at most {MAX_CRON_BYTES} bytes"));
        }
        // As in Vixie cron, `30 2,14 * * *` is neither lost nor doubled when the clocks change.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        Ok(Timetable {
            cron: parser.parse(cron).map_err(|why| {
                format!("`{cron}` is no cron expression, such as `0 3 * * *`: {why}")
            })?,
            zone: TimeZone::get(zone)
                .map_err(|_| format!("`{zone}` is no time zone, such as UTC or Europe/Berlin"))?,
            wait: Duration::from_secs(*wait_seconds),
            repeat_builds: *repeat_builds,
        })
    }

    pub fn after(&self, time: Time) -> Option<Time> {
        let next = self.cron.find_next_occurrence(&self.whole_second(time)?, false);
        next.ok().map(moment)
    }

    fn latest(&self, now: Time) -> Option<Time> {
        self.cron.find_previous_occurrence(&self.whole_second(now)?, true).ok().map(moment)
    }

    fn whole_second(&self, time: Time) -> Option<ZonedDateTime> {
        Some(
            Timestamp::from_second((time.0 / 1000) as i64)
                .ok()?
                .to_zoned_datetime(self.zone.clone()),
        )
    }

    /// Deals with the first slot after `done_until`, unless it is too early to. `newest` has what
    /// each channel offers, and `tested` what the last slot that ran was given.
    pub fn decide_slot(
        &self,
        done_until: Time,
        newest: &[(ChannelName, Option<Publication>)],
        tested: &[Publication],
        now: Time,
    ) -> Option<SlotDecision> {
        let slot = self.after(done_until).filter(|&slot| slot <= now)?;
        let next = self.after(slot).unwrap_or(Time(u64::MAX));
        if next + OVERDUE <= now {
            let latest = self.latest(now).unwrap_or(next).max(next);
            let problem =
                format!("no controller was running for the slots from {slot} until {latest}");
            return Some(SlotDecision {
                slot,
                done_until: Time(latest.0 - 1),
                runs: false,
                problem: Some(problem),
            });
        }
        let is_stale = |build: &Publication| !self.repeat_builds && tested.contains(build);
        let late = newest.iter().filter(|(_, build)| build.as_ref().is_none_or(is_stale));
        let late = Vec::from_iter(late.map(|(channel, _)| channel));
        if late.is_empty() {
            return Some(SlotDecision { slot, done_until: slot, runs: true, problem: None });
        }
        (now >= next.min(slot + self.wait)).then(|| SlotDecision {
            slot,
            done_until: slot,
            // One family's late build must not cost the others their night.
            runs: late.len() < newest.len() && newest.iter().all(|(_, build)| build.is_some()),
            problem: Some(format!("no new build appeared in {}", list(late))),
        })
    }
}

fn moment(time: ZonedDateTime) -> Time {
    Time(time.timestamp().as_millisecond() as u64)
}

#[cfg(test)]
mod tests {
    use gfxfarm_jobs::blob::Digest;

    use super::*;

    fn at(text: &str) -> Time {
        Time(text.parse::<Timestamp>().unwrap().as_millisecond() as u64)
    }

    fn timetable(cron: &str, zone: &str) -> Result<Timetable, String> {
        let schedule = serde_json::json!({
            "name": "nightly", "cron": cron, "zone": zone, "channels": [], "wait_seconds": 7200,
            "submission": {"job": Digest::of(b""), "builds": []}, "repeat_builds": false,
        });
        Timetable::new(&serde_json::from_value(schedule).unwrap())
    }

    fn build(channel: &str, published_at: u64) -> (ChannelName, Option<Publication>) {
        let (channel, build): (ChannelName, _) = (channel.parse().unwrap(), Digest::of(b""));
        (
            channel.clone(),
            Some(Publication {
                channel,
                version: None,
                build,
                published_at,
                commit: None,
                link: None,
            }),
        )
    }

    #[test]
    fn a_night_when_the_clocks_change_has_exactly_one_slot() {
        let berlin = timetable("30 2 * * *", "Europe/Berlin").unwrap();
        let slots = |from| {
            let slots = std::iter::successors(berlin.after(at(from)), |&slot| berlin.after(slot));
            Vec::from_iter(slots.take(2).map(|slot| slot.to_string()))
        };
        assert_eq!(slots("2027-03-27T12:00Z"), ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
        assert_eq!(slots("2027-10-30T12:00Z"), ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    }

    #[test]
    fn a_slot_waits_for_a_late_build_and_then_reports_that_none_came() {
        let (nightly, since) = (timetable("0 3 * * *", "UTC").unwrap(), at("2027-01-01T03:00Z"));
        let tested = [build("main", 1).1.unwrap()];
        let decide_slot = |published, now| {
            nightly.decide_slot(since, &[build("main", published)], &tested, at(now))
        };

        assert_eq!(decide_slot(2, "2027-01-02T02:59Z"), None);
        assert_eq!(decide_slot(1, "2027-01-02T04:59Z"), None);
        let late = decide_slot(2, "2027-01-02T04:59Z").unwrap();
        assert_eq!((late.slot, late.runs, late.problem), (at("2027-01-02T03:00Z"), true, None));
        let missed = decide_slot(1, "2027-01-02T05:00Z").unwrap();
        assert_eq!(
            (missed.runs, missed.problem.unwrap()),
            (false, "no new build appeared in main".into())
        );
    }

    #[test]
    fn one_stale_channel_is_reported_and_the_others_still_run() {
        let (nightly, since) = (timetable("0 3 * * *", "UTC").unwrap(), at("2027-01-01T03:00Z"));
        let (newest, tested) =
            ([build("rdna3", 2), build("rdna4", 1)], [build("rdna4", 1).1.unwrap()]);
        let decide_slot =
            nightly.decide_slot(since, &newest, &tested, at("2027-01-02T05:00Z")).unwrap();
        assert_eq!(
            (decide_slot.runs, decide_slot.problem.unwrap()),
            (true, "no new build appeared in rdna4".into())
        );
    }

    #[test]
    fn after_days_with_no_controller_only_the_latest_slot_runs() {
        let (nightly, now) = (timetable("0 3 * * *", "UTC").unwrap(), at("2027-01-05T09:00Z"));
        let next = |since| nightly.decide_slot(since, &[build("main", 1)], &[], now);
        let lost = next(at("2027-01-01T03:00Z")).unwrap();
        assert!(!lost.runs && lost.problem.unwrap().contains("from 2027-01-02T03:00:00Z"));
        let latest = next(lost.done_until).unwrap();
        assert_eq!((latest.slot, latest.runs), (at("2027-01-05T03:00Z"), true));
        assert_eq!(next(latest.done_until), None);
    }

    #[test]
    fn a_bad_expression_or_zone_is_named() {
        assert!(timetable("0 25 * * *", "UTC").err().unwrap().contains("`0 25 * * *` is no cron"));
        assert!(timetable("0 3 * * *", "Mars/Tharsis").err().unwrap().contains("no time zone"));
    }
}
