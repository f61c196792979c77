//! A Kubernetes metrics adapter that lets the stock HPA take queue workers to zero and back.
//!
//! Imports run one way, which `tests/layers.rs` checks. `docs/architecture.md` is the guide.
//!
//! ```text
//! cli ──▶ runtime ──▶ store ─┬─▶ scaling ─┬─▶ instruments ──▶ api ──▶ adapters
//!                            └─▶ k8s ─────┘
//! ```
//!
//! The only public item is the command line. Resources, flags, routes and metrics are the interface.

mod api;
mod cli;
mod instruments;
mod k8s;
mod runtime;
mod scaling;
mod store;

pub use cli::main;
