//! Where the lab finds the programs that it runs.

use std::path::{Path, PathBuf};

const SERVERS: &str = "QUEUEWAKE_LAB_SERVERS";
const KUBERNETES: &str = "QUEUEWAKE_LAB_KUBERNETES";

/// The path of an installed program, such as `redis-server` or `kubectl`.
///
/// It is in `$QUEUEWAKE_LAB_SERVERS/bin`, by default `.lab/servers/bin` of the workspace. Where
/// `$QUEUEWAKE_LAB_KUBERNETES` names a folder, `kube-*` must come from there, and `kubectl` and `etcd` may.
pub fn server(name: &str) -> PathBuf {
    if let Some(other) = folder_from(KUBERNETES).map(|folder| folder.join(name)) {
        if other.is_file() && (name.starts_with("kube") || name == "etcd") {
            return other;
        }
        assert!(!name.starts_with("kube-"), "{} is missing: put it there, or unset {KUBERNETES}", other.display());
    }
    let path = installation().join("bin").join(name);
    assert!(path.is_file(), "{} is missing: run `make servers`, or point {SERVERS} at an installation", path.display());
    path
}

/// The path of a program of another release that the installer pins, such as `valkey-server` of `valkey`.
///
/// The release is in `$QUEUEWAKE_LAB_SERVERS/releases` if it is there, and else in `.lab/releases` of the workspace.
pub fn released(release: &str, name: &str) -> PathBuf {
    let provided = folder_from(SERVERS).map(|folder| folder.join("releases").join(release));
    let prefix = provided.filter(|prefix| prefix.is_dir());
    let path = prefix.unwrap_or_else(|| workspace().join(".lab/releases").join(release)).join("bin").join(name);
    assert!(path.is_file(), "{} is missing: run `make releases`", path.display());
    path
}

/// The path of one of the lab's example programs, such as `worker`, built with the same profile as this program.
pub fn example(name: &str) -> PathBuf {
    let this = std::env::current_exe().expect("find the running program");
    let profile = this.ancestors().nth(2).expect("tests and examples run from a folder of their profile");
    let path = profile.join("examples").join(name);
    assert!(path.is_file(), "{} is missing: run `cargo build --workspace --examples`", path.display());
    path
}

pub(crate) fn installation() -> PathBuf {
    folder_from(SERVERS).unwrap_or_else(|| workspace().join(".lab/servers"))
}

/// A relative path starts at the workspace, since cargo runs each crate's tests in a different folder.
pub(crate) fn folder_from(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(|value| workspace().join(value))
}

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the lab is at tests/lab")
}
