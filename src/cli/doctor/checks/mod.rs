//! Turns an inventory into findings, with no call to a cluster.

mod capacity;
mod grace_period;
mod hpa;
mod installation;
mod jobs;
mod signal;
mod workload;

use super::inventory::Inventory;
use super::report::DoctorReport;

pub fn all(inventory: &Inventory) -> DoctorReport {
    let mut report = DoctorReport {
        signals: inventory.signals.as_ref().map_or(0, |signals| signals.len()),
        hpas: inventory.autoscalers.len(),
        unchecked: inventory.unchecked.iter().cloned().collect(),
        ..DoctorReport::default()
    };
    if let Some(cluster) = &inventory.cluster {
        installation::check(inventory, cluster, &mut report);
        if report.signals + report.hpas == 0 {
            report.skip("signals and HPAs", "this namespace has none: choose a namespace with -n, or all with -A");
        }
    }
    signal::check(inventory, &mut report);
    jobs::check(inventory, &mut report);
    for autoscaler in &inventory.autoscalers {
        hpa::check(inventory, autoscaler, &mut report);
        workload::check(inventory, autoscaler, &mut report);
        hpa::failure(inventory, autoscaler, &mut report);
    }
    report
}
