//! Replicas that register their own APIServices and make their own certificates.

mod api_services;
mod certificates;
mod fixture;
mod flags;
