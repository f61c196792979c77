//! The links that faults cut. Workers, producers and the control plane's own parts do not use them.

use std::net::SocketAddr;

use queuewake_lab::{Mode, Proxy};
use tokio::sync::Mutex;

use crate::plan::Target;
use crate::queues::Broker;

pub struct Network {
    pub redis: Proxy,
    pub frameworks_redis: Proxy,
    pub amqp: Proxy,
    pub management: Proxy,
    /// For each replica.
    pub to_api_server: [Proxy; 2],
    pub from_api_server: [Proxy; 2],
    pub cuts: Mutex<Vec<(Target, Mode)>>,
}

impl Network {
    pub async fn two_links_to(upstream: SocketAddr) -> [Proxy; 2] {
        [Proxy::start(upstream).await, Proxy::start(upstream).await]
    }

    /// A link between two targets forwards only while neither is cut off.
    pub async fn set(&self, target: Target, mode: Mode) {
        let mut cuts = self.cuts.lock().await;
        cuts.retain(|(cut, _)| *cut != target);
        cuts.extend((mode != Mode::Forward).then_some((target, mode)));
        let mode = |ends: &[Target]| cuts.iter().find(|(cut, _)| ends.contains(cut)).map_or(Mode::Forward, |cut| cut.1);

        for link in [&self.redis, &self.frameworks_redis] {
            link.set(mode(&[Target::Broker(Broker::Redis)])).await;
        }
        for link in [&self.amqp, &self.management] {
            link.set(mode(&[Target::Broker(Broker::RabbitMq)])).await;
        }
        for replica in 0..2 {
            self.to_api_server[replica].set(mode(&[Target::Replica(replica), Target::ApiServer])).await;
            self.from_api_server[replica].set(mode(&[Target::Replica(replica)])).await;
        }
    }
}
