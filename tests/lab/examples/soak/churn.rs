//! Objects that come and go, since a leak of tasks, connections or series would grow with them.

use std::convert::Infallible;
use std::time::Duration;

use queuewake_lab::{Hpa, MetricsApi, eventually, resource};
use serde_json::json;
use tokio::time::sleep;

use crate::queues::Queue;
use crate::stack::{Stack, signal_spec};

const STAY: Duration = Duration::from_secs(4);

/// Keeps replacing a QueueBroker, a QueueSignal and an HPA, which scales nothing, by others of a new name.
pub async fn churn(stack: &Stack) -> Infallible {
    let mut turn = 0;
    loop {
        turn += 1;
        let (name, queue) = (format!("passing-{turn}"), Queue::ALL[turn % Queue::ALL.len()]);
        let mut broker = stack.broker_spec(queue.broker());
        // Equal settings would share the lasting broker's connections.
        broker["pollInterval"] = json!("2s");
        stack.insist_on(resource("QueueBroker", &name, broker)).await;
        stack.insist_on(resource("QueueSignal", &name, signal_spec(queue, &name))).await;
        stack.insist_on(Hpa::new(&name).metric(MetricsApi::External, &name, "queue_depth", 1).manifest()).await;
        sleep(STAY).await;

        let ours = "queuewake.dev/v1alpha1";
        for (api, kind) in
            [("autoscaling/v2", "horizontalpodautoscalers"), (ours, "queuesignals"), (ours, "queuebrokers")]
        {
            let path = format!("/apis/{api}/namespaces/{}/{kind}/{name}", stack.namespace.name());
            let delete = async || match stack.client.request_text(http::Request::delete(&path).body(Vec::new())?).await
            {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                other => Ok(other.map(drop)?),
            };
            eventually("a passing object is deleted", delete).await;
        }
    }
}
