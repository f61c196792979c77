//! Temporary folders, all under one root that a janitor process removes after this process has ended.

use std::io::PipeWriter;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// `read` returns when the last writer of the pipe is gone. A killed server may still finish a write, hence the retry.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

struct Root {
    path: PathBuf,
    keep_alive: PipeWriter,
}

static ROOT: LazyLock<Root> = LazyLock::new(|| {
    let path = tempfile::Builder::new().prefix("queuewake-lab-").tempdir().expect("create a temporary folder").keep();
    let (reader, keep_alive) = std::io::pipe().expect("create the janitor's pipe");
    #[expect(clippy::zombie_processes, reason = "the janitor outlives this process")]
    Command::new("sh")
        .args(["-c", JANITOR, "queuewake-lab-janitor"])
        .arg(&path)
        .process_group(0)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("start the janitor");
    Root { path, keep_alive }
});

/// A folder that is removed when dropped, or else when this process ends, however it ends.
pub fn scratch(name: &str) -> TempDir {
    tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(root()).expect("create a scratch folder")
}

pub(crate) fn root() -> &'static Path {
    &ROOT.path
}

/// The janitor waits until every copy of this is closed.
pub(crate) fn keep_alive() -> std::io::Result<PipeWriter> {
    ROOT.keep_alive.try_clone()
}

/// Writes a file and returns its path.
pub(crate) fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::write(&path, contents).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    path
}
