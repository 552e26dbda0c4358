//! Publishes builds, and turns schedules' slots into runs. A slot is first booked and then
//! submitted under an id made from its time, so any controller can finish what another began.

use std::collections::BTreeSet;

use gfxfarm_jobs::id::{ChannelName, ScheduleName};
use gfxfarm_jobs::job::Link;
use gfxfarm_jobs::wire::{
    NewPublication, NewSchedule, Publication, RunSummary, Schedule, ScheduleSummary, Slot,
    SubmittedBuild,
};

use super::run_ids::derived_run_id;
use super::submissions::{Submissions, check_name};
use super::webhook::web_address;
use crate::error::{Error, Result};
use crate::policy::model::{Refused, Submitter, Time};
use crate::policy::plan::Timetable;
use crate::store::{Booking, Store, StoredSchedule};
use crate::system::now;

/// Each of a schedule's channels, with its newest build.
type Offers = Vec<(ChannelName, Option<(Publication, SubmittedBuild)>)>;

pub struct Schedules {
    store: Store,
    submissions: Submissions,
}

impl Schedules {
    pub fn new(store: &Store, submissions: &Submissions) -> Schedules {
        Schedules { store: store.clone(), submissions: submissions.clone() }
    }

    pub async fn publish(&self, channel: ChannelName, new: NewPublication) -> Result<Publication> {
        check_name("a version", new.version.as_ref())?;
        check_name("a commit", new.commit.as_ref())?;
        let link = new.link.as_deref().map(str::parse::<Link>).transpose();
        link.map_err(|why| Refused::Invalid(format!("the link: {why}")))?;
        self.submissions.build(new.build.clone()).await?;
        self.store.publish(channel, new, now()).await
    }

    pub async fn add(
        &self,
        NewSchedule { schedule, replace }: NewSchedule,
    ) -> Result<ScheduleSummary> {
        let timetable = Timetable::new(&schedule).map_err(Refused::Invalid)?;
        if timetable.after(now()).is_none() {
            return Err(Refused::Invalid(format!("`{}` never comes round", schedule.cron)).into());
        }
        if let Some(chat) = &schedule.notify {
            web_address(chat).map_err(|why| Refused::Invalid(format!("--notify {why}")))?;
        }
        if schedule.channels.len() != schedule.submission.builds.len() {
            return Err(Refused::Invalid(
                "give one channel, or null, for each of the job's targets".into(),
            )
            .into());
        }
        let plan = self.submissions.plan(schedule.submission.clone(), Submitter::Schedule).await?;
        if plan.tags.is_side_run() {
            let why = "a schedule runs a whole job, and no change or selection";
            return Err(Refused::Invalid(why.into()).into());
        }
        let job = plan.name;
        let was_added = self.store.add_schedule(&schedule, &job, replace, now()).await?;
        if !was_added {
            let why = format!(
                "there is a schedule called {} already; --replace changes it",
                schedule.name
            );
            return Err(Refused::Conflict(why).into());
        }
        self.summarise(self.schedule(&schedule.name).await?).await
    }

    pub async fn remove(&self, name: &ScheduleName) -> Result<()> {
        self.store.remove_schedule(name).await?.then_some(()).ok_or_else(|| unknown(name))
    }

    pub async fn list(&self) -> Result<Vec<ScheduleSummary>> {
        let mut summaries = Vec::new();
        for stored in self.store.schedules().await? {
            summaries.push(self.summarise(stored).await?);
        }
        Ok(summaries)
    }

    /// Tests the newest builds, new or not, and leaves them new for the next slot.
    pub async fn run_now(&self, name: &ScheduleName) -> Result<RunSummary> {
        let stored = self.schedule(name).await?;
        let offers = self.offers(&stored.schedule).await?;
        if let Some((channel, _)) = offers.iter().find(|(_, offer)| offer.is_none()) {
            return Err(
                Refused::Conflict(format!("no build has been published to {channel}")).into()
            );
        }
        let booking = booking(&stored.schedule, now(), true, &offers);
        self.store.book(&stored, stored.done_until, &booking, now()).await?;
        let slot = self.start(booking).await?;
        match slot.run {
            Some(run) => Ok(self.store.summary(&run).await?),
            None => Err(Refused::Invalid(slot.problem.unwrap_or_default()).into()),
        }
    }

    /// Books the slots that are due, and submits their runs.
    pub async fn start_due(&self, now: Time) -> Result<()> {
        for stored in self.store.schedules().await? {
            match Timetable::new(&stored.schedule) {
                Ok(timetable) => self.book_next_slot(&stored, &timetable, now).await?,
                Err(why) => tracing::error!("schedule {}: {why}", stored.schedule.name),
            }
        }
        for booking in self.store.unstarted_slots().await? {
            self.start(booking).await?;
        }
        Ok(())
    }

    async fn book_next_slot(
        &self,
        stored: &StoredSchedule,
        timetable: &Timetable,
        now: Time,
    ) -> Result<()> {
        let offers = self.offers(&stored.schedule).await?;
        let newest =
            offers.iter().map(|(channel, offer)| (channel.clone(), offer.clone().unzip().0));
        let decision =
            timetable.decide_slot(stored.done_until, &Vec::from_iter(newest), &stored.tested, now);
        let Some(decision) = decision else { return Ok(()) };
        let mut booking = booking(&stored.schedule, decision.slot, false, &offers);
        booking.slot.problem = decision.problem;
        if !decision.runs {
            booking.submission = None;
            booking.slot.run = None;
            booking.slot.builds.clear();
        }
        self.store.book(stored, decision.done_until, &booking, now).await.map(drop)
    }

    /// Trouble with the database is left for the next try. A refusal becomes the slot's problem.
    async fn start(&self, mut booking: Booking) -> Result<Slot> {
        if let Some((id, submission)) = booking.slot.run.clone().zip(booking.submission.clone())
            && self.store.find_run(&id).await?.is_none()
        {
            match self.submissions.submit(id, submission, Submitter::Schedule).await {
                Ok(_) => {}
                Err(error) if error.is_refusal() => {
                    booking.slot.run = None;
                    booking.slot.problem = Some(format!("the run was refused: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        self.store.close_slot(&booking, now()).await?;
        Ok(booking.slot)
    }

    async fn schedule(&self, name: &ScheduleName) -> Result<StoredSchedule> {
        let mut all = self.store.schedules().await?.into_iter();
        all.find(|stored| stored.schedule.name == *name).ok_or_else(|| unknown(name))
    }

    async fn offers(&self, schedule: &Schedule) -> Result<Offers> {
        let mut offers = Vec::new();
        for channel in channels(schedule) {
            let newest = self.store.newest(&channel).await?;
            offers.push((channel, newest));
        }
        Ok(offers)
    }

    async fn summarise(&self, stored: StoredSchedule) -> Result<ScheduleSummary> {
        let StoredSchedule { schedule, job, done_until, .. } = stored;
        let next_slot = Timetable::new(&schedule).ok().and_then(|it| it.after(done_until));
        Ok(ScheduleSummary {
            slots: self.store.slots(&schedule.name).await?,
            channels: channels(&schedule),
            signer: schedule.submission.signature.map(|signature| signature.signer),
            next_slot: next_slot.map(|slot| slot.0),
            name: schedule.name,
            job,
            cron: schedule.cron,
            zone: schedule.zone,
        })
    }
}

fn channels(schedule: &Schedule) -> Vec<ChannelName> {
    Vec::from_iter(schedule.channels.iter().flatten().cloned().collect::<BTreeSet<_>>())
}

fn booking(schedule: &Schedule, at: Time, manual: bool, offers: &Offers) -> Booking {
    let published = || offers.iter().filter_map(|(_, offer)| offer.as_ref());
    let mut submission = schedule.submission.clone();
    for (build, channel) in submission.builds.iter_mut().zip(&schedule.channels) {
        if let Some((_, newest)) = published().find(|(it, _)| Some(&it.channel) == channel.as_ref())
        {
            *build = Some(newest.clone());
        }
    }
    let slot = Slot {
        at: at.0,
        manual,
        run: Some(derived_run_id(at, &format!("{} {} {manual}", schedule.name, at.0))),
        builds: published().map(|(publication, _)| publication.clone()).collect(),
        problem: None,
        gate: None,
    };
    Booking { schedule: schedule.name.clone(), slot, submission: Some(submission) }
}

fn unknown(name: &ScheduleName) -> Error {
    Refused::Unknown(format!("there is no schedule {name}")).into()
}
