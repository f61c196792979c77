//! The roots in `--tls-ca-file`, read again as it changes.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;

use super::bundle::{self, Root};
use crate::instruments::FailureLog;
use crate::runtime::metrics_api::read_pem_file;

/// Shorter than the serving certificate's, so that a new CA is mostly published before its certificate is served.
const POLL: Duration = Duration::from_millis(250);

pub struct CaFile {
    path: PathBuf,
    roots: Vec<Root>,
    failure_log: FailureLog,
}

impl CaFile {
    pub async fn open(path: PathBuf) -> anyhow::Result<Self> {
        Ok(Self { roots: read(&path).await?, path, failure_log: FailureLog::new("reloading the CA") })
    }

    pub fn roots(&self) -> Vec<Root> {
        self.roots.clone()
    }

    /// Returns when the file has other roots, or after `longest`.
    pub async fn wait_for_change(&mut self, longest: Duration) {
        let began = Instant::now();
        while began.elapsed() < longest {
            tokio::time::sleep(POLL).await;
            match read(&self.path).await {
                Ok(roots) => {
                    self.failure_log.worked();
                    if roots != self.roots {
                        self.roots = roots;
                        return;
                    }
                }
                Err(error) => self.failure_log.failed(format_args!("{error:#}; the last good CA stays in use")),
            }
        }
    }
}

async fn read(path: &Path) -> anyhow::Result<Vec<Root>> {
    let flag = || format!("--tls-ca-file {}", path.display());
    let roots = bundle::decode(&read_pem_file(path).await.with_context(flag)?);
    roots.filter(|roots| !roots.is_empty()).context("not a PEM certificate").with_context(flag)
}
