//! The settings of a broker's adapter.

/// Everything that is needed to reach a broker. Equal values can share connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Connection {
    Redis(queuewake_redis::Settings),
    RabbitMq(queuewake_rabbitmq::Settings),
}

impl Connection {
    pub fn hosts(&self) -> Vec<String> {
        match self {
            Self::Redis(settings) => settings.hosts(),
            Self::RabbitMq(settings) => settings.hosts(),
        }
    }

    pub fn has_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Redis(ours), Self::Redis(theirs)) => ours.has_same_place(theirs),
            (Self::RabbitMq(ours), Self::RabbitMq(theirs)) => ours.has_same_place(theirs),
            (Self::Redis(_) | Self::RabbitMq(_), _) => false,
        }
    }

    pub fn rename_hosts(&mut self, rename: impl FnMut(&str) -> Option<String>) {
        match self {
            Self::Redis(settings) => settings.rename_hosts(rename),
            Self::RabbitMq(settings) => settings.rename_hosts(rename),
        }
    }
}
