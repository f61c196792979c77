//! Whether a short host name is a Service of the cluster.

use std::time::Duration;

const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);

/// The Service that `host` would mean in `namespace`, if it is a short name.
pub fn service_name(host: &str, namespace: &str) -> Option<String> {
    if host.contains(['.', ':']) || host == "localhost" {
        return None;
    }
    Some(format!("{host}.{namespace}.svc"))
}

/// `None` if DNS gave no clear answer. Always false outside a cluster.
pub async fn is_service(name: String) -> Option<bool> {
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
        return Some(false);
    }
    let Err(error) = tokio::time::timeout(LOOKUP_DEADLINE, tokio::net::lookup_host((name, 0))).await.ok()? else {
        return Some(true);
    };
    // The standard library keeps only the words of getaddrinfo's error: these are glibc's and musl's for "no such name".
    let message = error.to_string();
    let no_such_name = ["not known", "No address", "does not resolve", "no usable address"];
    if no_such_name.iter().any(|words| message.contains(words)) { Some(false) } else { None }
}
