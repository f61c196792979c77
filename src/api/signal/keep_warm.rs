//! The windows of `keepWarm`.

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::schema::rules::{ValidationRule, rule};

/// The API server looks the zone up, and names one that it lacks. It would also take an offset, or its own zone.
pub const TIME_ZONE_RULE: &str =
    "self.matches('^[A-Z]') && self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0";

const TIME_ZONE_FIX: &str = "write an IANA time zone, such as Europe/Berlin or UTC";

/// What the windows ask for at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warm {
    pub replicas: u32,
    /// When that window ends, or what is wrong with it.
    pub until: Result<Timestamp, String>,
}

/// A time of the week at which replicas are asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WarmWindow {
    /// The days on which it begins. Left out, it is every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// When it begins, such as "08:00".
    #[schemars(length(max = 16), transform = time_of_day())]
    pub from: String,
    /// When it ends. A time that is not after `from` is on the next day.
    #[schemars(length(max = 16), transform = time_of_day())]
    pub to: String,
    /// An IANA time zone, such as Europe/Berlin or UTC.
    #[schemars(length(max = 64), transform = rule(TIME_ZONE_RULE, TIME_ZONE_FIX))]
    pub time_zone: String,
    /// No fewer replicas are asked for.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000))]
    pub replicas: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

fn one() -> u32 {
    1
}

fn time_of_day() -> ValidationRule {
    rule("self.matches('^([01][0-9]|2[0-3]):[0-5][0-9]$')", "write a time from 00:00 to 23:59, such as 08:00")
}

impl From<Weekday> for Day {
    fn from(day: Weekday) -> Self {
        match day {
            Weekday::Monday => Self::Mon,
            Weekday::Tuesday => Self::Tue,
            Weekday::Wednesday => Self::Wed,
            Weekday::Thursday => Self::Thu,
            Weekday::Friday => Self::Fri,
            Weekday::Saturday => Self::Sat,
            Weekday::Sunday => Self::Sun,
        }
    }
}

/// From the database that is built in, since the image has none.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    // The API server is strict about case, and the library is not.
    let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name));
    zone.ok_or_else(|| format!("{name:?} is no time zone: {TIME_ZONE_FIX}"))
}

impl Warm {
    /// Of the open windows, the one with the most replicas. One that cannot be understood counts as open.
    pub fn at(windows: &[WarmWindow], now: Timestamp) -> Option<Self> {
        let open = |it: &WarmWindow| Some(Self { replicas: it.replicas, until: it.open_until(now).transpose()? });
        windows.iter().filter_map(open).max_by_key(|warm| (warm.replicas, warm.until.clone()))
    }
}

impl WarmWindow {
    /// When it ends, if `now` is within it. The error says what is wrong with the window.
    pub fn open_until(&self, now: Timestamp) -> Result<Option<Timestamp>, String> {
        let zone = time_zone(&self.time_zone)?;
        let time = |text: &str| Time::strptime("%H:%M", text).map_err(|_| format!("{text:?} is no time such as 08:00"));
        let (from, to) = (time(&self.from)?, time(&self.to)?);

        // Where a change of the clocks skips a time or repeats it, the window is the longer of the two readings.
        let end_if_open = |day: Date| {
            let last_day = if to > from { day } else { day.tomorrow().ok()? };
            let start = zone.to_ambiguous_timestamp(day.to_datetime(from)).earlier().ok()?;
            let end = zone.to_ambiguous_timestamp(last_day.to_datetime(to)).later().ok()?;
            let begins_that_day = self.days.is_empty() || self.days.contains(&day.weekday().into());
            (begins_that_day && start <= now && now < end).then_some(end)
        };
        let today = zone.to_datetime(now).date();
        Ok([today.yesterday().ok(), Some(today), today.tomorrow().ok()]
            .into_iter()
            .flatten()
            .filter_map(end_if_open)
            .max())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn window(days: &[&str], from: &str, to: &str, zone: &str) -> WarmWindow {
        serde_json::from_value(json!({"days": days, "from": from, "to": to, "timeZone": zone})).unwrap()
    }

    fn open_until(window: &WarmWindow, now: &str) -> Option<String> {
        window.open_until(now.parse().unwrap()).unwrap().map(|end| end.to_string())
    }

    #[test]
    fn a_window_follows_the_local_clock_through_the_year() {
        let office = window(&["Mon"], "08:00", "18:00", "Europe/Berlin");
        assert_eq!(open_until(&office, "2027-01-04T06:59:59Z"), None);
        assert_eq!(open_until(&office, "2027-01-04T07:00:00Z").unwrap(), "2027-01-04T17:00:00Z");
        assert_eq!(open_until(&office, "2027-01-04T17:00:00Z"), None);
        assert_eq!(open_until(&office, "2027-01-05T12:00:00Z"), None, "a Tuesday");
        assert_eq!(open_until(&office, "2027-07-05T06:00:00Z").unwrap(), "2027-07-05T16:00:00Z");
    }

    #[test]
    fn a_window_over_midnight_belongs_to_the_day_on_which_it_begins() {
        let night = window(&["Fri"], "22:00", "06:00", "UTC");
        assert_eq!(open_until(&night, "2027-01-01T03:00:00Z"), None, "Friday morning");
        assert_eq!(open_until(&night, "2027-01-02T03:00:00Z").unwrap(), "2027-01-02T06:00:00Z");
        assert_eq!(open_until(&night, "2027-01-02T23:00:00Z"), None, "Saturday night");
        let whole_day = window(&["Fri"], "00:00", "00:00", "Asia/Kolkata");
        assert_eq!(open_until(&whole_day, "2026-12-31T18:30:00Z").unwrap(), "2027-01-01T18:30:00Z");
    }

    #[test]
    fn a_change_of_the_clocks_leaves_no_hole_in_a_window() {
        // In Berlin 02:00 to 03:00 is skipped on 28 March 2027 at 01:00 UTC, and repeated on 31 October.
        let early = window(&[], "02:15", "02:45", "Europe/Berlin");
        assert_eq!(open_until(&early, "2027-03-28T01:00:00Z").unwrap(), "2027-03-28T01:45:00Z");
        for now in ["00:15", "00:50", "01:05", "01:44"] {
            assert_eq!(open_until(&early, &format!("2027-10-31T{now}:00Z")).unwrap(), "2027-10-31T01:45:00Z");
        }
    }

    #[test]
    fn the_open_window_with_the_most_replicas_counts_and_a_broken_one_is_always_open() {
        let [day, noon] = [("08:00", "18:00", 2), ("11:00", "13:00", 5)]
            .map(|(from, to, replicas)| WarmWindow { replicas, ..window(&[], from, to, "UTC") });
        let replicas_at = |windows: &[WarmWindow], hour: &str| {
            Warm::at(windows, format!("2027-01-01T{hour}:00:00Z").parse().unwrap()).map(|warm| warm.replicas)
        };
        let both = [day, noon];
        assert_eq!(["07", "09", "12"].map(|hour| replicas_at(&both, hour)), [None, Some(2), Some(5)]);
        assert_eq!(replicas_at(&[window(&[], "08:00", "18:00", "Mars/Olympus")], "07"), Some(1));
    }

    #[test]
    fn a_bad_zone_or_time_is_named() {
        let error = |from, zone| window(&[], from, "18:00", zone).open_until(Timestamp::UNIX_EPOCH).unwrap_err();
        assert!(error("08:00", "Europe/Berlinn").starts_with("\"Europe/Berlinn\" is no time zone"));
        assert!(error("08:00", "Etc/Unknown").contains("no time zone"));
        assert!(error("08:00", "europe/berlin").contains("no time zone"));
        assert!(error("25:00", "UTC").starts_with("\"25:00\" is no time"));
    }
}
