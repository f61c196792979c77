//! Carries out a fault, mends it, and records when it held.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use queuewake_lab::{Mode, Process};
use tokio::time::sleep;

use crate::history::{Outage, Recorder};
use crate::plan::{Action, Fault, Step, Target};
use crate::queues::Broker;
use crate::replica;
use crate::stack::Stack;

/// Two round trips would fit in 3 s, and three would not.
const SLOW_ANSWER: Duration = Duration::from_millis(1200);

pub async fn inject(stack: &Stack, recorder: &Recorder, Step { fault, delay, lasts }: Step) {
    sleep(Duration::from_secs(delay)).await;
    recorder.say(format!("{fault}, for {lasts}s"));
    let (began, mut held) = (recorder.now(), (0.0, 0.0));
    let hold = async {
        held.0 = recorder.now();
        sleep(Duration::from_secs(lasts)).await;
        held.1 = recorder.now();
    };
    carry_out(stack, recorder, fault, hold).await;
    recorder.history().outages.push(Outage { fault, began, in_force: held.0, lifted: held.1, over: recorder.now() });
    recorder.say(format!("over: {fault}"));
}

async fn carry_out(
    stack: &Stack,
    recorder: &Recorder,
    Fault { target, action }: Fault,
    hold: impl Future<Output = ()>,
) {
    match (action, target) {
        (Action::CutOff { silently }, _) => {
            stack.network.set(target, if silently { Mode::Silent } else { Mode::Refuse }).await;
            hold.await;
            stack.network.set(target, Mode::Forward).await;
        }
        (Action::Slow, _) => {
            stack.network.set(target, Mode::Slow(SLOW_ANSWER)).await;
            hold.await;
            stack.network.set(target, Mode::Forward).await;
        }
        (Action::LargePayloads, _) => {
            stack.large_payloads.store(true, Relaxed);
            hold.await;
            stack.large_payloads.store(false, Relaxed);
        }
        (Action::Throttle, _) => {
            let waits = [Some(1), None, Some(3)];
            stack.api_proxy.rule(move |_, earlier| waits.get(earlier % 4).copied().map(queuewake_lab::Fault::Throttle));
            hold.await;
            stack.api_proxy.rule(|_, _| None);
        }
        (Action::Rotate, Target::Broker(broker)) => {
            let password = stack.change_password(broker).await;
            hold.await;
            stack.store_password(broker, &password).await;
        }
        (Action::Rotate, _) => unreachable!("the plan rotates only brokers' passwords"),

        (Action::Freeze, Target::Broker(Broker::Redis)) => freeze(stack.redis.lock().await.process(), hold).await,
        (Action::Freeze, Target::Broker(Broker::RabbitMq)) => freeze(stack.rabbitmq.lock().await.process(), hold).await,
        (Action::Freeze, Target::Replica(index)) => freeze(stack.replicas[index].lock().await.process(), hold).await,
        (Action::Freeze, Target::ApiServer) => freeze(stack.cluster.lock().await.api_server(), hold).await,

        (Action::Kill | Action::Restart, Target::Broker(Broker::Redis)) => {
            let mut redis = stack.redis.lock().await;
            end(redis.process(), action).await;
            hold.await;
            redis.restart().await;
        }
        (Action::Kill | Action::Restart, Target::Broker(Broker::RabbitMq)) => {
            let mut rabbitmq = stack.rabbitmq.lock().await;
            end(rabbitmq.process(), action).await;
            hold.await;
            rabbitmq.restart().await;
        }
        (Action::Kill | Action::Restart, Target::Replica(index)) => {
            let mut adapter = stack.replicas[index].lock().await;
            let unasked = adapter.process().exit_status();
            let status = end(adapter.process(), action).await;
            let failed = (action == Action::Restart && !status.success()).then_some(status);
            replica::record_life(recorder, index, &adapter, unasked.or(failed));
            // Its proxy would accept connections that a Service sends to the other replica.
            stack.network.set(target, Mode::Refuse).await;
            hold.await;
            stack.network.set(target, Mode::Forward).await;
            replica::revive(recorder, index, &mut adapter).await;
        }
        (Action::Kill | Action::Restart, Target::ApiServer) => {
            let mut cluster = stack.cluster.lock().await;
            end(cluster.api_server(), action).await;
            // The proxy for 429s would answer 502 where a dead server refuses.
            stack.network.set(target, Mode::Refuse).await;
            hold.await;
            stack.network.set(target, Mode::Forward).await;
            cluster.restart_api_server().await;
        }
    }
}

async fn freeze(process: &Process, hold: impl Future<Output = ()>) {
    process.pause();
    hold.await;
    process.resume();
}

async fn end(process: &Process, action: Action) -> std::process::ExitStatus {
    if action == Action::Kill { process.kill().await } else { process.terminate().await }
}
