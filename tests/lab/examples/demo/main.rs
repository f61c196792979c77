//! Shows a real HPA taking real workers to zero and back, holding them while the brokers are cut off, and a
//! canary's verdict on them.

mod canary;
mod stage;
mod story;
mod timeline;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use queuewake_lab::{example, server, with_long_timeout};

use crate::stage::Stage;
use crate::timeline::Timeline;

#[derive(Parser)]
#[command(about = "Shows a real HPA taking real workers to zero and back")]
struct Arguments {
    /// Leave the cluster up afterwards, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// The queuewake to run [default: the one built with this program]
    #[arg(long)]
    queuewake: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let queuewake = arguments.queuewake.unwrap_or_else(|| example("demo").with_file_name("../queuewake"));
    println!("\n{}", stage::introduction());
    let timeline = Timeline::start();
    let stage = with_long_timeout(Stage::set(&queuewake, &timeline)).await;

    let outcome = tokio::select! {
        outcome = story::tell(&stage, &timeline) => outcome,
        never = timeline.follow(&stage) => match never {},
    };
    let outcome = match outcome {
        Ok(()) => canary::report(&stage, &timeline, &queuewake).await,
        failed => failed,
    };
    if let Err(error) = &outcome {
        eprintln!("\nqueuewake's log:\n{}\nThe demo failed: {error:#}", stage.adapter.logs());
    }
    if arguments.keep {
        explain_access(&stage);
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            never = timeline.follow(&stage) => match never {},
        }
    }
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn explain_access(stage: &Stage) {
    let (kubectl, redis_cli) = (server("kubectl"), server("redis-cli"));
    let (namespace, redis_port) = (stage.namespace.name(), stage.redis.address().port());
    println!(
        "
The cluster stays up, and the timeline goes on, until you press Ctrl-C. In another terminal:

  export KUBECONFIG='{kubeconfig}'
  alias kubectl=\"'{kubectl}'\"
  kubectl -n {namespace} get queuesignals,canarypolicies,hpa,pods
  '{redis_cli}' -p {redis_port} LPUSH emails 'hello work=10s'

At zero replicas the HPA shows a huge negative number under TARGETS. That is a display fault in Kubernetes.
queuewake's own metrics are at http://{metrics}/metrics.
RabbitMQ's console is at {console} (guest, guest).
",
        kubeconfig = stage.cluster.kubeconfig().display(),
        kubectl = kubectl.display(),
        redis_cli = redis_cli.display(),
        metrics = stage.adapter.metrics_address(),
        console = stage.rabbitmq.management_url(),
    );
}
