//! One adapter, in a cluster of its own, while the API server throttles it, stalls, and restarts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use queuewake_lab::{
    Adapter, ApiProxy, Cluster, Fault, Namespace, Pki, ProxiedRequest, Subtests, Worker, ensure, eventually,
    eventually_eq, with_long_timeout,
};
use serde_json::json;

use crate::apiserver::AS_MASTER;
use crate::apiserver_caller::Caller;
use crate::stage::{BINARY, Kind, Queue, Stage};

const WAKE: &str = "PATCH /scale";
const STATUS: &str = "PATCH /queuesignals/orders/status";
const REVIEW: &str = "POST /subjectaccessreviews";
const SECRET: &str = "GET /secrets/broker-";

const DEADLINE: Duration = Duration::from_secs(10);
const ROUTINE_SLOTS: usize = 24;

struct Fixture<'a> {
    stage: Stage<'a>,
    adapter: &'a Adapter,
    proxy: &'a ApiProxy,
    queue: &'a Queue,
}

#[tokio::test]
async fn an_overloaded_or_absent_api_server_is_spared_and_no_work_is_lost() {
    let mut cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (proxy, queue) = (ApiProxy::start(&cluster).await, Queue::new(Kind::RedisList).await);
    let direct = std::fs::read_to_string(adapter.kubeconfig()).unwrap();

    std::fs::write(adapter.kubeconfig(), direct.replace(&cluster.url(), &proxy.url)).unwrap();
    adapter.terminate().await;
    proxy.rule(|_, earlier| (earlier == 0).then_some(Fault::Throttle(Some(1))));
    adapter.restart().await;
    let stage = Stage::on(&cluster, "retries").await;
    let fixture = Fixture { stage, adapter: &adapter, proxy: &proxy, queue: &queue };
    fixture.it_works_though_every_call_is_throttled_at_first().await;

    let subtests = Subtests::default();
    subtests.run("wake", fixture.a_wake_is_written_once_whatever_the_answer()).await;
    fixture.reset().await;
    subtests.run("status", fixture.a_throttled_status_is_requeued_and_shows_in_the_metrics()).await;
    fixture.reset().await;
    subtests.run("routine calls", fixture.routine_calls_are_capped_and_hold_up_nothing_urgent()).await;
    fixture.reset().await;
    subtests.run("Secret", fixture.a_secret_out_of_reach_stops_no_read()).await;
    fixture.reset().await;
    let namespace = fixture.stage.into_namespace();

    std::fs::write(adapter.kubeconfig(), direct).unwrap();
    adapter.terminate().await;
    adapter.restart().await;
    // Watches and writes back off for up to 30 s while the server is down.
    let outage = an_outage_loses_no_work(&mut cluster, &adapter, &queue, namespace);
    subtests.run("outage", with_long_timeout(outage)).await;
}

async fn an_outage_loses_no_work(cluster: &mut Cluster, adapter: &Adapter, queue: &Queue, namespace: Namespace) {
    cluster.stop_api_server().await;
    collection_goes_on(cluster, adapter, queue, namespace.name()).await;
    cluster.restart_api_server().await;

    // Only a direct wake can raise this workload, and only a resumed watch can bring the new signal.
    let stage = Stage::within(cluster, namespace);
    stage.await_replicas("orders", 1).await;
    stage.await_status("orders", "the status has caught up", |status| status["depth"] == 7).await;
    stage.signal("later", queue, json!({})).await;
    stage.await_depth("later", 7).await;
    assert_eq!(adapter.process().exit_status(), None);
    for false_alarm in ["may not read Secret", "may not read /scale", "may not write the scale"] {
        assert!(!adapter.logs().contains(false_alarm), "{}", adapter.logs());
    }
}

impl Fixture<'_> {
    async fn it_works_though_every_call_is_throttled_at_first(&self) {
        self.stage.signal("orders", self.queue, json!({})).await;
        self.broker_from_secret("orders", "orders").await;
        self.stage.sleeper("orders", Worker::idle("orders"), true).await;
        for call in ["GET /version", "WATCH /horizontalpodautoscalers", "WATCH /queuesignals", STATUS] {
            let seen = self.proxy.seen(call);
            assert!(seen[0].fault.is_some() && gaps(&seen)[0] >= Duration::from_secs(1), "{seen:?}");
        }
    }

    async fn a_wake_is_written_once_whatever_the_answer(&self) {
        let wake_despite = async |fault, times| {
            self.proxy.rule(move |seen, earlier| (seen.is(WAKE) && earlier < times).then_some(fault));
            let before = self.writes().await;
            self.wake().await;
            self.sleep().await;
            assert_eq!(self.writes().await - before, 2, "{fault:?}");
        };
        wake_despite(Fault::Throttle(Some(2)), 2).await;
        let waits = gaps(&self.proxy.seen(WAKE));
        assert!(waits.len() >= 2 && waits[..2].iter().all(|wait| wait.as_secs() >= 2), "{waits:?}");

        wake_despite(Fault::Conflict, 1).await;
        let calls = self.proxy.seen("/scale");
        let refused = calls.iter().position(|seen| seen.fault.is_some()).unwrap();
        assert!(calls[refused + 1].is("GET"), "{calls:?}");

        wake_despite(Fault::LoseAnswer, 1).await;
    }

    async fn a_throttled_status_is_requeued_and_shows_in_the_metrics(&self) {
        let throttled = async || self.adapter.metric("queuewake_kube_requests_total", &[("code", "429")]).await;
        let gauge = async |name| self.adapter.metric(name, &[("queue", "signal_status")]).await.unwrap();
        self.proxy.rule(|seen, _| seen.is(STATUS).then_some(Fault::Throttle(None)));
        self.wake().await;
        eventually("the write waits for another attempt, past its deadline", async || {
            ensure!(gauge("queuewake_workqueue_oldest_age_seconds").await > DEADLINE.as_secs_f64());
            ensure!(gauge("queuewake_workqueue_retrying").await == 1.0);
            Ok(())
        })
        .await;
        let tries = self.proxy.seen(STATUS);
        let seconds = tries[0].at.elapsed().as_secs() as usize;
        assert!(tries.len() <= 10 + 2 * seconds, "{} tries in {seconds} s", tries.len());

        self.proxy.rule(|_, _| None);
        with_long_timeout(self.stage.await_status("orders", "the status has caught up", |status| status["depth"] == 1))
            .await;
        for name in ["queuewake_workqueue_oldest_age_seconds", "queuewake_workqueue_depth"] {
            with_long_timeout(eventually_eq("no work waits", 0.0, async || gauge(name).await)).await;
        }
        let is_throttled = |seen: &&ProxiedRequest| matches!(seen.fault, Some(Fault::Throttle(_)));
        let injected = self.proxy.ever_seen("/").iter().filter(is_throttled).count();
        assert!(throttled().await >= Some(injected as f64), "{:?} of {injected}", throttled().await);
        for (name, labels) in [
            ("queuewake_reconcile_duration_seconds_count", &[("queue", "wakes")][..]),
            ("queuewake_kube_request_duration_seconds_count", &[]),
            ("queuewake_api_request_duration_seconds_count", &[("api", "external"), ("code", "200")]),
        ] {
            assert!(self.adapter.metric(name, labels).await > Some(0.0), "{name}");
        }
        self.sleep().await;
    }

    async fn routine_calls_are_capped_and_hold_up_nothing_urgent(&self) {
        let began = Instant::now();
        self.proxy.rule(|seen, _| (seen.is(SECRET) || seen.is("PATCH /status")).then_some(Fault::Stall));
        for nth in 0..2 * ROUTINE_SLOTS {
            self.stage.broker(&format!("broker-{nth}"), from_secret(&format!("broker-{nth}"))).await;
        }
        let stalled = || self.proxy.seen("/").into_iter().filter(|seen| seen.fault.is_some());
        eventually_eq("every slot is taken", true, async || stalled().count() >= ROUTINE_SLOTS).await;

        self.wake().await;
        let front_proxy = self.stage.cluster.pki().request_header.client(Pki::FRONT_PROXY, None);
        let caller = Caller::connect(self.stage.cluster, self.adapter, Some(&front_proxy)).await;
        eventually_eq("a new user is reviewed", 200, async || {
            caller.code("/apis/external.metrics.k8s.io/v1beta1", &[("x-remote-user", "newcomer")]).await
        })
        .await;
        // No stalled call gives up its slot before its deadline.
        assert!(stalled().filter(|seen| seen.at < began + DEADLINE * 9 / 10).count() <= ROUTINE_SLOTS);

        // That the urgent calls did not just wait their turn shows in their connections.
        let connections = |call| self.proxy.ever_seen(call).iter().map(|seen| seen.connection).collect::<HashSet<_>>();
        let routine = &connections("PATCH /status") | &connections(SECRET);
        for call in [WAKE, REVIEW, "PUT /leases/"] {
            assert!(!connections(call).is_empty() && connections(call).is_disjoint(&routine), "{call}");
        }
        self.proxy.rule(|_, _| None);
        self.stage
            .kubectl(&["delete", "queuebrokers", "--field-selector=metadata.name!=orders", "--wait=false"])
            .await
            .ok();
        self.sleep().await;
    }

    async fn a_secret_out_of_reach_stops_no_read(&self) {
        // A wait this long ends the fetch at once, with an error.
        self.proxy.rule(|seen, _| seen.is("GET /secrets/orders").then_some(Fault::Throttle(Some(20))));
        with_long_timeout(eventually_eq("the Secret is due again", false, async || {
            self.proxy.seen("/secrets/orders").is_empty()
        }))
        .await;
        self.wake().await;
        self.sleep().await;
        assert_eq!(self.stage.status("orders").await["state"], "Fresh");
    }

    async fn broker_from_secret(&self, name: &str, secret: &str) {
        let data = json!({"url": self.queue.broker()["redis"]["url"]});
        self.stage
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": data}))
            .await;
        self.stage.broker(name, from_secret(secret)).await;
    }

    /// Undoes what a failed subtest may have left behind.
    async fn reset(&self) {
        self.proxy.rule(|_, _| None);
        self.sleep().await;
    }

    async fn wake(&self) {
        self.queue.push("job", 1).await;
        self.stage.await_replicas("orders", 1).await;
    }

    async fn sleep(&self) {
        self.queue.purge().await;
        self.stage.await_asleep("orders").await;
    }

    /// How often the workload's replicas have been changed.
    async fn writes(&self) -> u64 {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/orders", self.stage.name());
        self.stage.cluster.get(&path).await.unwrap()["metadata"]["generation"].as_u64().unwrap()
    }
}

async fn collection_goes_on(cluster: &Cluster, adapter: &Adapter, queue: &Queue, namespace: &str) {
    let front_proxy = cluster.pki().request_header.client(Pki::FRONT_PROXY, None);
    let caller = Caller::connect(cluster, adapter, Some(&front_proxy)).await;
    let path = format!(
        "/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/queue_depth?labelSelector=signal%3Dorders"
    );
    let failures = async || adapter.metric("queuewake_kube_requests_total", &[("code", "error")]).await.unwrap();
    let (began, before) = (Instant::now(), failures().await);
    queue.push("job", 7).await;
    eventually("the new depth is served, and the wake has been tried", async || {
        let (_, list) = caller.try_get(&path, AS_MASTER).await?;
        ensure!(list["items"][0]["value"] == "7", "{list}");
        ensure!(adapter.metric("queuewake_wake_write_errors_total", &[("hpa", "orders")]).await >= Some(3.0));
        Ok(())
    })
    .await;
    // Without a backoff, a closed port on loopback is tried thousands of times a second.
    let (tries, seconds) = (failures().await - before, began.elapsed().as_secs_f64());
    assert!((3.0..200.0 + 20.0 * seconds).contains(&tries), "{tries} tries in {seconds} s");
    for probe in ["livez", "readyz"] {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let answer = http.get(format!("http://{}/{probe}", adapter.metrics_address())).send().await.unwrap();
        assert!(answer.status().is_success(), "{probe}");
    }
}

fn from_secret(secret: &str) -> serde_json::Value {
    json!({"pollInterval": "500ms", "redis": {"urlFrom": {"secretKeyRef": {"name": secret, "key": "url"}}}})
}

fn gaps(seen: &[ProxiedRequest]) -> Vec<Duration> {
    seen.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}
