//! What the definitions of all resources share.

pub mod lenient;
pub mod rules;
