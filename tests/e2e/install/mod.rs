//! The chart and `install.yaml`, run as they ship.

mod fixture;
mod helm;
mod manifest;
mod namespaces;
mod permissions;
mod policy;
mod values;
