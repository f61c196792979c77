//! One signal in full.

use super::cells::{self, Renderer};
use super::signal::CheckedSignal;
use super::view::{SignalView, WorkloadView};
use super::waterfall;
use crate::api::{BusyPodStatus, find_condition};
use crate::cli::output;
use crate::cli::output::{count_of, or_dash, printable};
use crate::runtime::canary::figures;

pub fn page(view: &SignalView, renderer: Renderer) -> String {
    let signal = &view.signal;
    let state = renderer.paint(cells::state_colour(signal), &cells::state(signal));
    let mut text = format!("QueueSignal {}: {state}\n", printable(&signal.key.to_string()));
    text += &labelled(reading(signal, renderer));
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            text += &format!("\n{}\n{body}", renderer.bold(&printable(title)));
        }
    };
    let faults = view.faults().into_iter().map(|fault| format!("  {}: {}\n", fault.name, printable(&fault.cause)));
    section("Not scaling", faults.collect());
    section("Queues", queues(signal));
    let busy = |pod: &BusyPodStatus| format!("  {}, since {}\n", printable(&pod.name), renderer.ago(pod.since.0));
    section("Busy pods", signal.status.busy_pods.iter().map(busy).collect());
    for workload in &view.workloads {
        section(
            &format!("HPA {} scales {}", workload.hpa, workload.target),
            labelled(scaling(signal, workload, renderer)),
        );
    }
    let wakes = signal.status.wakes.iter().rev().map(|wake| waterfall::draw(wake, renderer));
    section("Recent wakes, latest first", wakes.collect::<Vec<_>>().join("\n"));
    text
}

fn labelled(rows: Vec<(&str, String)>) -> String {
    rows.iter().map(|(label, value)| format!("  {label:<10} {}\n", printable(value))).collect()
}

fn reading(signal: &CheckedSignal, renderer: Renderer) -> Vec<(&'static str, String)> {
    let status = &signal.status;
    if let Some(problem) = signal.problem {
        return vec![("Why", problem.cause().into())];
    }
    let read = status.depth.map(|depth| {
        let in_flight = status.in_flight.map(|count| format!(" + {count} in flight")).unwrap_or_default();
        let unseen = if status.in_flight.is_none() { "; work in flight cannot be seen" } else { "" };
        let depth = cells::counted(signal, Some(depth));
        let [ready, due] = [status.ready, status.due].map(or_dash);
        format!("depth {depth} = {ready} ready{in_flight} + {due} due{unseen}")
    });
    let rates = status.arrival_rate.zip(status.processing_rate).map(|(arrivals, processing)| {
        format!("{} in and {} out a second", figures::number(arrivals), figures::number(processing))
    });
    let direct = find_condition(&status.conditions, "DirectWake").filter(|it| it.status == "False");
    let unprotected = find_condition(&status.conditions, "BusyPodsProtected").filter(|it| it.status == "False");
    let uncounted = find_condition(&status.conditions, "NotDraining").filter(|it| it.status == "Unknown");
    let rows = [
        ("Read", Some(read.unwrap_or("nothing".into()))),
        ("Served", Some(status.served_depth.map_or("withheld".into(), |depth| format!("depth {depth}")))),
        ("Sizing", status.sizing.as_ref().and_then(|sizing| sizing.summary.clone())),
        ("Why", status.reason.clone()),
        (
            "Linger",
            status
                .linger
                .zip(status.linger_reason.as_ref())
                .map(|(linger, why)| format!("{linger} ({})", linger_reason(why))),
        ),
        ("Awake", status.linger_until.as_ref().map(|until| format!("until {}, when the linger ends", until.0))),
        ("Oldest", status.oldest_age_seconds.map(|_| cells::age(signal))),
        ("Rates", rates),
        ("Ready pods", status.ready_pods.map(|pods| pods.to_string())),
        ("Busy pods", unprotected.map(|it| it.message.clone())),
        ("Changed", status.read_at.as_ref().map(|at| renderer.ago(at.0))),
        ("Warning", uncounted.map(|it| it.message.clone())),
        ("Sleeping", find_condition(&status.conditions, "DirectSleep").map(|it| it.message.clone())),
        ("Waking", direct.map(|it| format!("queuewake does not wake it directly: {}", it.message))),
    ];
    let rows = rows.into_iter().filter_map(|(label, value)| Some((label, value?)));
    rows.chain(signal.warnings().into_iter().map(|warning| ("Warning", warning))).collect()
}

fn linger_reason(reason: &str) -> &str {
    match reason {
        "Set" => "set in the spec",
        "InFlightSeen" => "the default where running jobs can be seen",
        "InFlightUnseen" => "the default where running jobs cannot be seen",
        other => other,
    }
}

fn queues(signal: &CheckedSignal) -> String {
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

fn scaling(signal: &CheckedSignal, workload: &WorkloadView, renderer: Renderer) -> Vec<(&'static str, String)> {
    let &WorkloadView { min_replicas: min, max_replicas: max, .. } = workload;
    let asleep =
        workload.asleep_since.map(|since| format!(", asleep since {}", renderer.ago(since))).unwrap_or_default();
    let mut rows = vec![("Replicas", format!("{} (from {min} to {max}){asleep}", or_dash(workload.replicas)))];
    rows.extend(workload.proposals.iter().map(|proposal| ("Metric", proposal.text.clone())));
    let limit = match workload.proposals.iter().map(|proposal| proposal.replicas).collect::<Option<Vec<_>>>() {
        Some(asked) if asked.iter().any(|count| *count > u64::from(max)) => Some(("maxReplicas lowers", max)),
        Some(_) if workload.replicas == Some(0) => None,
        Some(asked) if asked.iter().all(|count| *count < u64::from(min)) => Some(("minReplicas raises", min)),
        _ => None,
    };
    rows.extend(limit.map(|(verb, count)| ("Limit", format!("{verb} that to {count}"))));
    let chosen = workload.desired_replicas.map(|count| format!("chose {}", count_of(count, "replica")));
    rows.push(("Last sync", chosen.unwrap_or("the HPA has not computed a replica count".into())));
    rows.extend(workload.notes.iter().map(|note| ("Note", note.clone())));
    rows.extend(cells::canaries(signal, workload).map(|phases| ("Canary", phases)));
    rows
}
