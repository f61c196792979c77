use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;
use tokio::time::timeout;

use crate::{LONG_TIMEOUT, server};

/// What a run of kubectl or helm gave.
#[derive(Clone, Debug)]
pub struct Kubectl {
    /// Whether it exited with 0.
    pub success: bool,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Kubectl {
    /// By default kubectl waits 32 s for the OpenAPI document, which a busy API server may need longer to build.
    pub const REQUEST_TIMEOUT: &str = "--request-timeout=3m";

    /// Runs kubectl with a kubeconfig of the lab's, and a discovery cache that starts empty.
    pub async fn run(kubeconfig: &Path, arguments: &[&str]) -> Self {
        Self::run_program("kubectl", kubeconfig, &[&[Self::REQUEST_TIMEOUT], arguments].concat()).await
    }

    pub(super) async fn run_program(program: &str, kubeconfig: &Path, arguments: &[&str]) -> Self {
        let home = crate::scratch(program);
        let mut command = Command::new(server(program));
        command.env_clear().env("HOME", home.path()).env("KUBECONFIG", kubeconfig).args(arguments);
        let output = timeout(LONG_TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output = output.unwrap_or_else(|_| panic!("{program} {arguments:?} hangs")).expect("run the program");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { success: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Its standard output. Panics if it failed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.success, "the command failed: {}", self.stderr);
        self.stdout
    }
}
