//! What the demo prints.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::stage::{Queue, Stage, View};

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// A count of messages that merely moves is shown no more often than this.
const COUNT_EVERY: Duration = Duration::from_secs(1);

pub struct Timeline {
    start: Instant,
    shown: RefCell<HashMap<&'static str, (View, Instant)>>,
}

impl Timeline {
    pub fn start() -> Self {
        Self { start: Instant::now(), shown: RefCell::default() }
    }

    pub fn heading(&self, text: impl Display) {
        println!("\n{text}");
    }

    pub fn line(&self, text: impl Display) {
        println!("{:>7.1}s  {text}", self.start.elapsed().as_secs_f32());
    }

    /// Shows a record from a signal's `status.wakes`, step by step.
    pub fn wake(&self, queue: Queue, wake: &Value) {
        self.line(format!("{} {}", queue.name(), wake["summary"].as_str().unwrap_or_default()));
        let steps = wake["timeline"].as_object().into_iter().flatten();
        let mut steps: Vec<_> = steps.filter_map(|(name, at)| Some((at.as_f64()?, name.as_str()))).collect();
        steps.push((0.0, "replicasRaised"));
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (at, name) in &steps {
            println!("{:>19.1} ms  {name}", (at - steps[0].0) * 1000.0);
        }
    }

    /// Shows changes for ever.
    pub async fn follow(&self, stage: &Stage) -> Infallible {
        loop {
            self.show(stage).await;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Shows a line for each queue that has changed.
    pub async fn show(&self, stage: &Stage) {
        for queue in Queue::ALL {
            let looked = Instant::now();
            let view = stage.view(queue).await;
            let mut shown = self.shown.borrow_mut();
            if shown.get(queue.name()).is_some_and(|(last, at)| looked < *at || !is_news(&view, last, at.elapsed())) {
                continue;
            }
            let View { messages, state, replicas, pods } = &view;
            let (name, broker, bar) = (queue.name(), queue.broker(), "#".repeat(*pods));
            let row = format!(
                "{name} on {broker:<8}  messages {messages:>2}  {state:<10}  replicas {replicas}  pods {pods} {bar}"
            );
            self.line(row.trim_end());
            shown.insert(name, (view, Instant::now()));
        }
    }
}

fn is_news(view: &View, last: &View, since: Duration) -> bool {
    let only_the_count = View { messages: last.messages, ..view.clone() } == *last;
    view != last && (!only_the_count || since >= COUNT_EVERY || view.messages == 0 || last.messages == 0)
}
