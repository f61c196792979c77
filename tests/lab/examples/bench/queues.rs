//! The queues of one scenario, and a producer's warm connection to their broker.

use anyhow::{Result, ensure};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use queuewake_lab::{Process, QueueType, RabbitMq, Redis};
use redis::IntoConnectionInfo;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use serde_json::{Value, json};

const MESSAGE: &str = "hello";

pub enum Queues<'a> {
    Redis { server: &'a Redis, producer: MultiplexedConnection },
    RabbitMq { server: &'a RabbitMq, kind: QueueType, producer: Channel, _connection: Box<Connection> },
}

impl<'a> Queues<'a> {
    pub async fn redis(server: &'a Redis) -> Result<Self> {
        let address = server.url().into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let producer = redis::Client::open(address)?.get_multiplexed_async_connection_with_config(&patient).await?;
        Ok(Self::Redis { server, producer })
    }

    /// lapin sets `TCP_NODELAY` by itself.
    pub async fn rabbitmq(server: &'a RabbitMq, kind: QueueType) -> Result<Self> {
        let connection = server.default_vhost().connect().await;
        let producer = connection.create_channel().await?;
        producer.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok(Self::RabbitMq { server, kind, producer, _connection: Box::new(connection) })
    }

    /// A QueueBroker's `spec`.
    pub fn broker(&self) -> Value {
        match self {
            Self::Redis { server, .. } => json!({"redis": {"url": server.url()}}),
            Self::RabbitMq { server, .. } => {
                json!({"rabbitmq": {"url": server.amqp_url(), "managementUrl": server.management_url()}})
            }
        }
    }

    /// A QueueSignal's `spec.source`.
    pub fn source(&self, queue: &str) -> Value {
        match self {
            Self::Redis { .. } => json!({"redisList": {"keys": [queue]}}),
            Self::RabbitMq { .. } => json!({"rabbitmq": {"queues": [queue]}}),
        }
    }

    /// A ScaledObject's trigger.
    pub fn trigger(&self, queue: &str) -> Value {
        let metadata = match self {
            Self::Redis { server, .. } => json!({"address": server.address(), "listName": queue}),
            Self::RabbitMq { server, .. } => {
                json!({"host": server.amqp_url(), "queueName": queue, "mode": "QueueLength", "value": "100"})
            }
        };
        json!({"type": self.scaler(), "metadata": metadata})
    }

    /// KEDA's name for the broker.
    pub fn scaler(&self) -> &'static str {
        match self {
            Self::Redis { .. } => "redis",
            Self::RabbitMq { .. } => "rabbitmq",
        }
    }

    /// The broker's process, and the ports at which it listens.
    pub fn server(&self) -> (&'a Process, Vec<u16>) {
        match self {
            Self::Redis { server, .. } => (server.process(), vec![server.address().port()]),
            Self::RabbitMq { server, .. } => {
                (server.process(), vec![server.amqp_address().port(), server.management_address().port()])
            }
        }
    }

    pub async fn create(&self, queue: &str) {
        if let Self::RabbitMq { server, kind, .. } = self {
            server.default_vhost().declare(queue, *kind).await;
        }
    }

    pub async fn delete(&self, queue: &str) {
        match self {
            Self::Redis { server, .. } => server.run(&["DEL", queue]).await,
            Self::RabbitMq { server, .. } => server.default_vhost().delete(queue).await,
        }
    }

    /// Sends one message, and returns once the broker has it.
    pub async fn send(&self, queue: &str) -> Result<()> {
        match self {
            Self::Redis { producer, .. } => {
                redis::cmd("LPUSH").arg(queue).arg(MESSAGE).exec_async(&mut producer.clone()).await?;
            }
            Self::RabbitMq { producer, .. } => {
                let options = BasicPublishOptions { mandatory: true, ..Default::default() };
                let (body, properties) = (MESSAGE.as_bytes(), BasicProperties::default());
                let answer = producer.basic_publish("".into(), queue.into(), options, body, properties).await?.await?;
                ensure!(matches!(answer, Confirmation::Ack(None)), "{queue} did not take a message: {answer:?}");
            }
        }
        Ok(())
    }
}
