//! A queue and its pods, a second at a time. A pod that is stopped finishes its jobs, and is paid for meanwhile.

use std::time::Duration;

use queuewake_core::{Count, Counter, Flow, QueueSample, Sample};

use super::traffic::{Job, Source, Trace};
use crate::scaling::sizing::Pods;

struct Pod {
    starts_at: u32,
    is_stopping: bool,
    /// For each job that it can run at once, when that slot is free.
    free_at: Vec<f64>,
}

pub struct Workers<'a> {
    trace: &'a Trace,
    jobs: &'a [Job],
    pods: Vec<Pod>,
    /// How many jobs have arrived by now, and had by each of the seconds before.
    arrived: Vec<usize>,
    /// The wait of each job that has been started.
    pub waits: Vec<f64>,
    pub pod_seconds: u64,
}

impl<'a> Workers<'a> {
    pub fn new(trace: &'a Trace, jobs: &'a [Job]) -> Self {
        Self { trace, jobs, pods: Vec::new(), arrived: vec![0], waits: Vec::new(), pod_seconds: 0 }
    }

    pub fn now(&self) -> u32 {
        self.arrived.len() as u32 - 1
    }

    pub fn pods(&self) -> Pods {
        let count = |such: &dyn Fn(&Pod) -> bool| self.pods.iter().filter(|pod| such(pod)).count() as u32;
        Pods {
            replicas: count(&|pod| !pod.is_stopping),
            ready: count(&|pod| !pod.is_stopping && pod.starts_at < self.now()),
            stopping: count(&|pod| pod.is_stopping),
            crashing: 0,
        }
    }

    /// Idle pods are stopped first, and among those the newest.
    pub fn scale(&mut self, replicas: u32) {
        let now = self.now();
        for _ in self.pods().replicas..replicas {
            let starts_at = now + self.trace.cold_start;
            let free_at = vec![f64::from(starts_at); self.trace.concurrency as usize];
            self.pods.push(Pod { starts_at, is_stopping: false, free_at });
        }
        for _ in replicas..self.pods().replicas {
            let staying = self.pods.iter_mut().filter(|pod| !pod.is_stopping);
            staying.max_by_key(|pod| (pod.running(now) == 0, pod.starts_at)).unwrap().is_stopping = true;
        }
    }

    pub fn run_a_second(&mut self) {
        let second = self.now();
        let (start, end) = (f64::from(second), f64::from(second + 1));
        self.pods.retain(|pod| !pod.is_stopping || pod.running(second) > 0);
        self.pod_seconds += self.pods.len() as u64;
        let arrived = self.jobs.partition_point(|job| job.arrives < end);
        self.arrived.push(arrived);

        let started = self.pods.iter().filter(|pod| pod.starts_at <= second).count();
        let speed = self.trace.speed(second, started);
        let mut slots = Vec::new();
        for pod in self.pods.iter_mut().filter(|pod| pod.starts_at <= second) {
            for free_at in &mut pod.free_at {
                if speed == 0.0 && *free_at > start {
                    *free_at += 1.0;
                }
                if !pod.is_stopping {
                    slots.push(free_at);
                }
            }
        }
        for job in &self.jobs[self.waits.len()..arrived] {
            let Some(slot) = slots.iter_mut().min_by(|a, b| a.total_cmp(b)).filter(|slot| ***slot < end) else { break };
            let begins = slot.max(job.arrives).max(start);
            **slot = if speed == 0.0 { end + job.seconds } else { begins + job.seconds / speed };
            self.waits.push(begins - job.arrives);
        }
    }

    /// The waits of the jobs that were never started count too.
    pub fn all_waits(mut self) -> Vec<f64> {
        let now = f64::from(self.now());
        self.waits.extend(self.jobs[self.waits.len()..].iter().map(|job| now - job.arrives));
        self.waits
    }

    pub fn sample(&self) -> Sample {
        let now = self.now() as usize;
        let (arrived, started) = (self.arrived[now], self.waits.len());
        let ready = (arrived - started) as u64;
        let running: u64 = self.pods.iter().map(|pod| pod.running(self.now())).sum();
        let mut queue = QueueSample {
            ready,
            in_flight: Count::exactly(running),
            head: (ready > 0).then_some(started as u64),
            flow: Flow { arrived: Some(Counter::live(arrived as u64)), ..Flow::default() },
            ..QueueSample::default()
        };
        let source = self.trace.source;
        match source {
            Source::Stream => {}
            Source::RabbitMq | Source::UnlimitedPrefetch => {
                let value = self.arrived[now - now % 5] as u64;
                queue.flow.arrived = Some(Counter { value, lag: Duration::from_secs(6) });
                queue.head = None;
            }
            Source::List | Source::BareList => {
                let before = self.arrived[now.saturating_sub(1)];
                queue.flow.misses_arrivals = started >= before && arrived > before;
            }
        }
        if source == Source::UnlimitedPrefetch && self.pods().ready > 0 {
            (queue.ready, queue.in_flight) = (0, Count::exactly(ready + running));
        }
        queue.prefetch_limit = (source == Source::UnlimitedPrefetch).then_some(u64::MAX);
        match source {
            Source::List => {}
            Source::BareList => queue.in_flight = Count::UNSEEN,
            _ => queue.prefetched = Some(Count::between(0, queue.in_flight.least())),
        }
        Sample { queues: vec![queue], ..Sample::default() }
    }
}

impl Pod {
    fn running(&self, now: u32) -> u64 {
        if self.starts_at >= now {
            return 0;
        }
        self.free_at.iter().filter(|free_at| **free_at > f64::from(now)).count() as u64
    }
}
