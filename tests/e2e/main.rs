//! The built binary against a real API server, HPA, Redis and RabbitMQ.

#![allow(clippy::unwrap_used, reason = "a helper of a test fails as the test does")]

mod admission;
mod ages;
mod api_retries;
mod apiserver;
mod apiserver_caller;
mod apiserver_lifecycle;
mod app;
mod brokers;
mod bullmq;
mod canary;
mod celery;
mod connecting;
mod dashboards;
mod doctor;
mod examples;
mod holds;
mod image;
mod import;
mod init;
mod install;
mod jobs;
mod kept_awake;
mod later_release;
mod limits;
mod ordinary;
mod plugin;
mod probe;
mod queue;
mod registration;
mod release;
mod replicas;
mod report;
mod resources;
mod runbooks;
mod scaling;
mod signals;
mod sleepers;
mod slow_reads;
mod stage;
mod status;
mod stock;
mod stuck;
mod timeline;
mod wakes;
