//! Finds out why a policy's HPA is not in the store.

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::Api;
use kube::api::ListParams;

use super::observation::NotObservable;
use crate::api::Key;
use crate::k8s::within_deadline;

pub async fn explain(client: &kube::Client, hpa: &Key) -> NotObservable {
    let api = Api::<HorizontalPodAutoscaler>::namespaced(client.clone(), &hpa.namespace);
    let name = &hpa.name;
    let found =
        within_deadline(api.list_metadata(&ListParams::default().fields(&format!("metadata.name={name}")))).await;
    let (cause, fix) = match found.as_ref().map(|list| list.items.first()) {
        Ok(None) => (format!("there is no HPA {name} in this namespace"), "Create it, or correct spec.hpa.".into()),
        Ok(Some(found)) => match found.metadata.owner_references.iter().flatten().next() {
            Some(owner) => (
                format!("HPA {name} belongs to {} {}, and reads no QueueSignal", owner.kind, owner.name),
                "Replace it with an HPA that reads a QueueSignal, and name that in spec.hpa.".into(),
            ),
            None => (format!("HPA {name} reads no QueueSignal"), format!("Give HPA {name} the metric queue_depth.")),
        },
        Err(_) => (format!("HPA {name} does not exist, or reads no QueueSignal"), "Check spec.hpa.".into()),
    };
    NotObservable { cause, fix }
}
