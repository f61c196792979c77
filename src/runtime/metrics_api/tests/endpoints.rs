use http::Uri;
use percent_encoding::percent_decode_str;
use queuewake_fuzz::Inputs;

use crate::runtime::metrics_api::auth::Access;
use crate::runtime::metrics_api::endpoint::{Endpoint, MetricRequest, SignalChoice};

const INPUTS: Inputs = Inputs {
    examples: &[
        "/apis/external.metrics.k8s.io/v1beta1/namespaces/shop/queue_depth?labelSelector=signal%3Dorders&watch=0",
        "/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop/queuesignals.queuewake.dev/orders/Oldest_Message_Age",
        "/apis/custom.metrics.k8s.io/v1beta1/namespaces/a/queuesignals.queuewake.dev/%2A/queue_depth/?labelSelector=a",
        "/apis/custom.metrics.k8s.io/v1beta2",
        "/openapi/v3/apis/external.metrics.k8s.io/v1beta1",
    ],
    words: "/ %2F % %25 %00 * ? & = # + .. a watch namespaces labelSelector=",
};

#[test]
fn fuzz_route() {
    INPUTS.check_bytes(|url| {
        let Ok(uri) = Uri::try_from(url) else { return false };
        let endpoint = Endpoint::parse(&uri);
        match &endpoint {
            Ok(endpoint @ Endpoint::Metric(request)) => {
                the_permission_covers_what_is_read(&uri, request, endpoint.access(uri.path()))
            }
            Ok(endpoint) => assert_eq!(endpoint.access(uri.path()), Access::Path { verb: "get", path: uri.path() }),
            Err(failure) => assert!([400, 404, 405].contains(&failure.code.as_u16()), "{failure:?}"),
        }
        endpoint.is_ok()
    });
}

/// kube-apiserver decodes the path first, and then takes each attribute from its place.
fn the_permission_covers_what_is_read(uri: &Uri, request: &MetricRequest, access: Access<'_>) {
    let path = percent_decode_str(uri.path()).decode_utf8().unwrap();
    let parts: Vec<_> = path.trim_matches('/').split('/').collect();
    let [group, version, namespace, resource, name, subresource] =
        [1, 2, 4, 5, 6, 7].map(|place| parts.get(place).copied().unwrap_or_default());
    let verb = if name.is_empty() { "list" } else { "get" };
    assert_eq!(access, Access::Resource { verb, group, version, namespace, resource, name, subresource });
    assert!(!namespace.is_empty() && request.namespace == namespace);
    match &request.target {
        SignalChoice::Named(signal) => assert_eq!(signal, name),
        SignalChoice::Matching(selector) => assert!(!selector.is_empty() && ["", "*"].contains(&name)),
    }
}
