//! What a running program uses. Each call fails once the program has ended.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use procfs::net::TcpState;
use procfs::process::FDTarget;

use crate::Process;

/// Sizes in KiB.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// All that is in RAM.
    pub resident: u64,
    /// The most that `resident` has been.
    pub peak: u64,
    /// The part of `resident` that no file backs.
    pub anonymous: u64,
    /// The data segment, whether or not it is resident.
    pub data: u64,
}

impl Process {
    /// Its user and system time so far.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.folder()?.stat()?;
        Ok(Duration::from_millis(1000 * (stat.utime + stat.stime) / procfs::ticks_per_second()))
    }

    /// Its memory now.
    pub fn memory(&self) -> Result<Memory> {
        let status = self.folder()?.status()?;
        let sizes = || {
            Some(Memory {
                resident: status.vmrss?,
                peak: status.vmhwm?,
                anonymous: status.rssanon?,
                data: status.vmdata?,
            })
        };
        sizes().context("the process has ended")
    }

    /// The inodes of its open sockets.
    pub fn sockets(&self) -> Result<HashSet<u64>> {
        let files = self.folder()?.fd()?.flatten();
        Ok(files
            .filter_map(|file| if let FDTarget::Socket(inode) = file.target { Some(inode) } else { None })
            .collect())
    }

    /// How many TCP connections it has to any of these ports.
    pub fn connections(&self, ports: &[u16]) -> Result<usize> {
        let (sockets, all) = (self.sockets()?, self.folder()?.tcp()?);
        let own = all.iter().filter(|it| it.state == TcpState::Established && sockets.contains(&it.inode));
        Ok(own.filter(|it| ports.contains(&it.remote_address.port())).count())
    }

    fn folder(&self) -> Result<procfs::process::Process> {
        Ok(procfs::process::Process::new(self.id().cast_signed())?)
    }
}
