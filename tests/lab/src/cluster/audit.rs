//! Counts an HPA's syncs in the API server's audit log. A sync that changes nothing leaves no trace in the HPA's status.
//!
//! A sync starts by reading the workload's `/scale`, and one HPA's syncs never overlap. The API server logs that read
//! before it answers, so the read after it proves that a whole sync has run.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::eventually;

const HPA: &str = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";

/// Logs the HPA's reads as they arrive, and another user's requests as they are answered.
pub(super) fn policy(user: Option<&str>) -> String {
    let mut rules = vec![json!({
        "level": "Metadata",
        "omitStages": ["ResponseStarted", "ResponseComplete"],
        "users": [HPA],
        "verbs": ["get"],
        "resources": [{"group": "apps", "resources": ["*/scale"]}],
    })];
    rules.extend(user.map(|user| json!({"level": "Metadata", "omitStages": ["RequestReceived"], "users": [user]})));
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string()
}

pub(super) fn answered(log: &Path, containing: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(log).expect("read the audit log");
    // The last line may be half written.
    let events = log
        .lines()
        .filter(|line| line.contains(containing))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter(|event| event["user"]["username"] != HPA).collect()
}

pub(super) async fn hpa_syncs(log: &Path, namespace: &str, workload: &str, count: usize) {
    let mut log = File::open(log).expect("open the audit log");
    log.seek(SeekFrom::End(0)).expect("seek in the audit log");
    let (namespace, scale) = (format!("/namespaces/{namespace}/"), format!("/{workload}/scale"));
    let (mut unread, mut started) = (String::new(), 0);
    eventually(&format!("the HPA of {workload} has synced {count} times"), async || {
        log.read_to_string(&mut unread)?;
        let whole_lines = unread.rfind('\n').map_or(0, |last| last + 1);
        let lines = unread.drain(..whole_lines);
        let is_sync = |line: &&str| [HPA, &namespace, &scale].iter().all(|part| line.contains(part));
        started += lines.as_str().lines().filter(is_sync).count();
        ensure!(started > count, "{started} syncs started");
        Ok(())
    })
    .await;
}
