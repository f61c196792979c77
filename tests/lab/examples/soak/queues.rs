//! The four workloads. A queue, its QueueSignal, its Deployment and its HPA bear one name.

use queuewake_lab::MetricsApi;
use serde::Serialize;

pub const POLL_SECONDS: u32 = 1;
pub const RECOVERY_SECONDS: u32 = 10;
pub const MESSAGES_PER_WORKER: u32 = 4;
pub const MAX_REPLICAS: i32 = 3;
pub const STREAM_GROUP: &str = "workers";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Broker {
    Redis,
    RabbitMq,
}

impl Broker {
    /// The name of its QueueBroker and its Secret.
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::RabbitMq => "rabbitmq",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Queue {
    List,
    Stream,
    Classic,
    Quorum,
}

impl Queue {
    pub const ALL: [Self; 4] = [Self::List, Self::Stream, Self::Classic, Self::Quorum];

    pub fn name(self) -> &'static str {
        match self {
            Self::List => "list",
            Self::Stream => "stream",
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }

    pub fn broker(self) -> Broker {
        match self {
            Self::List | Self::Stream => Broker::Redis,
            Self::Classic | Self::Quorum => Broker::RabbitMq,
        }
    }

    pub fn api(self) -> MetricsApi {
        match self {
            Self::List | Self::Classic => MetricsApi::External,
            Self::Stream | Self::Quorum => MetricsApi::Custom,
        }
    }

    pub fn min_replicas(self) -> u32 {
        match self {
            Self::List | Self::Quorum => 0,
            Self::Classic => 1,
            Self::Stream => 2,
        }
    }

    /// Its signal has `sleep: Direct`, and leaves `sleepAfter` to the scale-down window.
    pub fn sleeps_directly(self) -> bool {
        self.min_replicas() > 0
    }

    /// Its HPA scales up by a percentage alone and so cannot leave zero, which would hide a direct wake that fails.
    pub fn needs_direct_wake(self) -> bool {
        self == Self::List
    }

    /// One linger and one window outlast the blind bound, so that a scale-down can fall due deep in an outage.
    pub fn linger_seconds(self) -> u64 {
        if self == Self::List { 12 } else { 3 }
    }

    pub fn scale_down_window_seconds(self) -> u64 {
        if self == Self::Classic { 12 } else { 0 }
    }
}
