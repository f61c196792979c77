//! Flags of `serve` that are refused before it connects to anything.

use std::process::Command;

use crate::stage::BINARY;

#[test]
fn flags_that_cannot_work_are_refused() {
    for (flags, words) in [
        ("--register-apis=external --tls-cert-file=a --tls-private-key-file=b", "needs --tls-ca-file"),
        ("--tls-cert-file=a", "--tls-private-key-file"),
        ("--tls-cert-file=a --tls-private-key-file=b --ca-lifetime=1h", "cannot be used with"),
        ("--register-apis=resource", "external, custom"),
        ("--api-owner=queuewake", "--register-apis"),
        ("--ca-lifetime=1s", "from 10s"),
        ("--ca-secret=../other", "lower-case letters"),
        ("--lease-name=Queuewake", "lower-case letters"),
        ("--namespace=a/b", "lower-case letters"),
    ] {
        let mut command = Command::new(BINARY);
        let output = command.args(["serve", "--kubeconfig=/nonexistent"]).args(flags.split(' ')).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(words), "{flags}: {error}");
    }
}
