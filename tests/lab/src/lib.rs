//! Real servers on loopback, for tests, the demo and the benchmark.
//!
//! Each server has `start()`, for one of your own that ends when it is dropped, and `shared()`, for one that serves the
//! whole test process. Nothing outlives that process, however it ends.
//!
//! The lab panics when it cannot do as asked, with the cause and the server's last words. It returns a `Result` only
//! where a refusal may be what the caller wants to see.

mod adapter;
mod api_proxy;
mod cluster;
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
mod usage;
mod wait;
mod worker;

pub use self::{
    adapter::Adapter,
    api_proxy::{ApiProxy, Fault, Seen},
    cluster::{Cluster, ClusterOptions, Kubectl, Namespace, Version},
    hpa::{Hpa, MetricsApi},
    library::Library,
    names::unique,
    node::{PULL_DELAY, PULL_ERROR},
    pki::{Authority, Identity, Pki},
    port::Port,
    process::Process,
    programs::{example, released, server},
    prometheus::Prometheus,
    proxy::{Mode, Proxy},
    rabbitmq::{QueueType, RabbitMq, RabbitMqTls, Vhost},
    redis::Redis,
    redis_cluster::RedisCluster,
    redis_release::RedisRelease,
    redis_sentinels::{RedisSentinels, Sentinel},
    redis_tls::TlsRedis,
    resource::resource,
    runtime::Shared,
    scratch::scratch,
    usage::Memory,
    wait::{PATIENCE, eventually, eventually_eq, steady, within},
    worker::Worker,
};
pub use anyhow::{bail, ensure};
pub use nix::sys::signal::Signal;
