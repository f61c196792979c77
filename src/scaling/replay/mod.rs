//! Replays seeded traffic through the real history, controller and rule, under a model of the HPA and its workers.
//! The tests check that `desired_replicas` is stable, and `report` is the benchmark.

mod hpa;
mod oracle;
mod report;
mod run;
mod tests;
mod traffic;
mod workers;
