//! An object's status as the API server has it.

use std::time::Instant;

use kube::api::ObjectMeta;

/// A new status is compared with this, not with what this process last wrote, so a restart writes nothing.
#[derive(Debug, Default)]
pub struct StoredStatus<S> {
    pub status: S,
    /// When this process last wrote it.
    pub written_at: Option<Instant>,
    version: Option<u64>,
    /// It may no longer be true. Only dirty objects are looked at, so an idle one costs nothing.
    pub(in crate::store) is_dirty: bool,
}

impl<S> StoredStatus<S> {
    /// Takes in what a watch or a write returned, unless a newer version is already here.
    pub(in crate::store) fn update(&mut self, metadata: &ObjectMeta, status: S) {
        let version = metadata.resource_version.as_deref().and_then(|version| version.parse().ok());
        if version.is_none() || version >= self.version {
            self.status = status;
            self.version = version;
        }
        self.is_dirty = true;
    }
}
