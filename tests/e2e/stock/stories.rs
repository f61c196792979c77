//! What every setup has to do.

use std::time::{Duration, Instant};

use queuewake_lab::{Mode, ensure, eventually, steady};
use serde_json::json;
use tokio::time::sleep;

use super::app::{App, SLEEP_AFTER};
use crate::stage::resource;

/// The default of `lookAhead`.
const LOOK_AHEAD: Duration = Duration::from_secs(30);

pub async fn sleeps_wakes_and_passes_a_canary(app: &App<'_>) {
    let stage = &app.stage;
    app.run_first_job().await;
    let policy = json!({"hpa": "orders", "slo": "10m", "duration": "90s", "minWakes": 1, "maxBlindPercent": 50});
    stage.apply(resource("CanaryPolicy", "orders", policy)).await;
    await_canary(app, "Running").await;
    app.pass_doctor().await;
    app.hurry().await;
    stage.await_asleep("orders").await;

    let (sent, delay) =
        (Instant::now(), if app.can_delay() { LOOK_AHEAD + Duration::from_secs(4) } else { Duration::ZERO });
    app.send(delay).await;
    stage.await_replicas("orders", 1).await;
    assert!(sent.elapsed() >= delay.saturating_sub(LOOK_AHEAD), "woken {:?} after a delayed job", sent.elapsed());
    app.await_finished(2).await;
    stage.await_asleep("orders").await;
    await_canary(app, "Passed").await;
}

/// The broker falls silent while the last reading is 0 and the time to sleep is running.
pub async fn stays_up_while_blind(app: &App<'_>) {
    let stage = &app.stage;
    app.hurry().await;
    app.run_first_job().await;
    stage.await_depth("orders", 0).await;
    app.network(Mode::Silent).await;

    let outage = async {
        stage.await_state("orders", "Stale").await;
        let blind = Instant::now();
        sleep(SLEEP_AFTER).await;
        // queuewake cannot see this job, so only a worker that was kept can do it.
        app.send(Duration::ZERO).await;
        app.await_finished(2).await;
        blind.elapsed()
    };
    let outage = steady("the worker stays", outage, async || {
        ensure!(stage.replicas("orders").await == 1);
        Ok(())
    })
    .await;

    let back = Instant::now();
    app.network(Mode::Forward).await;
    stage.await_replicas("orders", 0).await;
    assert!(back.elapsed() >= outage, "slept {:?} after an outage of {outage:?}", back.elapsed());
}

async fn await_canary(app: &App<'_>, phase: &str) {
    eventually(&format!("the canary is {phase}"), async || {
        let status = app.stage.object("canarypolicies/orders").await["status"].take();
        ensure!(status["phase"] == phase, "{}: {} {}", status["phase"], status["message"], status["checks"]);
        Ok(())
    })
    .await;
}
