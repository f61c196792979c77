use std::net::SocketAddr;

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Confirmation, Connection, ConnectionProperties};
use reqwest::Method;
use serde_json::{Value, json};

use super::{ADMIN, RabbitMq, escape};

/// RabbitMQ's kinds of queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueType {
    /// Held by one node.
    Classic,
    /// Replicated by Raft.
    Quorum,
    /// A log that keeps messages after they are read.
    Stream,
}

/// A vhost of a [`RabbitMq`] node, used as its administrator.
#[derive(Clone, Debug)]
pub struct Vhost<'a> {
    node: &'a RabbitMq,
    name: String,
}

impl<'a> Vhost<'a> {
    pub(super) fn new(node: &'a RabbitMq, name: &str) -> Self {
        Self { node, name: name.to_owned() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its URL, with the administrator's login.
    pub fn amqp_url(&self) -> String {
        self.amqp_url_via(self.node.amqp_address())
    }

    /// The same through a [`Proxy`](crate::Proxy).
    pub fn amqp_url_via(&self, address: SocketAddr) -> String {
        format!("amqp://{ADMIN}:{ADMIN}@{address}/{}", escape(&self.name))
    }

    /// Lets a user in, to configure, write and read what matches `pattern`. The empty pattern matches nothing.
    pub async fn permit(&self, user: &str, pattern: &str) {
        let permissions = json!({"configure": pattern, "write": pattern, "read": pattern});
        self.node.api(Method::PUT, &["permissions", &self.name, user], permissions).await;
    }

    /// Declares a durable queue.
    pub async fn declare(&self, queue: &str, kind: QueueType) {
        let kind = match kind {
            QueueType::Classic => "classic",
            QueueType::Quorum => "quorum",
            QueueType::Stream => "stream",
        };
        self.declare_with(queue, json!({"x-queue-type": kind})).await;
    }

    /// Declares a durable queue with arguments, such as `{"x-max-priority": 5}`.
    pub async fn declare_with(&self, queue: &str, arguments: Value) {
        let settings = json!({"durable": true, "arguments": arguments});
        self.node.api(Method::PUT, &["queues", &self.name, queue], settings).await;
    }

    /// Deletes a queue.
    pub async fn delete(&self, queue: &str) {
        self.node.api(Method::DELETE, &["queues", &self.name, queue], Value::Null).await;
    }

    /// Drops a queue's ready messages.
    pub async fn purge(&self, queue: &str) {
        self.node.api(Method::DELETE, &["queues", &self.name, queue, "contents"], Value::Null).await;
    }

    /// A queue's ready and unacknowledged messages: live for a classic queue, and up to 5 s old for a quorum queue.
    pub async fn messages(&self, queue: &str) -> u64 {
        let totals = [("disable_stats", "true"), ("enable_queue_totals", "true")];
        let request = self.node.request(Method::GET, &["queues", &self.name, queue]).query(&totals);
        let reply = async { request.send().await?.json::<Value>().await };
        let reply = reply.await.unwrap_or_else(|error| panic!("cannot read queue {queue}: {error}"));
        reply["messages"].as_u64().unwrap_or_else(|| panic!("RabbitMQ gave no count for queue {queue}: {reply}"))
    }

    /// A new AMQP connection.
    pub async fn connect(&self) -> Connection {
        Connection::connect(&self.amqp_url(), ConnectionProperties::default()).await.expect("connect to RabbitMQ")
    }

    /// Publishes `count` copies of `body`, and returns once the queue has confirmed them all.
    pub async fn publish(&self, queue: &str, body: &str, count: usize) {
        self.publish_with(queue, body, count, BasicProperties::default()).await;
    }

    /// Like [`publish`](Self::publish), with properties such as a timestamp.
    pub async fn publish_with(&self, queue: &str, body: &str, count: usize, properties: BasicProperties) {
        let connection = self.connect().await;
        let published = async {
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            let mut confirms = Vec::new();
            for _ in 0..count {
                confirms.push(
                    channel
                        .basic_publish("".into(), queue.into(), options, body.as_bytes(), properties.clone())
                        .await?,
                );
            }
            for confirm in confirms {
                let answer = confirm.await?;
                assert!(matches!(answer, Confirmation::Ack(None)), "queue {queue} did not take a message: {answer:?}");
            }
            connection.close(200, "done".into()).await
        };
        published.await.unwrap_or_else(|error| panic!("cannot publish to {queue}: {error}"));
    }
}
