//! Kubernetes' own types and syntax, as far as queuewake needs them.

pub mod conditions;
pub mod duration;
pub mod key;
pub mod names;
pub mod pod;
pub mod quantity;
pub mod scale;
pub mod selector;
