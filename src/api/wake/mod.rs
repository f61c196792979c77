//! What is known about a wake.

pub mod lookup;
pub mod record;
