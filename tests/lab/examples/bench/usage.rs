//! What processes use, in the units of the tables.

use std::time::{Duration, Instant};

use anyhow::Result;
use queuewake_lab::{Memory, Process};

/// Long enough for two syncs of every HPA, and for one poll by KEDA.
pub const WINDOW: Duration = Duration::from_secs(30);

/// The mean use of the CPU by each group of processes, over the next [`WINDOW`].
pub async fn millicores<const N: usize>(groups: [&[&Process]; N]) -> Result<[f64; N]> {
    let used_by = |group: &[&Process]| group.iter().map(|process| process.cpu_time()).sum::<Result<Duration>>();
    let (start, before) = (Instant::now(), groups.map(used_by));
    tokio::time::sleep(WINDOW).await;
    let mut used = [0.0; N];
    for (index, before) in before.into_iter().enumerate() {
        used[index] = 1e3 * used_by(groups[index])?.saturating_sub(before?).div_duration_f64(start.elapsed());
    }
    Ok(used)
}

/// The sum of one of their sizes.
pub fn mebibytes(processes: &[&Process], size: fn(Memory) -> u64) -> Result<f64> {
    processes.iter().map(|process| Ok(size(process.memory()?) as f64 / 1024.0)).sum()
}
