//! A Kubernetes metrics adapter that lets the stock HPA take queue workers to zero and back.
//!
//! ```text
//! brokers ──▶ adapters ──▶ collect ──▶ ┌─ store ────────────────────┐ ──▶ apiserver ──▶ the HPA
//!                                      │ signal: the rule           │ ──▶ wake, canary, resumer
//! Kubernetes ──▶ cluster ──▶ follow ─▶ │ workloads, timeline, jobs  │ ──▶ status, telemetry
//!                                      └────────────────────────────┘
//! ```
//!
//! The only public item is the command line. Resources, flags, routes and metrics are the interface.

mod amount;
mod apiserver;
mod canary;
mod cli;
mod clock;
mod cluster;
mod collect;
mod follow;
mod jobs;
mod listeners;
mod manifest;
mod meters;
mod metric;
mod names;
mod registration;
mod resources;
mod resumer;
mod selector;
mod signal;
mod status;
mod store;
mod telemetry;
mod timeline;
mod wake;
mod workloads;

pub use cli::main;
