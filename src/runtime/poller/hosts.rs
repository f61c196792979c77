//! A host name without a dot means what it means to the user's own pods: a Service beside the QueueBroker.

use std::collections::BTreeSet;

use queuewake_core::{ErrorKind, ReadError};

use crate::api::Connection;
use crate::k8s::service_name;

/// The short names of one QueueBroker that were found in its namespace.
pub struct ShortHosts<'a> {
    namespace: &'a str,
    /// A name stays here, so that a failing DNS server never turns the reads to another host of that name.
    found: BTreeSet<String>,
}

impl<'a> ShortHosts<'a> {
    pub fn new(namespace: &'a str) -> Self {
        Self { namespace, found: BTreeSet::new() }
    }

    /// `exists` gives `None` where the DNS server did not say. Guessing could send the password to another host.
    pub async fn qualify<F: Future<Output = Option<bool>>>(
        &mut self,
        connection: &mut Connection,
        exists: impl Fn(String) -> F,
    ) -> Result<(), ReadError> {
        let mut short = BTreeSet::new();
        connection.rename_hosts(|host| {
            short.extend(service_name(host, self.namespace));
            None
        });
        for name in short {
            let unanswered = || ReadError::new(ErrorKind::Dns, format!("the cluster's DNS gave no answer for {name}"));
            if !self.found.contains(&name) && exists(name.clone()).await.ok_or_else(unanswered)? {
                self.found.insert(name);
            }
        }
        connection.rename_hosts(|host| service_name(host, self.namespace).filter(|name| self.found.contains(name)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::QueueBrokerSpec;

    fn connection(spec: Value) -> Connection {
        serde_json::from_value::<QueueBrokerSpec>(spec).unwrap().connection(&Default::default()).unwrap()
    }

    fn both(host: &str) -> [Connection; 2] {
        let rabbitmq = json!({"url": format!("amqp://{host}"), "managementUrl": format!("http://{host}:15672/mq")});
        [json!({"redis": {"url": format!("redis://{host}/1")}}), json!({"rabbitmq": rabbitmq})].map(connection)
    }

    #[tokio::test]
    async fn only_a_short_name_that_is_a_service_is_qualified_and_it_stays_so() {
        let mut hosts = ShortHosts::new("shop");
        let rows = [
            ("queue", false, "queue"),
            ("queue", true, "queue.shop.svc"),
            ("queue", false, "queue.shop.svc"),
            ("queue.other", true, "queue.other"),
            ("localhost", true, "localhost"),
            ("[::1]", true, "[::1]"),
        ];
        for (typed, exists, used) in rows {
            for (mut typed, used) in both(typed).into_iter().zip(both(used)) {
                hosts.qualify(&mut typed, async |_| Some(exists)).await.unwrap();
                assert_eq!(typed, used);
            }
        }
        for mut unanswered in both("other") {
            assert_eq!(hosts.qualify(&mut unanswered, async |_| None).await.unwrap_err().kind, ErrorKind::Dns);
        }
    }
}
