//! A queue on either broker, behind one interface.

use std::time::Duration;

use queuewake_lab::{Mode, Proxy, QueueType, RabbitMq, Redis, Vhost, Worker, unique};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    RedisList,
    RedisStream,
    Classic,
    Quorum,
}

/// A queue on a shared broker. queuewake reaches it through proxies that a test can cut; workers go direct.
pub struct Queue {
    pub name: String,
    place: Place,
    proxies: Vec<Proxy>,
}

enum Place {
    List(&'static Redis),
    Stream(&'static Redis),
    Vhost(Vhost<'static>),
}

impl Queue {
    pub async fn new(kind: Kind) -> Self {
        let name = unique("jobs");
        if let Kind::RedisList | Kind::RedisStream = kind {
            let redis = Redis::shared().await;
            let place = if let Kind::RedisList = kind { Place::List(redis) } else { Place::Stream(redis) };
            if let Place::Stream(_) = place {
                redis.run(&["XGROUP", "CREATE", &name, "workers", "0", "MKSTREAM"]).await;
            }
            return Self { name, place, proxies: vec![Proxy::start(redis.address()).await] };
        }
        let rabbit = RabbitMq::shared().await;
        let vhost = rabbit.new_vhost().await;
        vhost.declare(&name, if let Kind::Classic = kind { QueueType::Classic } else { QueueType::Quorum }).await;
        let proxies = vec![Proxy::start(rabbit.amqp_address()).await, Proxy::start(rabbit.management_address()).await];
        Self { name, place: Place::Vhost(vhost), proxies }
    }

    pub fn broker(&self) -> Value {
        let address = self.proxies[0].address();
        match &self.place {
            Place::Vhost(vhost) => json!({"pollInterval": "500ms", "rabbitmq": {
                "url": vhost.amqp_url_via(address),
                "managementUrl": format!("http://{}", self.proxies[1].address()),
            }}),
            _ => json!({"pollInterval": "500ms", "redis": {"url": format!("redis://{address}")}}),
        }
    }

    pub fn source(&self) -> Value {
        let name = &self.name;
        match self.place {
            Place::List(_) => json!({"redisList": {"keys": [name], "processingKeys": [format!("{name}:processing")]}}),
            Place::Stream(_) => json!({"redisStream": {"key": name, "group": "workers"}}),
            Place::Vhost(_) => json!({"rabbitmq": {"queues": [name]}}),
        }
    }

    pub fn vhost(&self) -> &Vhost<'static> {
        let Place::Vhost(vhost) = &self.place else { panic!("the queue is not on RabbitMQ") };
        vhost
    }

    /// Real workers on this queue.
    pub fn worker(&self, name: &str) -> Worker {
        match &self.place {
            Place::List(redis) => Worker::redis_list(name, &redis.url(), &self.name),
            Place::Stream(redis) => Worker::redis_stream(name, &redis.url(), &self.name, "workers"),
            Place::Vhost(vhost) => Worker::rabbitmq(name, &vhost.amqp_url(), &self.name),
        }
    }

    pub async fn push(&self, body: &str, count: usize) {
        match &self.place {
            Place::List(redis) => redis.run(&[&["LPUSH", &self.name][..], &vec![body; count]].concat()).await,
            Place::Stream(redis) => {
                for _ in 0..count {
                    redis.run(&["XADD", &self.name, "*", "body", body]).await;
                }
            }
            Place::Vhost(vhost) => vhost.publish(&self.name, body, count).await,
        }
    }

    /// Adds one of these at each interval.
    pub async fn feed(&self, interval: Duration, mut bodies: impl Iterator<Item = String>) {
        let amqp = if let Place::Vhost(vhost) = &self.place { Some(vhost.connect().await) } else { None };
        let channel = if let Some(amqp) = &amqp { Some(amqp.create_channel().await.unwrap()) } else { None };
        let mut clock = tokio::time::interval(interval);
        loop {
            clock.tick().await;
            let Some(body) = bodies.next() else { break };
            if let Some(channel) = &channel {
                let (queue, options) = (self.name.as_str().into(), Default::default());
                channel.basic_publish("".into(), queue, options, body.as_bytes(), Default::default()).await.unwrap();
            } else {
                self.push(&body, 1).await;
            }
        }
        if let Some(channel) = channel {
            channel.close(200, "done".into()).await.unwrap();
        }
    }

    /// Drops what waits.
    pub async fn purge(&self) {
        match &self.place {
            Place::List(redis) => redis.run(&["DEL", &self.name]).await,
            Place::Stream(redis) => redis.run(&["XTRIM", &self.name, "MAXLEN", "0"]).await,
            Place::Vhost(vhost) => vhost.purge(&self.name).await,
        }
    }

    /// Takes one message as a worker would, and leaves it unacknowledged.
    pub async fn take(&self) -> Taken {
        let name = &self.name;
        match &self.place {
            Place::List(redis) => {
                let processing = format!("{name}:processing");
                let body: String = redis.query(&["LMOVE", name, &processing, "RIGHT", "LEFT"]).await;
                Taken::Redis(redis, vec!["LREM".into(), processing, "1".into(), body])
            }
            Place::Stream(redis) => {
                type Reply = Vec<(String, Vec<(String, redis::Value)>)>;
                let read = ["XREADGROUP", "GROUP", "workers", "test", "COUNT", "1", "STREAMS", name, ">"];
                let id = redis.query::<Reply>(&read).await.remove(0).1.remove(0).0;
                Taken::Redis(redis, vec!["XACK".into(), name.clone(), "workers".into(), id])
            }
            Place::Vhost(vhost) => {
                let connection = vhost.connect().await;
                let channel = connection.create_channel().await.unwrap();
                let message = channel.basic_get(name.as_str().into(), Default::default()).await.unwrap().unwrap();
                Taken::RabbitMq(Box::new((connection, channel)), message.delivery.delivery_tag)
            }
        }
    }

    /// Changes what the network between queuewake and the broker does.
    pub async fn network(&self, mode: Mode) {
        for proxy in &self.proxies {
            proxy.set(mode).await;
        }
    }

    /// The connections that queuewake has open to the broker.
    pub fn connections(&self) -> usize {
        self.proxies.iter().map(Proxy::connections).sum()
    }
}

/// A message in flight.
pub enum Taken {
    Redis(&'static Redis, Vec<String>),
    RabbitMq(Box<(lapin::Connection, lapin::Channel)>, u64),
}

impl Taken {
    pub async fn acknowledge(self) {
        match self {
            Self::Redis(redis, command) => redis.run(&command.iter().map(String::as_str).collect::<Vec<_>>()).await,
            Self::RabbitMq(open, tag) => {
                open.1.basic_ack(tag, Default::default()).await.unwrap();
                open.1.close(200, "done".into()).await.unwrap();
            }
        }
    }
}
