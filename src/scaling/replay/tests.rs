use super::run::{Scaling, run};
use super::traffic::*;

#[test]
fn explore() {
    let mut traces = Vec::new();
    for source in [Source::Stream, Source::RabbitMq, Source::UnlimitedPrefetch, Source::List, Source::BareList] {
        for (job_seconds, concurrency, cold_start) in [(0.01, 1, 60), (1.0, 1, 15), (1.0, 1, 60), (1.0, 10, 15), (20.0, 1, 15), (20.0, 10, 60), (600.0, 1, 15), (600.0, 10, 15)] {
            let seconds = if job_seconds < 0.1 { 2400 } else if job_seconds > 100.0 { 4 * HOUR } else { HOUR };
            traces.push(Trace { source, job_seconds, concurrency, cold_start, seconds, ..Trace::steady() });
        }
        for trace in [Trace::bursts(), Trace::batches(), Trace::slow_down(), Trace::outage(), Trace { name: "bottleneck", trouble: Trouble::Bottleneck(1800..5400, 2.0), ..Trace::steady() }, Trace { name: "faster", load: |_| 11.0, trouble: Trouble::Slower(1800, 0.3), ..Trace::steady() }] {
            traces.push(Trace { source, ..trace });
        }
    }
    let filter = std::env::var("ONLY").unwrap_or_default();
    for trace in traces {
        let title = format!("{:?} {} {}s c{} cs{}", trace.source, trace.name, trace.job_seconds, trace.concurrency, trace.cold_start);
        if !title.contains(&filter) { continue; }
        let it = run(&trace, &trace.jobs(), Scaling::MaxWait);
        let chunk = trace.seconds as usize / if filter.is_empty() { 24 } else { 120 };
        let shape: Vec<_> = it.replicas.chunks(chunk).zip(it.not_draining.chunks(chunk)).map(|(c, n)| format!("{}{}", c.iter().max().unwrap(), if n.iter().any(Option::is_some) { "!" } else { "" })).collect();
        println!("{title:<38} mean {:.1} p95 {:.0}: {}", it.pod_seconds as f64 / trace.seconds as f64, it.p95_wait, shape.join(" "));
    }
}
