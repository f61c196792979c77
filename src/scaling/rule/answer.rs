//! The answer to one request, which may select several signals and be made by several HPAs.

use super::floor::Floor;
use super::reader::Reader;
use super::refusal::Withheld;
use super::state::Rule;
use crate::api::{Metric, Milli, Now};

/// One item of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served<'a> {
    pub signal: &'a str,
    pub value: Milli,
}

/// Depth and the rates are one item a signal, since the HPA sums items. Age is the largest one alone.
pub fn answer<'a>(
    signals: &[(&'a str, &Rule)],
    metric: Metric,
    readers: &[Reader],
    now: Now,
) -> Result<Vec<Served<'a>>, Withheld> {
    let lacking = signals.iter().find(|(_, rule)| rule.lacks(metric, now.mono)).map(|(signal, _)| *signal);
    if let Some(signal) = lacking.filter(|_| metric != Metric::Age) {
        return Err(Withheld::NoRate { signal: signal.into() });
    }
    let mut items = Vec::with_capacity(signals.len());
    let (mut stale, mut floored, mut evidence) = (None, None, Milli::ZERO);
    for &(signal, rule) in signals {
        let offer = rule.offer(metric, readers, now.mono);
        // A floor asks for one replica, however many signals have one.
        let raised_to_one = offer.floor.is_some_and(|floor| floor != Floor::Peak);
        floored = floored.or(raised_to_one.then_some(items.len()));
        items
            .extend(offer.value.map(|value| Served { signal, value: if raised_to_one { Milli::ZERO } else { value } }));
        if offer.stale {
            stale = stale.or(Some((signal, rule)));
        } else if offer.floor.is_none() {
            evidence = evidence.max(offer.value.unwrap_or_default());
        }
    }
    if let Some(index) = floored.filter(|_| items.iter().all(|item| item.value == Milli::ZERO)) {
        items[index].value = Milli::ONE;
    }
    if metric == Metric::Age {
        items = items.into_iter().max_by_key(|item| item.value).into_iter().collect();
        if let Some(oldest) = items.first_mut() {
            // An age that is not known yet takes no replica away.
            let to_stay = readers.iter().map(Reader::least_to_stay).max().filter(|_| lacking.is_some());
            oldest.value = oldest.value.max(to_stay.unwrap_or_default()).min(age_limit(signals, readers, now));
        }
    }
    if metric == Metric::Depth {
        keep_unseen_workers(&mut items, signals, readers, now);
    }
    let total = metric.combine(items.iter().map(|item| item.value));
    let raises = readers.iter().any(|reader| reader.is_raised_by(total));

    // An HPA can scale up and fail to report it, so it may have the replicas that the hold's peak asked for.
    let peak = metric.combine(signals.iter().map(|(_, rule)| rule.highest_in_hold(metric, now.mono)));
    let peak = if metric == Metric::Age { peak.min(age_limit(signals, readers, now)) } else { peak };
    let lowered = readers.iter().filter(|reader| reader.is_lowered_by(total) || (!raises && reader.is_raised_by(peak)));
    let hold_on = |reader: &Reader| {
        signals.iter().filter_map(|(signal, rule)| Some((rule.holds(reader.hpa, now.mono)?, *signal))).max()
    };
    let incomplete = signals.iter().find(|(_, rule)| rule.is_incomplete(now.mono)).map(|(signal, _)| *signal);
    let holds_all = stale.is_some() || incomplete.is_some();
    let protected: Vec<_> = lowered.filter(|reader| holds_all || hold_on(reader).is_some()).collect();
    let hold = protected.iter().filter_map(|reader| hold_on(reader)).max();
    let withheld = match (stale, incomplete, hold) {
        (Some(_), ..) if total > Milli::ZERO && protected.is_empty() => return Ok(items),
        (Some((signal, rule)), ..) => Withheld::Stale { signal: signal.into(), cause: rule.stale_cause().into() },
        (None, Some(signal), _) if !protected.is_empty() => Withheld::Incomplete { signal: signal.into() },
        (None, _, Some((until, signal))) => Withheld::Recovering { signal: signal.into(), until: now.second_of(until) },
        (None, _, None) => return Ok(items),
    };

    // Two HPAs make the same request: one needs more replicas, and the other may not lose any. A refusal
    // would keep fresh work waiting, so both get the least value that lowers neither.
    let needed = protected.iter().map(|reader| reader.least_to_stay()).max();
    match (needed, items.first_mut()) {
        (Some(needed), Some(item)) if evidence > Milli::ZERO && raises => {
            item.value = Milli(item.value.0.saturating_add(Milli::count(needed.whole()).0.saturating_sub(total.0)));
            Ok(items)
        }
        _ => Err(withheld),
    }
}

/// More pods than items would not make the oldest item leave any sooner.
fn age_limit(signals: &[(&str, &Rule)], readers: &[Reader], now: Now) -> Milli {
    let limit = |reader: &Reader| {
        let items = signals.iter().map(|(_, rule)| rule.items(reader.working_pods, now.mono));
        reader.most_for(items.fold(0, u64::saturating_add))
    };
    readers.iter().map(limit).max().unwrap_or(Milli(u64::MAX))
}

/// Raises the depth as far as keeps the replicas on which jobs may be running unseen, and never so far that it adds one.
fn keep_unseen_workers(items: &mut [Served], signals: &[(&str, &Rule)], readers: &[Reader], now: Now) {
    let possible = Metric::Depth.combine(signals.iter().map(|(_, rule)| rule.possible_jobs(now.mono)));
    let to_stay = readers.iter().map(Reader::least_to_stay).max().unwrap_or_default();
    let wanted = possible.min(Milli::count(to_stay.whole()));
    let total = Metric::Depth.combine(items.iter().map(|item| item.value));
    if let Some(first) = items.first_mut() {
        first.value.0 += wanted.0.saturating_sub(total.0);
    }
}
