//! Judges a snapshot. Everything here is pure.

mod capacity;
mod hpa;
mod installation;
mod jobs;
mod signal;
mod unseen;
mod workload;

use super::report::Report;
use super::snapshot::Snapshot;

pub fn all(snapshot: &Snapshot) -> Report {
    let mut report = Report {
        signals: snapshot.signals.as_ref().map_or(0, |signals| signals.len()),
        hpas: snapshot.scalers.len(),
        unchecked: snapshot.unchecked.iter().cloned().collect(),
        ..Report::default()
    };
    if let Some(cluster) = &snapshot.cluster {
        installation::check(cluster, &snapshot.scalers, &mut report);
        if report.signals + report.hpas == 0 {
            report.skip("signals and HPAs", "there is none here: choose a namespace with -n, or all with -A");
        }
    }
    signal::check(snapshot, &mut report);
    jobs::check(snapshot, &mut report);
    for scaler in &snapshot.scalers {
        hpa::check(snapshot, scaler, &mut report);
        workload::check(snapshot, scaler, &mut report);
        hpa::failure(snapshot, scaler, &mut report);
    }
    report
}
