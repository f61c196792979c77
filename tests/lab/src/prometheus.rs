use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Port, Process, runtime, scratch, server};

/// A real Prometheus.
#[derive(Debug)]
pub struct Prometheus {
    process: Process,
    port: Port,
    http: reqwest::Client,
    _folder: TempDir,
}

impl Prometheus {
    /// Starts a server of your own that scrapes `target` each second, under the job `lab`, and waits until it has.
    pub async fn start(target: SocketAddr) -> Self {
        Self::start_with(&[
            json!({"job_name": "lab", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}),
        ])
        .await
    }

    /// Starts a server of your own with these `scrape_configs`, and waits until it has scraped a target of each.
    pub async fn start_with(jobs: &[Value]) -> Self {
        let (port, folder) = (Port::reserve(), scratch("prometheus"));
        // The evaluation interval is also the step of a subquery, and a test is too short for the default minute.
        let configuration = json!({"global": {"evaluation_interval": "1s"}, "scrape_configs": jobs});
        let configuration = scratch::write(folder.path(), "prometheus.yaml", configuration.to_string());
        let mut command = Command::new(server("prometheus"));
        command.arg("--config.file").arg(configuration).arg("--storage.tsdb.path").arg(folder.path().join("data"));
        let process = Process::spawn("prometheus", command.arg(format!("--web.listen-address={}", port.address())));
        let prometheus = Self { process, port, http: runtime::http(), _folder: folder };
        let scraped = async || {
            let up = prometheus.get("query", &[("query", "max by (job) (up) == 1")]).await?;
            ensure!(up["result"].as_array().map(Vec::len) == Some(jobs.len()), "only these are up: {up}");
            Ok(())
        };
        prometheus.process.ready(scraped).await;
        prometheus
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// The `data` of a path under `/api/v1/`, such as `query`, or the server's error.
    pub async fn get(&self, path: &str, parameters: &[(&str, &str)]) -> anyhow::Result<Value> {
        let response = self.http.get(format!("{}/api/v1/{path}", self.url())).query(parameters).send().await?;
        let mut reply: Value = response.json().await.context("Prometheus sent no JSON")?;
        ensure!(reply["status"] == "success", "{}", reply["error"]);
        Ok(reply["data"].take())
    }
}
