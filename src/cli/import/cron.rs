//! The `cron` trigger, whose two schedules become windows of `keepWarm`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;

use super::fields::{Mapping, Notes};
use crate::api::{Day, WarmWindow};

const DAY: usize = 24 * 60;
const WEEK: usize = 7 * DAY;
const DAYS: [Day; 7] = [Day::Sun, Day::Mon, Day::Tue, Day::Wed, Day::Thu, Day::Fri, Day::Sat];
const DAY_NAMES: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTH_NAMES: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// As many as a signal takes.
const MAX_WINDOWS: usize = 32;

pub fn convert(mut metadata: Mapping, notes: &mut Notes) -> Result<Vec<WarmWindow>> {
    let mut schedule = |field| minutes_of_week(&metadata.required(field)?).with_context(|| metadata.path_of(field));
    let (starts, ends) = (schedule("start")?, schedule("end")?);
    ensure!(starts != ends, "{}: write another time than start", metadata.path_of("end"));
    let time_zone = metadata.required("timezone")?;
    let replicas = metadata.count("desiredReplicas")?.filter(|replicas| *replicas > 0);
    let replicas = replicas.with_context(|| format!("{}: write 1 or more", metadata.path_of("desiredReplicas")))?;

    let clock = |minute: usize| format!("{:02}:{:02}", minute / 60, minute % 60);
    let windows = spans(&active_minutes(&starts, &ends)).into_iter().map(|((from, to), days)| WarmWindow {
        days: if days.len() == DAYS.len() { Vec::new() } else { days },
        from: clock(from),
        to: clock(to),
        time_zone: time_zone.clone(),
        replicas: replicas.unsigned_abs(),
    });
    let windows: Vec<_> = windows.collect();
    ensure!(
        windows.len() <= MAX_WINDOWS,
        "{}: it needs {} windows of keepWarm, and the limit is {MAX_WINDOWS}: make it start less often",
        metadata.path,
        windows.len()
    );
    for window in &windows {
        window
            .open_until(Timestamp::UNIX_EPOCH)
            .map_err(|error| anyhow!("{}: {error}", metadata.path_of("timezone")))?;
    }
    notes.push(format!("{}: now keepWarm, on the workload's first QueueSignal", metadata.path));
    metadata.finish(notes);
    Ok(windows)
}

/// Whether a schedule fires, for each minute from Sunday 00:00.
fn minutes_of_week(schedule: &str) -> Result<Vec<bool>> {
    let [minutes, hours, dates, months, days] = schedule.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("write five fields: minute, hour, day of the month, month and day of the week");
    };
    let is_star = |field: &str| field.split(',').any(|part| matches!(part, "*" | "?" | "*/1" | "?/1"));
    let is_weekly =
        !values(dates, 1, 31, &[])?.contains(&false) && !values(months, 1, 12, MONTH_NAMES)?.contains(&false);
    ensure!(
        is_weekly,
        "keepWarm repeats each week, so it has no dates or months: write * for both, or leave it to KEDA"
    );
    // Where neither is a star, cron fires on a day that matches the date or the weekday.
    let every_day = !is_star(dates) && !is_star(days);
    let (minutes, hours, days) =
        (values(minutes, 0, 59, &[])?, values(hours, 0, 23, &[])?, values(days, 0, 6, DAY_NAMES)?);
    Ok((0..WEEK).map(|at| minutes[at % 60] && hours[at % DAY / 60] && (every_day || days[at / DAY])).collect())
}

/// Whether a field matches, for each value from `min` to `max`.
fn values(field: &str, min: usize, max: usize, names: &[&str]) -> Result<Vec<bool>> {
    let number = |text: &str| {
        names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|at| min + at).or(text.parse().ok())
    };
    let range = |part: &str| {
        let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (min, max),
            Some((first, last)) => (number(first)?, number(last)?),
            None => (number(range)?, if step.is_some() { max } else { number(range)? }),
        };
        let step = step.unwrap_or("1").parse().ok().filter(|step| *step > 0)?;
        (min <= first && first <= last && last <= max).then(|| (first..=last).step_by(step))
    };
    let mut matches = vec![false; max - min + 1];
    for part in field.split(',') {
        let range =
            range(part).with_context(|| format!("write *, or numbers, ranges and steps from {min} to {max}"))?;
        range.for_each(|value| matches[value - min] = true);
    }
    Ok(matches)
}

/// KEDA is active whenever the next end comes no later than the next start.
fn active_minutes(starts: &[bool], ends: &[bool]) -> Vec<bool> {
    let mut active = vec![false; WEEK];
    let mut end_is_next = false;
    // The first lap only finds what follows the week's last minute.
    for minute in (0..WEEK).rev().chain((0..WEEK).rev()) {
        active[minute] = end_is_next;
        if starts[minute] || ends[minute] {
            end_is_next = ends[minute];
        }
    }
    active
}

/// For each pair of times of day, the days on which such a span begins. None is longer than a day.
fn spans(active: &[bool]) -> BTreeMap<(usize, usize), Vec<Day>> {
    let origin = active.iter().position(|active| !active).unwrap_or(0);
    let mut spans = BTreeMap::<_, Vec<_>>::new();
    let mut at = origin;
    while at < origin + WEEK {
        let length = (at..origin + WEEK).take(DAY).take_while(|minute| active[minute % WEEK]).count();
        if length > 0 {
            spans.entry((at % DAY, (at + length) % DAY)).or_default().push(DAYS[at % WEEK / DAY]);
        }
        at += length.max(1);
    }
    spans
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn windows(start: &str, end: &str) -> Result<Vec<WarmWindow>> {
        let fields = json!({"start": start, "end": end, "timezone": "UTC", "desiredReplicas": "2"});
        convert(Mapping::new("cron".into(), fields)?, &mut Vec::new())
    }

    #[test]
    fn schedules_become_the_windows_in_which_keda_is_active() {
        for (start, end, expected) in [
            ("0 8 * * *", "30 18 * * *", "[] 08:00-18:30"),
            ("0 8 * * MON-fri", "0 18 ? * 1-5", "[Mon, Tue, Wed, Thu, Fri] 08:00-18:00"),
            ("0 22 * * 6", "0 6 * * 0", "[Sat] 22:00-06:00"),
            ("0 8 * * 1", "0 18 * * 3", "[Mon, Tue] 08:00-08:00; [Wed] 08:00-18:00"),
            ("0 6/12 * * *", "0 7,19 * * *", "[] 06:00-07:00; [] 18:00-19:00"),
            ("0 8 1-31 * 1", "0 9 * * *", "[] 08:00-09:00"),
            // On Saturday and Sunday the next end comes before the next start too.
            ("0 8 * * 1-5", "0 18 * * *", "[Mon, Tue, Wed, Thu, Sun] 08:00-18:00; [Fri, Sat] 08:00-08:00"),
        ] {
            let found = windows(start, end).unwrap().into_iter();
            let mut found: Vec<_> = found.map(|it| format!("{:?} {}-{}", it.days, it.from, it.to)).collect();
            let mut expected: Vec<_> = expected.split("; ").collect();
            found.sort();
            expected.sort_unstable();
            assert_eq!(found, expected, "{start} to {end}");
        }
    }

    #[test]
    fn windows_are_open_exactly_while_the_next_end_is_not_after_the_next_start() {
        let sunday: Timestamp = "2027-01-03T00:00:30Z".parse().unwrap();
        let schedules = ["0 8 * * 1-5", "0 18 * * *", "0 0 * * 0", "0 */6 * * 2,6", "0 8 * * *"];
        for (start, end) in schedules.iter().flat_map(|a| schedules.map(|b| (*a, b))).filter(|(a, b)| a != b) {
            let (windows, fires) = (windows(start, end).unwrap(), [start, end].map(|it| minutes_of_week(it).unwrap()));
            for minute in (0..WEEK).filter(|minute| matches!(minute % 60, 0 | 59)) {
                let [to_start, to_end] =
                    fires.each_ref().map(|it| (1..=WEEK).find(|ahead| it[(minute + ahead) % WEEK]));
                let now = sunday + jiff::SignedDuration::from_mins(minute as i64);
                let is_open = windows.iter().any(|window| window.open_until(now).unwrap().is_some());
                assert_eq!(is_open, to_end <= to_start, "{start} to {end} at {now}");
            }
        }
    }

    #[test]
    fn what_no_week_of_windows_can_say_is_refused() {
        for (start, reason) in [
            ("0 8 1 * *", "no dates or months"),
            ("0 8 * jan *", "no dates or months"),
            ("*/10 * * * *", "the limit is 32"),
            ("0 8 * * 7", "from 0 to 6"),
            ("*/0 8 * * *", "from 0 to 59"),
            ("0 9-8 * * *", "from 0 to 23"),
            ("@daily", "five fields"),
            ("5-59/10 * * * *", "another time"),
        ] {
            let error = format!("{:#}", windows(start, "5/10 * * * *").unwrap_err());
            assert!(error.contains(reason), "{start}: {error}");
        }
    }
}
