//! The demo's steps, each checked against the cluster and the brokers.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use queuewake_lab::{Mode, within};

use crate::canary;
use crate::stage::{LINGER, Queue, SCALE_DOWN_WINDOW, SYNC_PERIOD, Stage, View};
use crate::timeline::Timeline;

const MESSAGES: usize = 40;
const CANARY_MESSAGES: usize = 5;

/// Several times what the longest step takes.
pub const STEP_BOUND: Duration = Duration::from_secs(90);

pub async fn tell(stage: &Stage, timeline: &Timeline) -> Result<()> {
    let asleep = |view: &View| view.replicas == 0 && view.pods == 0 && view.state == "Fresh";
    let until = async |what, reached: &dyn Fn(&View) -> bool| {
        let outcome = try_join_all(Queue::ALL.map(|queue| reach(stage, queue, what, reached))).await;
        timeline.show(stage).await;
        outcome.map(drop)
    };

    timeline.heading("1. Both queues are empty, so the HPA takes their workers to zero.");
    until("the workers sleep", &asleep).await?;

    timeline.heading(format!("2. {MESSAGES} messages arrive on each broker. Workers wake and drain them."));
    for queue in Queue::ALL {
        stage.publish(queue, MESSAGES).await;
    }
    until("the workers wake", &|view| view.replicas > 0).await?;
    until("the queue is drained", &|view| view.messages == 0).await?;
    for queue in Queue::ALL {
        let wake = within(STEP_BOUND, "the wake is recorded", async || {
            let wake = stage.status(queue).await["wakes"][0].take();
            ensure!(wake["outcome"] == "Completed", "{wake}");
            Ok(wake)
        });
        timeline.wake(queue, &wake.await?);
    }

    timeline.heading("3. queuewake is cut off from both brokers. Unknown is not zero, so scale-down waits.");
    stage.set_links(Mode::Refuse).await;
    until("the signal is stale", &|view| view.state == "Stale").await?;
    try_join_all(Queue::ALL.map(|queue| hold(stage, timeline, queue))).await?;

    timeline
        .heading("4. The brokers are back. After a wait that makes up for the blind time, the workers sleep again.");
    stage.set_links(Mode::Forward).await;
    until("the signal recovers with its workers up", &|view| view.state == "Recovering" && view.replicas > 0).await?;
    until("the workers sleep again", &asleep).await?;

    let queue = canary::QUEUE;
    timeline.heading(format!(
        "5. A CanaryPolicy judges {}, while work wakes it {} times.",
        queue.name(),
        canary::WAKES
    ));
    canary::begin(stage, timeline).await?;
    for _ in 0..canary::WAKES {
        reach(stage, queue, "the worker sleeps", &asleep).await?;
        stage.publish(queue, CANARY_MESSAGES).await;
        reach(stage, queue, "the worker wakes", &|view| view.replicas > 0).await?;
    }
    canary::verdict(stage).await.map(drop)
}

async fn reach(stage: &Stage, queue: Queue, what: &str, reached: &dyn Fn(&View) -> bool) -> Result<()> {
    within(STEP_BOUND, &format!("{what} ({})", queue.name()), async || {
        let view = stage.view(queue).await;
        ensure!(reached(&view), "{view:?}");
        Ok(())
    })
    .await
}

/// Checks that the replicas outlast the time in which a reading of 0 would have taken them all.
async fn hold(stage: &Stage, timeline: &Timeline, queue: Queue) -> Result<()> {
    let (namespace, name) = (&stage.namespace, queue.name());
    let what = format!("the HPA of {name} is refused its metric");
    let refused = within(STEP_BOUND, &what, async || {
        let condition = namespace.hpa_condition(name, "ScalingActive").await.context("no condition")?;
        ensure!(condition.status == "False", "{condition:?}");
        Ok(condition.message.unwrap_or_default())
    });
    let message = refused.await?;
    let cause = message.split_once("metrics API: ").map_or(&*message, |(_, cause)| cause);
    timeline.line(format!("the HPA of {name} is told: {cause}"));

    let before = namespace.replicas(name).await;
    let syncs = (SCALE_DOWN_WINDOW + LINGER).div_duration_f32(SYNC_PERIOD) as usize + 2;
    namespace.hpa_syncs(name, syncs).await;
    let after = namespace.replicas(name).await;
    ensure!(after == before && after > 0, "{name} went from {before} to {after} replicas while its broker was cut off");
    timeline.line(format!("{name} still has {after} replicas after {syncs} HPA syncs, past its scale-down window"));
    Ok(())
}
