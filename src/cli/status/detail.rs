//! One signal in full.

use super::style::{self, Ink, Style, or_dash};
use super::view::{Signal, Workload};
use super::waterfall;
use crate::cli::manifest::printable;
use crate::cli::output;
use crate::cli::output::count_of;
use crate::runtime::canary::words;

pub fn page(signal: &Signal, style: Style) -> String {
    let (ink, state) = style::state(signal);
    let mut text = format!("QueueSignal {}: {}\n", printable(&signal.key.to_string()), style.paint(ink, &state));
    text += &labelled(reading(signal, style));
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            text += &format!("\n{}\n{body}", style.paint(Ink::Bold, &printable(title)));
        }
    };
    let faults = signal.faults().into_iter().map(|(name, cause)| format!("  {name}: {}\n", printable(cause)));
    section("Not scaling", faults.collect());
    section("Queues", queues(signal));
    for workload in &signal.workloads {
        section(
            &format!("HPA {} scales {}", workload.hpa, workload.target),
            labelled(scaling(signal, workload, style)),
        );
    }
    let wakes = signal.status.wakes.iter().rev().map(|wake| waterfall::draw(wake, style));
    section("Recent wakes, latest first", wakes.collect::<Vec<_>>().join("\n"));
    text
}

fn labelled(rows: Vec<(&str, String)>) -> String {
    rows.iter().map(|(label, value)| format!("  {label:<10} {}\n", printable(value))).collect()
}

fn reading(signal: &Signal, style: Style) -> Vec<(&'static str, String)> {
    let status = &signal.status;
    if let Some(problem) = signal.problem {
        return vec![("Why", problem.cause().into())];
    }
    let read = status.depth.map(|depth| {
        let in_flight = status.in_flight.map(|count| format!(" + {count} in flight")).unwrap_or_default();
        let unseen = if status.in_flight.is_none() { "; work in flight cannot be seen" } else { "" };
        let (depth, ready, due) = (style::counted(signal, Some(depth)), or_dash(status.ready), or_dash(status.due));
        format!("depth {depth} = {ready} ready{in_flight} + {due} due{unseen}")
    });
    let rates = status.arrival_rate.zip(status.processing_rate).map(|(arrivals, processing)| {
        format!("{} in and {} out a second", words::number(arrivals), words::number(processing))
    });
    let direct = status.conditions.iter().find(|it| it.type_ == "DirectWake" && it.status == "False");
    let rows = [
        ("Read", Some(read.unwrap_or("nothing".into()))),
        ("Served", Some(status.served_depth.map_or("withheld".into(), |depth| format!("depth {depth}")))),
        ("Why", status.reason.clone()),
        ("Held until", status.recovering_until.as_ref().map(|until| until.0.to_string())),
        ("Linger", status.linger.zip(status.linger_reason.as_ref()).map(|(linger, why)| format!("{linger} ({why})"))),
        ("Linger to", status.linger_until.as_ref().map(|until| until.0.to_string())),
        ("Oldest", signal.age_seconds.map(|_| style::age(signal))),
        ("Rates", rates),
        ("Ready pods", status.ready_pods.map(|pods| pods.to_string())),
        ("Changed", status.read_at.as_ref().map(|at| style.ago(at.0))),
        ("Waking", direct.map(|it| format!("not direct: {}", it.message))),
    ];
    let rows = rows.into_iter().filter_map(|(label, value)| Some((label, value?)));
    rows.chain(signal.warnings().into_iter().map(|warning| ("Warning", warning))).collect()
}

fn queues(signal: &Signal) -> String {
    if signal.status.queues.is_empty() {
        return String::new();
    }
    let rows = signal.status.queues.iter().map(|queue| {
        let paused = if queue.paused == Some(true) { "yes" } else { "no" };
        [queue.name.clone(), queue.ready.to_string(), or_dash(queue.in_flight), queue.due.to_string(), paused.into()]
    });
    let omitted = signal.status.queues_omitted.map(|count| format!("and {count} more, which count in the depth"));
    let table = output::table(["QUEUE", "READY", "IN-FLIGHT", "DUE", "PAUSED"], rows) + &omitted.unwrap_or_default();
    table.lines().map(|line| format!("  {line}\n")).collect()
}

fn scaling(signal: &Signal, workload: &Workload, style: Style) -> Vec<(&'static str, String)> {
    let (min, max) = (workload.min_replicas, workload.max_replicas);
    let asleep = workload.asleep_since.map(|since| format!(", asleep since {}", style.ago(since))).unwrap_or_default();
    let mut rows = vec![("Replicas", format!("{} (from {min} to {max}){asleep}", or_dash(workload.replicas)))];
    rows.extend(workload.sums.iter().map(|sum| ("Metric", sum.text.clone())));
    let limit = match workload.sums.iter().map(|sum| sum.replicas).collect::<Option<Vec<_>>>() {
        Some(asked) if asked.iter().any(|count| *count > u64::from(max)) => Some(("maxReplicas lowers", max)),
        Some(asked) if asked.iter().all(|count| *count < u64::from(min)) => Some(("minReplicas raises", min)),
        _ => None,
    };
    rows.extend(limit.map(|(verb, count)| ("Limit", format!("{verb} that to {count}"))));
    let chosen = workload.desired_replicas.map(|count| format!("chose {}", count_of(count, "replica")));
    rows.push(("Last sync", chosen.unwrap_or("chose nothing".into())));
    rows.extend(workload.remarks.iter().map(|remark| ("Note", remark.clone())));
    rows.extend(style::canaries(signal, workload).map(|phases| ("Canary", phases)));
    rows
}
