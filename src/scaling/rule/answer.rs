//! The answer to one request, which may select several signals and be made by several HPAs.

use std::time::Instant;

use super::offer::Offer;
use super::reader::Reader;
use super::state::Rule;
use super::withheld::Withheld;
use crate::api::{Metric, Milli, Now};

/// One item of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served<'a> {
    pub signal: &'a str,
    pub value: Milli,
}

/// `readers` are the HPAs that may be asking: a request does not say which one made it.
pub fn answer<'a>(
    signals: &[(&'a str, &Rule)],
    metric: Metric,
    readers: &[Reader],
    now: Now,
) -> Result<Vec<Served<'a>>, Withheld> {
    let select = |&(name, rule)| Selected { name, rule, offer: Offer::of(rule, metric, readers, now.mono) };
    let request = Request { signals: signals.iter().map(select).collect(), metric, readers, now };

    // 1. Work out the value, with its floors and limits.
    let mut items = match metric {
        Metric::Depth => request.work(),
        Metric::DesiredReplicas => request.desired_replicas()?,
        Metric::Age => request.oldest_age(),
        Metric::ArrivalRate | Metric::ProcessingRate => request.rates()?,
    };
    let total = metric.combine(items.iter().map(|item| item.value));

    // 2. Serve it, unless that would take replicas away without evidence.
    let protected = request.protected_readers(total);
    let Some(withheld) = request.reason_to_withhold(total, &protected) else {
        return Ok(items);
    };

    // 3. No hold may keep fresh work waiting. If another HPA needs more replicas, both get a value that lowers neither.
    if !protected.is_empty() && request.has_fresh_work() && request.raises_any(total) {
        let needed = least_to_lower_none(protected).rounded_up();
        top_up(&mut items, total, needed);
        return Ok(items);
    }
    Err(withheld)
}

struct Request<'a, 'r> {
    signals: Vec<Selected<'a, 'r>>,
    metric: Metric,
    readers: &'r [Reader<'r>],
    now: Now,
}

struct Selected<'a, 'r> {
    name: &'a str,
    rule: &'r Rule,
    offer: Offer,
}

impl<'a, 'r> Request<'a, 'r> {
    /// One item for each signal that offers a value. The HPA sums them.
    fn offered_items(&self) -> Vec<Served<'a>> {
        let item = |signal: &Selected<'a, 'r>| {
            Some(Served { signal: signal.name, value: signal.offer.value_without_floor()? })
        };
        self.signals.iter().filter_map(item).collect()
    }

    fn desired_replicas(&self) -> Result<Vec<Served<'a>>, Withheld> {
        match self.signal_without_the_metric() {
            Some(signal) => Err(Withheld::NoMaxWait { signal: signal.name.into() }),
            None => Ok(self.work()),
        }
    }

    /// For the two metrics that count all unfinished work.
    fn work(&self) -> Vec<Served<'a>> {
        let mut items = self.offered_items();
        self.apply_floor(&mut items);
        self.keep_warm(&mut items);
        self.keep_possibly_busy_replicas(&mut items);
        self.keep_busy_pods(&mut items);
        items
    }

    /// However many signals have a floor, together they ask for one replica, and only where there is no work.
    fn apply_floor(&self, items: &mut [Served]) {
        if items.iter().any(|item| item.value > Milli::ZERO) {
            return;
        }
        if let Some(floored) = self.signals.iter().find(|signal| signal.offer.floor().is_some())
            && let Some(item) = items.iter_mut().find(|item| item.signal == floored.name)
        {
            item.value = Milli::ONE;
        }
    }

    /// Raises the value to what asks for the replicas of an open window. For one replica, the floor has done that.
    fn keep_warm(&self, items: &mut [Served]) {
        let offering = self.signals.iter().filter(|signal| signal.offer != Offer::Stale);
        let replicas = offering.map(|signal| signal.rule.warm_replicas()).max().unwrap_or(0);
        if replicas > 1 {
            // The highest such value, so that the HPA's tolerance swallows as little of the step as it can.
            let wanted = self.readers.iter().map(|reader| reader.most_for(replicas.into())).max();
            let total = self.metric.combine(items.iter().map(|item| item.value));
            top_up(items, total, wanted.unwrap_or_default());
        }
    }

    /// Raises the value far enough to keep the replicas on which jobs may be running unseen, but not so far as to add one.
    fn keep_possibly_busy_replicas(&self, items: &mut [Served]) {
        let possible_jobs = self.combined(|rule| rule.possible_work(self.metric, self.now.mono));
        let keeps_all = least_to_lower_none(self.readers).rounded_up();
        let total = self.metric.combine(items.iter().map(|item| item.value));
        top_up(items, total, possible_jobs.min(keeps_all));
    }

    /// Raises the value far enough to keep the pods whose jobs would be lost with them.
    fn keep_busy_pods(&self, items: &mut [Served]) {
        if self.signals.iter().all(|signal| signal.offer == Offer::PinnedAsleep) {
            return;
        }
        let wanted = self.readers.iter().map(Reader::least_for_busy_pods).max().unwrap_or_default();
        let total = self.metric.combine(items.iter().map(|item| item.value));
        top_up(items, total, wanted.rounded_up());
    }

    /// One item alone, since a sum of ages would mean nothing.
    fn oldest_age(&self) -> Vec<Served<'a>> {
        let Some(mut oldest) = self.offered_items().into_iter().max_by_key(|item| item.value) else {
            return Vec::new();
        };
        if self.signal_without_the_metric().is_some() {
            // An age that is not known yet takes no replica away.
            oldest.value = oldest.value.max(least_to_lower_none(self.readers));
        }
        oldest.value = oldest.value.min(self.age_limit());
        vec![oldest]
    }

    /// The age that asks for one pod for each item. More pods would not make the oldest item leave any sooner.
    fn age_limit(&self) -> Milli {
        let limit = |reader: &Reader| {
            let items = self.signals.iter().map(|signal| signal.rule.items(reader.working_pods, self.now.mono));
            reader.most_for(items.fold(0, u64::saturating_add))
        };
        self.readers.iter().map(limit).max().unwrap_or(Milli(u64::MAX))
    }

    fn rates(&self) -> Result<Vec<Served<'a>>, Withheld> {
        match self.signal_without_the_metric() {
            Some(signal) => Err(Withheld::NoRate { signal: signal.name.into() }),
            None => Ok(self.offered_items()),
        }
    }

    /// The HPAs that `total` could lower, and that may not be lowered now.
    fn protected_readers(&self, total: Milli) -> Vec<&'r Reader<'r>> {
        let holds_everyone = self.stale_signal().is_some() || self.incomplete_signal().is_some();
        let peak = self.highest_value_of_the_hold();
        let raises_any = self.raises_any(total);
        let mut protected = Vec::new();
        for reader in self.readers {
            // An HPA can scale up and fail to report it, so it may have the replicas that the peak asked for.
            let may_have_more = !raises_any && reader.is_raised_by(peak);
            let could_fall = reader.is_lowered_by(total) || may_have_more;
            if could_fall && (holds_everyone || self.latest_hold_on(reader).is_some()) {
                protected.push(reader);
            }
        }
        protected
    }

    fn highest_value_of_the_hold(&self) -> Milli {
        let peak = self.combined(|rule| rule.highest_in_hold(self.metric, self.now.mono));
        match self.metric {
            Metric::Age => peak.min(self.age_limit()),
            Metric::Depth | Metric::ArrivalRate | Metric::ProcessingRate | Metric::DesiredReplicas => peak,
        }
    }

    /// The table of states: `Stale`, and then the two kinds of `Recovering`. `None` is to serve the value.
    fn reason_to_withhold(&self, total: Milli, protected: &[&Reader]) -> Option<Withheld> {
        // Beside a stale signal, the others' value is served only if it is above 0 and lowers nobody.
        if let Some(stale) = self.stale_signal()
            && (total == Milli::ZERO || !protected.is_empty())
        {
            return Some(Withheld::Stale { signal: stale.name.into(), cause: stale.rule.stale_cause().into() });
        }
        if protected.is_empty() {
            return None;
        }
        if let Some(incomplete) = self.incomplete_signal() {
            return Some(Withheld::Incomplete { signal: incomplete.name.into() });
        }
        let (until, signal) = protected.iter().filter_map(|reader| self.latest_hold_on(reader)).max()?;
        Some(Withheld::Recovering { signal: signal.into(), until: self.now.second_of(until) })
    }

    /// When the last of the holds on this HPA ends, and whose hold that is.
    fn latest_hold_on(&self, reader: &Reader) -> Option<(Instant, &'a str)> {
        let hold = |signal: &Selected<'a, 'r>| Some((signal.rule.holds_until(reader.hpa, self.now.mono)?, signal.name));
        self.signals.iter().filter_map(hold).max()
    }

    fn stale_signal(&self) -> Option<&Selected<'a, 'r>> {
        self.signals.iter().find(|signal| signal.offer.is_stale())
    }

    fn incomplete_signal(&self) -> Option<&Selected<'a, 'r>> {
        self.signals.iter().find(|signal| signal.rule.is_incomplete(self.now.mono))
    }

    fn signal_without_the_metric(&self) -> Option<&Selected<'a, 'r>> {
        self.signals.iter().find(|signal| signal.rule.lacks(self.metric, self.now.mono))
    }

    fn has_fresh_work(&self) -> bool {
        self.signals.iter().any(|signal| matches!(signal.offer, Offer::Reading(value) if value > Milli::ZERO))
    }

    fn raises_any(&self, total: Milli) -> bool {
        self.readers.iter().any(|reader| reader.is_raised_by(total))
    }

    fn combined(&self, value: impl Fn(&Rule) -> Milli) -> Milli {
        self.metric.combine(self.signals.iter().map(|signal| value(signal.rule)))
    }
}

fn least_to_lower_none<'r>(readers: impl IntoIterator<Item = &'r Reader<'r>>) -> Milli {
    readers.into_iter().map(Reader::least_to_stay).max().unwrap_or_default()
}

/// Adds to the first item whatever `total` lacks of `wanted`.
fn top_up(items: &mut [Served], total: Milli, wanted: Milli) {
    if let Some(first) = items.first_mut() {
        first.value = Milli(first.value.0.saturating_add(wanted.0.saturating_sub(total.0)));
    }
}
