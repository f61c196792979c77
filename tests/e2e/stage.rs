//! What most tests start from: a namespace in a cluster with queuewake.

use std::ops::Deref;

pub use queuewake_lab::resource;
use queuewake_lab::{
    Adapter, Cluster, Hpa, Kubectl, MetricsApi, Namespace, Worker, ensure, eventually, with_long_timeout,
};
use serde_json::{Value, json};

pub use crate::queue::{Kind, Queue};

pub const BINARY: &str = env!("CARGO_BIN_EXE_queuewake");

/// A namespace of its own. It derefs to the lab's [`Namespace`].
pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    namespace: Namespace,
}

/// The adapter of the shared cluster.
pub async fn adapter() -> &'static Adapter {
    Adapter::shared(BINARY).await
}

impl Stage<'static> {
    /// In the shared cluster.
    pub async fn new(prefix: &str) -> Self {
        adapter().await;
        Self::on(Cluster::shared().await, prefix).await
    }
}

impl<'a> Stage<'a> {
    pub async fn on(cluster: &'a Cluster, prefix: &str) -> Self {
        Self { cluster, namespace: cluster.namespace(prefix).await }
    }

    /// Lets go of the cluster, so that it can be stopped. [`within`](Self::within) takes the namespace up again.
    pub fn into_namespace(self) -> Namespace {
        self.namespace
    }

    pub fn within(cluster: &'a Cluster, namespace: Namespace) -> Self {
        Self { cluster, namespace }
    }

    pub async fn broker(&self, name: &str, spec: Value) {
        self.apply(resource("QueueBroker", name, spec)).await;
    }

    /// A QueueBroker and a QueueSignal of the given name for the queue, with more fields for the signal's spec.
    pub async fn signal(&self, name: &str, queue: &Queue, more: Value) {
        self.broker(name, queue.broker()).await;
        let mut spec = json!({"broker": name, "source": queue.source(), "linger": "0s", "sleepDespite": ["NeverSeen"]});
        spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.apply(resource("QueueSignal", name, spec)).await;
    }

    /// A worker and an HPA named as the signal is, with a target depth of 1 a pod. Returns once the HPA reads it.
    pub async fn autoscale(&self, name: &str, worker: Worker, api: MetricsApi) {
        self.autoscale_with(name, worker, Hpa::new(name).metric(api, name, "queue_depth", 1)).await;
    }

    pub async fn autoscale_with(&self, name: &str, worker: Worker, hpa: Hpa) {
        self.await_state(name, "Fresh").await;
        self.apply(worker).await;
        self.apply(hpa).await;
        // The HPA learns of a new API or kind only every 30 s.
        with_long_timeout(eventually("the HPA reads its metric", async || {
            let active = self.hpa_condition(name, "ScalingActive").await;
            ensure!(active.as_ref().is_some_and(|active| active.status == "True"), "{active:?}");
            Ok(())
        }))
        .await;
    }

    /// Lets the HPA put the worker to sleep, and waits until queuewake knows.
    ///
    /// With `only_direct`, a scale-up window keeps the HPA from winning the race to wake it.
    pub async fn sleeper(&self, name: &str, worker: impl ToString, only_direct: bool) {
        let mut hpa = Hpa::new(name).metric(MetricsApi::External, name, "queue_depth", 100).manifest();
        hpa["spec"]["behavior"]["scaleUp"]["stabilizationWindowSeconds"] = json!(if only_direct { 3600 } else { 0 });
        self.await_state(name, "Fresh").await;
        hpa["spec"]["scaleTargetRef"]["kind"] = json!(self.apply(worker).await.remove(0).types.unwrap().kind);
        self.apply(hpa).await;
        self.await_asleep(name).await;
    }

    /// Waits until the workload has no pod, and the HPA has synced since.
    pub async fn await_asleep(&self, name: &str) {
        self.await_replicas(name, 0).await;
        queuewake_lab::eventually_eq("its pods are gone", 0, async || self.pods(name).await.len()).await;
        self.hpa_syncs(name, 1).await;
    }

    /// Gives the signal a long linger meanwhile. With none, the HPA could stop a worker after its job and before its pod
    /// is reported Ready, and that wake would be an abandoned one.
    pub async fn lingering<T>(&self, signal: &str, meanwhile: impl Future<Output = T>) -> T {
        let object = format!("queuesignal/{signal}");
        self.patch(&object, json!({"spec": {"linger": "1h"}})).await;
        self.await_state(signal, "Fresh").await;
        let value = meanwhile.await;
        self.patch(&object, json!({"spec": {"linger": "0s"}})).await;
        value
    }

    /// Wakes the signal's worker with one job, and returns the record of that wake, which is its nth.
    pub async fn wake_with_a_job(&self, signal: &str, queue: &Queue, nth: usize) -> Value {
        let wake = async {
            queue.push("job", 1).await;
            self.await_wake(signal, nth).await
        };
        self.lingering(signal, wake).await
    }

    /// Waits for the end of the signal's nth wake, and returns its record.
    pub async fn await_wake(&self, signal: &str, nth: usize) -> Value {
        let ended = |status: &Value| status["wakes"][nth]["outcome"].as_str().is_some_and(|it| it != "InProgress");
        self.await_status(signal, "the wake has ended", ended).await["wakes"][nth].take()
    }

    /// Waits until the signal's condition has this reason, and returns its message.
    pub async fn await_condition(&self, signal: &str, name: &str, reason: &str) -> String {
        let what = format!("{name} has the reason {reason}");
        let status = self.await_status(signal, &what, |status| condition(status, name)["reason"] == reason).await;
        condition(&status, name)["message"].as_str().unwrap().to_owned()
    }

    /// Runs commands as a user would paste them, with `kubectl` and `queuewake` set to this namespace.
    pub async fn shell(&self, script: &str) {
        let mut shell = tokio::process::Command::new("bash");
        let kubectl = r#"kubectl() { "$KUBECTL" "$REQUEST_TIMEOUT" --cache-dir "$HOME" -n "$NAMESPACE" "$@"; }
            queuewake() { "$QUEUEWAKE" "$@" -n "$NAMESPACE"; }"#;
        let home = queuewake_lab::scratch("home");
        shell.args(["-ec", &format!("{kubectl}\n{script}")]).env("HOME", home.path()).env("QUEUEWAKE", BINARY);
        shell.env("KUBECTL", queuewake_lab::server("kubectl")).env("KUBECONFIG", self.cluster.kubeconfig());
        let output = shell
            .env("REQUEST_TIMEOUT", Kubectl::REQUEST_TIMEOUT)
            .env("NAMESPACE", self.name())
            .output()
            .await
            .unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    /// One of our objects, such as `queuesignals/orders`.
    pub async fn object(&self, path: &str) -> Value {
        self.cluster.get(&format!("/apis/queuewake.dev/v1alpha1/namespaces/{}/{path}", self.name())).await.unwrap()
    }

    pub async fn status(&self, signal: &str) -> Value {
        self.object(&format!("queuesignals/{signal}")).await["status"].take()
    }

    /// Waits until the signal's status describes its current spec and passes the check.
    pub async fn await_status(&self, signal: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            let mut object = self.object(&format!("queuesignals/{signal}")).await;
            let status = object["status"].take();
            ensure!(status["observedGeneration"] == object["metadata"]["generation"] && check(&status), "{status}");
            Ok(status)
        })
        .await
    }

    pub async fn await_state(&self, signal: &str, state: &str) -> Value {
        self.await_status(signal, &format!("{signal} is {state}"), |status| status["state"] == state).await
    }

    /// The depth that the external metrics API serves, or its refusal.
    pub async fn depth(&self, signal: &str) -> Result<String, String> {
        self.served(MetricsApi::External, signal, "queue_depth").await
    }

    /// The quantity that an API serves for a metric, or its refusal.
    pub async fn served(&self, api: MetricsApi, signal: &str, metric: &str) -> Result<String, String> {
        let namespace = self.name();
        let path = match api {
            MetricsApi::External => format!(
                "/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}?labelSelector=signal%3D{signal}"
            ),
            MetricsApi::Custom => format!(
                "/apis/custom.metrics.k8s.io/v1beta2/namespaces/{namespace}/queuesignals.queuewake.dev/{signal}/{metric}"
            ),
        };
        let list = self.cluster.get(&path).await.map_err(|error| error.to_string())?;
        Ok(list["items"][0]["value"].as_str().unwrap().to_owned())
    }

    pub async fn await_depth(&self, signal: &str, depth: u64) {
        let what = format!("{signal} serves {depth}");
        queuewake_lab::eventually_eq(&what, Ok(depth.to_string()), async || self.depth(signal).await).await;
    }

    /// Waits until the HPA fails to get its metric, with these words in the message.
    pub async fn await_hpa_refused(&self, hpa: &str, words: &str) {
        eventually(&format!("the HPA is told {words:?}"), async || {
            let active = self.hpa_condition(hpa, "ScalingActive").await;
            let message = active.filter(|active| active.status == "False").and_then(|active| active.message);
            ensure!(message.as_ref().is_some_and(|message| message.contains(words)), "{message:?}");
            Ok(())
        })
        .await;
    }

    /// Fails unless the replicas stay at `count` through a few syncs of the HPA.
    pub async fn assert_stays(&self, workload: &str, count: i32) {
        queuewake_lab::steady("the replicas stay", self.hpa_syncs(workload, 3), async || {
            let replicas = self.replicas(workload).await;
            ensure!(replicas == count, "{replicas} replicas, not {count}");
            Ok(())
        })
        .await;
    }

    /// Waits for an Event of ours about the object, and returns its message.
    pub async fn await_event(&self, object: &str, reason: &str) -> String {
        eventually(&format!("there is an Event {reason}"), async || {
            let events = self.events(object).await;
            let reasons: Vec<_> = events.iter().filter_map(|event| event.reason.clone()).collect();
            let found = events.into_iter().rfind(|event| event.reason.as_deref() == Some(reason));
            found.and_then(|event| event.message).ok_or_else(|| anyhow::anyhow!("{reasons:?}"))
        })
        .await
    }

    /// Changes one of our objects with a merge patch.
    pub async fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&["patch", object, "--type=merge", "-p", &patch.to_string()]).await.ok();
    }
}

impl Deref for Stage<'_> {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

/// The condition of that type, or null.
pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"].as_array().into_iter().flatten().find(|c| c["type"] == name).unwrap_or(&Value::Null)
}

/// Runs an async test function for each broker through each metrics API.
macro_rules! on_both_brokers_and_apis {
    ($test:ident) => {
        $crate::stage::cases!($test:
            redis_external(Kind::RedisList, MetricsApi::External),
            redis_custom(Kind::RedisStream, MetricsApi::Custom),
            rabbitmq_external(Kind::Classic, MetricsApi::External),
            rabbitmq_custom(Kind::Quorum, MetricsApi::Custom),
        );
    };
}

/// Makes a named test of each set of arguments for an async test function.
macro_rules! cases {
    ($test:ident: $($name:ident($($argument:expr),*)),* $(,)?) => {
        mod $test {
            use super::*;
            $(
                #[tokio::test]
                async fn $name() {
                    $test($($argument),*).await;
                }
            )*
        }
    };
}

pub(crate) use cases;
pub(crate) use on_both_brokers_and_apis;
