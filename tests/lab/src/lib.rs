//! Real servers on loopback, for tests, the demo and the benchmark.
//!
//! Each server has `start()`, for one of your own that ends when it is dropped, and `shared()`, for one that serves the
//! whole test process. Nothing outlives that process, however it ends.
//!
//! The lab panics when it cannot do as asked, with the cause and the end of the server's log. It returns a `Result` only
//! where a refusal may be what the caller wants to see.

mod adapter;
mod api_proxy;
mod cluster;
mod exit_watch;
mod hpa;
mod library;
mod names;
mod node;
mod pki;
mod port;
mod process;
mod programs;
mod prometheus;
mod proxy;
mod rabbitmq;
mod redis;
mod redis_cluster;
mod redis_release;
mod redis_sentinels;
mod redis_tls;
mod resource;
mod runtime;
mod scratch;
mod subtests;
mod usage;
mod wait;
mod worker;

pub use self::adapter::Adapter;
pub use self::api_proxy::{ApiProxy, Fault, ProxiedRequest};
pub use self::cluster::{Cluster, ClusterOptions, Kubectl, KubernetesRelease, Namespace, Version};
pub use self::hpa::{Hpa, MetricsApi};
pub use self::library::Library;
pub use self::names::unique;
pub use self::node::{PULL_DELAY, PULL_ERROR};
pub use self::pki::{Authority, Identity, Pki};
pub use self::port::Port;
pub use self::process::Process;
pub use self::programs::{example, released, server};
pub use self::prometheus::Prometheus;
pub use self::proxy::{Mode, Proxy};
pub use self::rabbitmq::{QueueType, RabbitMq, RabbitMqTls, Vhost};
pub use self::redis::Redis;
pub use self::redis_cluster::RedisCluster;
pub use self::redis_release::RedisRelease;
pub use self::redis_sentinels::{RedisSentinels, Sentinel};
pub use self::redis_tls::TlsRedis;
pub use self::resource::resource;
pub use self::runtime::Shared;
pub use self::scratch::scratch;
pub use self::subtests::Subtests;
pub use self::usage::Memory;
pub use self::wait::{LONG_TIMEOUT, eventually, eventually_eq, steady, with_long_timeout, within};
pub use self::worker::Worker;
pub use anyhow::{bail, ensure};
pub use nix::sys::signal::Signal;
