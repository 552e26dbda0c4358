//! A weekly stretch of time, such as `mon-fri 22:00-07:00`.

use std::fmt;
use std::str::FromStr;

use jiff::civil::DateTime;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DAY_MINUTES: u32 = 24 * 60;

#[derive(Clone, Debug)]
pub struct Hours {
    text: String,
    /// The days on which a stretch begins, from Monday.
    days: Vec<u32>,
    from: u32,
    minutes: u32,
}

impl Hours {
    pub fn contain(&self, time: DateTime) -> bool {
        const WEEK: u32 = 7 * DAY_MINUTES;
        let [day, hour, minute] =
            [time.weekday().to_monday_zero_offset(), time.hour(), time.minute()]
                .map(|part| u32::from(part.unsigned_abs()));
        let now = day * DAY_MINUTES + hour * 60 + minute;
        let since = |day: &u32| (now + 2 * WEEK - day * DAY_MINUTES - self.from) % WEEK;
        self.days.iter().any(|day| since(day) < self.minutes)
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Hours, String> {
        let text = text.trim().to_lowercase();
        let (days, times) = text.rsplit_once(' ').unwrap_or(("mon-sun", &text));
        let ends = times.split_once('-').and_then(|(from, to)| minute(from).zip(minute(to)));
        let (from, to) = ends.ok_or("expected two times of day, such as 22:00-07:00")?;
        let minutes = if to >= from { to - from } else { to + DAY_MINUTES - from };
        if minutes == 0 {
            return Err("it ends as it begins; a whole day is 00:00-24:00".to_owned());
        }
        let days = days.split(',').map(day_range).collect::<Result<Vec<_>, _>>()?.concat();
        Ok(Hours { days, from, minutes, text })
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn minute(time: &str) -> Option<u32> {
    let (hour, minute) = time.split_once(':').unwrap_or((time, "0"));
    let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
    let total = u32::from(hour) * 60 + u32::from(minute);
    (minute < 60 && total <= DAY_MINUTES).then_some(total)
}

fn day_range(range: &str) -> Result<Vec<u32>, String> {
    let day = |name: &str| {
        let found = (0..).zip(DAYS).find(|(_, day)| *day == name.trim());
        found.map(|(number, _)| number).ok_or(format!("`{name}` is not one of {}", DAYS.join(" ")))
    };
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (first, last): (u32, u32) = (day(first)?, day(last)?);
    Ok((0..=(last + 7 - first) % 7).map(|offset| (first + offset) % 7).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of June 2026 is a Monday.
    fn holds(hours: &str, day: i8, hour: i8, minute: i8) -> bool {
        hours
            .parse::<Hours>()
            .unwrap()
            .contain(jiff::civil::date(2026, 6, day).at(hour, minute, 0, 0))
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins() {
        let nights = "Mon-Fri 22:00-07:00";
        assert!(holds(nights, 1, 22, 0) && holds(nights, 6, 6, 59));
        assert!(!holds(nights, 1, 6, 59) && !holds(nights, 2, 7, 0) && !holds(nights, 6, 22, 0));
        assert!(holds("sun 23-1", 8, 0, 30) && holds("22-7", 4, 3, 0));
    }

    #[test]
    fn days_can_be_listed_and_wrap_around_the_week() {
        let open = |hours| Vec::from_iter((1..=7).filter(|&day| holds(hours, day, 23, 59)));
        assert_eq!(open("sat-mon, wed 00:00-24:00"), [1, 3, 6, 7]);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "22:00", "9-9", "24-0", "8-25", "8:60-9", "someday 8-9", "8pm-9pm"] {
            assert!(text.parse::<Hours>().is_err(), "{text}");
        }
    }
}
