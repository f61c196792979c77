//! `doctor -f`, which needs no cluster.

use super::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples");

#[tokio::test]
async fn a_tier_in_a_file_is_judged_as_the_api_server_judges_it() {
    let example = crate::examples::example("jobs", &[("redis:6379", ([127, 0, 0, 1], 1).into())]);
    let with =
        |resources: &str| example.replacen(r#"limits: {nvidia.com/gpu: "2"}"#, &format!("limits: {{{resources}}}"), 1);
    assert!(names(&doctor(&["-f", "-"], &with("cpu: 4, nvidia.com/gpu: 2000m")).await).is_empty());
    for (resources, words) in [
        ("cpu: 3500m", "the limit of cpu for container main is under its request"),
        ("nvidia.com/gpu: 2500m", "nvidia.com/gpu for container main is fractional"),
        ("cpu: lots", "resources.limits.cpu"),
    ] {
        run(&["doctor", "-f", "-"], with(resources)).await.assert_refused(words);
    }
}

#[tokio::test]
async fn files_are_checked_with_no_cluster() {
    for entry in std::fs::read_dir(EXAMPLES).unwrap() {
        let path = entry.unwrap().path();
        let report = doctor(&["-f", path.to_str().unwrap()], "").await;
        assert!(names(&report).is_empty() && report["hpas"] == u8::from(!path.ends_with("jobs.yaml")), "{report}");
        assert!(report["unchecked"].to_string().contains("needs a cluster"), "{report}");
    }

    let broker = resource("QueueBroker", "redis", json!({"redis": {"url": "redis://:hunter2@127.0.0.1:1"}}));
    let source = json!({"redisList": {"keys": ["jobs"], "processingKeys": ["busy"]}});
    let signal = resource("QueueSignal", "orders", json!({"broker": "redis", "source": source}));
    let file = |objects: &[Value]| json!(objects).to_string();
    let (broker_and_signal, sound) = ([broker.clone(), signal.clone()], [worker("w"), hpa("w", "orders", 1)]);
    for (finding, _, objects) in miswritten() {
        let report = doctor(&["-f", "-"], &file(&[&broker_and_signal[..], &sound, &objects].concat())).await;
        assert_eq!(names(&report), [finding].into(), "{report}");
    }
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "hunter2"}});
    let from = json!({"secretKeyRef": {"name": "s", "key": "b"}});
    for (finding, objects) in [
        ("BrokerMissing", vec![broker.clone(), with(signal.clone(), "/spec/broker", json!("other"))]),
        ("SecretUnreadable", vec![with(broker.clone(), "/spec/redis/passwordFrom", from), signal.clone(), secret]),
        ("Pinned", vec![broker.clone(), with(signal.clone(), "/spec/pin", json!("Awake"))]),
        (
            "InFlightUnseen",
            vec![broker.clone(), with(signal.clone(), "/spec/source", json!({"redisSortedSet": {"key": "a"}}))],
        ),
        ("QueueNeverSeen", vec![broker.clone(), with(signal.clone(), "/spec/source/redisList/keys", json!(["Doc*"]))]),
        ("InFlightUnseen", vec![broker, with(signal.clone(), "/spec/source/redisList", json!({"keys": ["jobs"]}))]),
    ] {
        let input = file(&[&objects[..], &sound].concat());
        assert_eq!(names(&doctor(&["-f", "-"], &input).await), [finding].into());
        assert_eq!(doctor(&["-f", "-", "--ignore", finding], &input).await["ignored"], 1);
    }

    let plain = with(signal.clone(), "/spec/source/redisList", json!({"keys": ["jobs"]}));
    for (linger, grace, findings) in [("2m", 119, 1), ("2m", 120, 0), ("30s", 30, 0)] {
        let patient = with(worker("w"), "/spec/template/spec/terminationGracePeriodSeconds", json!(grace));
        let input = file(&[with(plain.clone(), "/spec/linger", json!(linger)), patient, sound[1].clone()]);
        assert_eq!(names(&doctor(&["-f", "-"], &input).await).len(), findings, "{linger} against {grace} s");
    }

    let amqp = resource("QueueBroker", "redis", json!({"rabbitmq": {"url": "amqp://127.0.0.1:1"}}));
    let by_pattern = with(signal, "/spec/source", json!({"rabbitmq": {"pattern": "^a"}}));
    let report = doctor(&["-f", "-"], &file(&[amqp, by_pattern])).await;
    assert_eq!(names(&report), ["InFlightUnseen", "PatternNeedsManagement"].into());
    let policy = resource("CanaryPolicy", "w", json!({"hpa": "w", "sloo": {}}));
    run(&["doctor", "-f", "-"], file(&[sound[1].clone(), policy])).await.assert_refused("sloo");

    let alone = doctor(&["-f", "-"], &file(&sound[1..])).await;
    assert!(names(&alone).is_empty() && alone["unchecked"].to_string().contains("holds no Deployment"), "{alone}");
    let escape = with(hpa("w", "orders", 1), "/spec/scaleTargetRef/name", json!("\u{1b}[2J"));
    let text = run(&["doctor", "-f", "-"], file(&[worker("w"), escape])).await.stdout;
    assert!(text.starts_with("TargetMissing  HorizontalPodAutoscaler default/w\n  cause: "), "{text}");
    assert!(!text.contains('\u{1b}'), "{text:?}");
    let malformed = with(hpa("w", "orders", 1), "/spec/maxReplicas", json!("hunter2"));
    run(&["doctor", "-f", "-"], file(&[malformed])).await.assert_refused("spec.maxReplicas has the wrong form");
    run(&["doctor", "-f", "-"], file(&sound[..1])).await.assert_refused("holds no QueueSignal");
    run(&["doctor", "-f", "-", "-A"], "").await.assert_refused("cannot be used with");
}
