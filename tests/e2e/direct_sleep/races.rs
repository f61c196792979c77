//! The write of 0 is held up on its way to the API server, while a message arrives or the leader freezes.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::response::Response;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use queuewake_lab::{Adapter, ApiProxy, Cluster, ensure, scratch, steady};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::*;
use crate::stage::BINARY;

/// A write that has been caught. It is passed on when `release` is sent, whether or not its sender still waits.
struct Caught {
    release: oneshot::Sender<()>,
    answer: oneshot::Receiver<StatusCode>,
}

/// A proxy to the API server that can catch the next write to `/scale`.
struct Trap {
    proxy: Arc<ApiProxy>,
    armed: Mutex<Option<oneshot::Sender<Caught>>>,
}

impl Trap {
    /// Returns it with its URL.
    async fn start(cluster: &Cluster) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let trap = Arc::new(Self { proxy: ApiProxy::start(cluster).await, armed: Mutex::default() });
        let routes = Router::new().fallback(Self::answer).with_state(trap.clone());
        tokio::spawn(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future());
        (trap, url)
    }

    /// Catches the write that `cause` leads to.
    async fn catch(&self, cause: impl Future<Output = ()>) -> Caught {
        let (sender, caught) = oneshot::channel();
        *self.armed.lock() = Some(sender);
        cause.await;
        tokio::time::timeout(std::time::Duration::from_secs(90), caught).await.expect("no write came").unwrap()
    }

    async fn answer(State(trap): State<Arc<Self>>, caller: ConnectInfo<SocketAddr>, request: Request) -> Response {
        let is_write = request.method() == Method::PATCH && request.uri().path().ends_with("/scale");
        let proxy = State(trap.proxy.clone());
        let Some(armed) = trap.armed.lock().take_if(|_| is_write) else {
            return ApiProxy::answer(proxy, caller, request).await;
        };
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let ((release, released), (answered, answer)) = (oneshot::channel(), oneshot::channel());
        assert!(armed.send(Caught { release, answer }).is_ok());
        let held = async move {
            released.await.unwrap();
            let response = ApiProxy::answer(proxy, caller, Request::from_parts(head, Body::from(body))).await;
            answered.send(response.status()).unwrap();
            response
        };
        tokio::spawn(held).await.unwrap()
    }
}

impl Caught {
    async fn release(self) -> StatusCode {
        self.release.send(()).unwrap();
        self.answer.await.unwrap()
    }
}

fn lines(journal: &Path) -> usize {
    std::fs::read_to_string(journal).unwrap_or_default().lines().count()
}

/// Waits until the Deployment no longer changes by itself, since any change would make a held write fail.
async fn settle(stage: &Stage<'_>, name: &str) {
    stage.await_status(name, "its pod is ready", |status| status["readyPods"] == 1).await;
    stage.kubectl(&["rollout", "status", "deployment", name]).await.ok();
    stage.await_condition(name, "DirectSleep", "Enabled").await;
}

#[tokio::test]
async fn no_write_of_zero_strands_a_message_or_stops_a_worker_that_has_been_woken_since() {
    let cluster = Cluster::start().await;
    let (trap, url) = Trap::start(&cluster).await;
    let ([leader, follower], _proxies) =
        Adapter::start_pair_via(&cluster, Path::new(BINARY), [url, cluster.url()]).await;
    let (stage, queue) = (Stage::on(&cluster, "races").await, Queue::new(Kind::RedisList).await);
    let pin = async |pin: Value| stage.patch("queuesignal/orders", json!({"spec": {"pin": pin}})).await;
    let spec = json!({"sleep": "Direct", "sleepAfter": "1s", "pin": "Awake", "recovery": "0s"});
    stage.signal("orders", &queue, spec).await;
    stage.apply(Worker::idle("orders")).await;
    stage.apply(hpa("orders", "queue_depth", 1)).await;
    settle(&stage, "orders").await;

    // A message arrives after the last read. The write lands, and the message is a reason to wake at once.
    let write = trap.catch(pin(Value::Null)).await;
    queue.push("job", 1).await;
    stage.await_status("orders", "the message is known", |status| status["depth"] == 1).await;
    assert_eq!(write.release().await, StatusCode::OK);
    stage.await_replicas("orders", 1).await;

    let folder = scratch("journal");
    let journal = folder.path().join("done");
    pin(json!("Awake")).await;
    stage.apply(queue.worker("orders").journal(&journal)).await;
    eventually_eq("a worker has done it", 1, async || lines(&journal)).await;
    settle(&stage, "orders").await;

    // The leader freezes with its write under way. The other takes over, puts the workload to sleep, and wakes it.
    let write = trap.catch(pin(Value::Null)).await;
    leader.process().pause();
    follower.await_lease().await;
    await_sleeper(&stage, "orders").await;
    queue.push("work=10m", 1).await;
    eventually_eq("a worker has begun it", 2, async || lines(&journal.with_extension("started"))).await;

    let thaw = async {
        assert_eq!(write.release().await, StatusCode::UNPROCESSABLE_ENTITY);
        leader.process().resume();
        let depth = async || leader.metric("queuewake_queue_depth", &[("signal", "orders")]).await;
        eventually_eq("the old leader reads again", Some(1.0), depth).await;
        stage.hpa_syncs("orders", 3).await;
    };
    steady("the busy worker stays", thaw, async || {
        ensure!(stage.replicas("orders").await == 1, "it was stopped");
        Ok(())
    })
    .await;
}
