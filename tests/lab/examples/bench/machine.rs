//! What the figures were measured on.

use std::fs::read_to_string;

pub fn hardware() -> String {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let kibibytes = field("/proc/meminfo", "MemTotal").and_then(|total| total.trim_end_matches(" kB").parse().ok());
    let memory = kibibytes.map_or("unknown memory".to_owned(), |total: f64| format!("{:.0} GiB", total / 1_048_576.0));
    format!("{cores} cores of {processor}, {memory}, Linux {}", first_word("/proc/sys/kernel/osrelease"))
}

/// The load average over the last minute.
pub fn load() -> String {
    first_word("/proc/loadavg")
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = read_to_string(file).ok()?;
    let (_, value) = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}

fn first_word(file: &str) -> String {
    read_to_string(file).unwrap_or_default().split_whitespace().next().unwrap_or("unknown").to_owned()
}
