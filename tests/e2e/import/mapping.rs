//! What is written, named and refused. No server is needed.

use queuewake_lab::Worker;

use super::*;
use crate::stage::resource;

#[tokio::test]
async fn settings_are_mapped_and_the_rest_is_named() {
    let sentinel = json!({"hosts": "a, b", "ports": "1, 2", "sentinelMaster": "main", "listName": "010",
        "databaseIndex": "3", "passwordFromEnv": "APP_PASS", "sentinelPassword": "hunter2", "enableTLS": "true",
        "unsafeSsl": "true", "activationListLength": "4", "colour": "hunter2", "password:hunter2": null,
        "hunter2": null});
    let spec = json!({"fallback": {"replicas": 2}, "idleReplicaCount": 0, "minReplicaCount": 2, "surprise": 1,
        "pollingInterval": 600, "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleUp": {"tolerance": 0.1,
        "stabilizationWindowSeconds": 60, "policies": [{"type": "Percent", "value": 100, "periodSeconds": 15}]}}}}});
    let mut worker = Worker::idle("list").manifest();
    worker["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"prefix": "APP_", "secretRef": {"name": "app"}}]);
    let stream = json!({"addresses": "a:1,b:2", "stream": "s", "consumerGroup": "g"});
    let mut stream =
        authenticated(scaled("stream", "redis-cluster-streams", stream, json!({})), "ClusterTriggerAuthentication");
    let cpu = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}});
    stream["spec"]["triggers"].as_array_mut().unwrap().push(cpu);
    stream["metadata"]["annotations"] = json!({"autoscaling.keda.sh/paused-replicas": "0"});
    let login = json!({"secretTargetRef": [
        {"parameter": "password", "name": "shared", "key": "p"}, {"parameter": "token", "name": "shared", "key": "t"}]});
    let input = [
        scaled("list", "redis-sentinel", sentinel, spec),
        worker,
        secret("app", json!({"PASS": "hunter2"})),
        stream,
        keda("ClusterTriggerAuthentication", "login", login),
        keda("TriggerAuthentication", "spare", json!({})),
    ];
    let outcome = import(&input, &["-n", "shop"], 0).await;
    assert_names(
        &outcome,
        &["unsafeSsl", "activationListLength", "colour", "fallback", "idleReplicaCount", "surprise"],
    );
    assert_names(&outcome, &["copy Secret keda/shared", "token", "cpu", "spare", "pollingInterval"]);
    assert_names(
        &outcome,
        &["now sleep: Direct", "a percentage of zero", "the scaleUp window", "a host without a dot"],
    );
    let all = objects(&outcome);
    assert!(all.iter().all(|object| object["metadata"]["namespace"] == "shop"));
    let specs: Vec<_> = all.iter().map(|object| &object["spec"]).collect();
    let sentinel = json!({"master": "main", "addresses": ["a:1", "b:2"], "passwordFrom": from("list-queuewake", "sentinelPassword")});
    let redis = json!({"sentinel": sentinel, "database": 3, "tls": {}, "passwordFrom": from("app", "PASS")});
    assert_eq!(*specs[0], json!({"redis": redis, "pollInterval": "15s"}));
    let source = json!({"redisList": {"keys": ["010"], "anyType": true}});
    assert_eq!(
        *specs[1],
        json!({"broker": "list", "source": source, "wake": "Always", "linger": "30s",
        "sleep": "Direct", "sleepAfter": "270s"})
    );
    assert_eq!([&specs[2]["minReplicas"], &specs[2]["maxReplicas"]], [2, 100]);
    assert_eq!(specs[2]["metrics"][0]["external"]["target"]["averageValue"], "5");
    assert_eq!(
        specs[3]["redis"],
        json!({"cluster": {"addresses": ["a:1", "b:2"]}, "passwordFrom": from("shared", "p")})
    );
    assert_eq!(specs[4]["pin"], "Asleep");
    assert_eq!(specs[5]["metrics"][1]["resource"]["target"]["averageUtilization"], 60);
    let as_json = run(&["import", "keda", "-f", "-", "-n", "shop", "-o", "json"], json!(input).to_string()).await;
    assert_eq!(serde_json::from_str::<Value>(&as_json.stdout).unwrap()["items"], json!(all));
}

#[tokio::test]
async fn what_cannot_be_converted_is_named_and_the_rest_is_printed() {
    let list = |name, spec| scaled(name, "redis", json!({"address": "redis:6379", "listName": "jobs"}), spec);
    let plain = |name, kind, metadata| scaled(name, kind, metadata, json!({}));
    let cron = |name, start, zone| {
        let metadata = json!({"start": start, "end": "0 9 * * *", "timezone": zone, "desiredReplicas": "1"});
        with_trigger(list(name, json!({})), "cron", metadata)
    };
    let pattern =
        |name, text| plain(name, "rabbitmq", json!({"host": "http://h", "queueName": text, "useRegex": "true"}));
    let typo = json!({"advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDwn": {}}}}});
    let behavior = json!({"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}});
    let refused = [
        (list("m", json!({"advanced": {"horizontalPodAutoscalerConfig": behavior}})), "nothing would wake it"),
        (plain("a", "kafka", json!({})), "kafka has no equivalent"),
        (cron("n", "0 8 1 * *", "UTC"), "no dates or months"),
        (cron("o", "0 8 * * *", "Europe/Berlinn"), "is no time zone"),
        (pattern("p", "^(?!dead)"), "look-around"),
        (pattern("q", "[a-z&&b]"), "would match other queues"),
        (
            plain("r", "rabbitmq", json!({"queueName": "q", "host": "amqp://h", "mode": "MessageRate", "value": "1"})),
            "mode: it needs an http host",
        ),
        (plain("s", "redis", json!({"listName": "jobs:*", "address": "h:1"})), "names are not patterns"),
        (plain("b", "rabbitmq", json!({"mode": "PublishedToDeliveredRatio"})), "Ratio has no equivalent"),
        (plain("c", "rabbitmq", json!({"queueName": "q", "host": "amqp://u:1/hunter2@h"})), "percent-encoded"),
        (plain("d", "redis", json!({"listName": "q", "address": "u:hunter2@h:1"})), "as host:port"),
        (plain("e", "redis", json!({"listName": "q", "addressFromEnv": "A"})), "add Deployment e to the input"),
        (list("g", json!({"advanced": {"scalingModifiers": {"formula": "a"}}})), "formulas have no equivalent"),
        (authenticated(list("h", json!({})), "TriggerAuthentication"), "hashiCorpVault"),
        (list("i", json!({"maxReplicaCount": -1})), "maxReplicaCount: write a whole number"),
        (list("j", typo), "scaleDwn"),
        (list("good", json!({})), "an earlier ScaledObject"),
        (keda("ScaledObject", "k", json!([])), "spec: write a mapping"),
        (keda("ScaledJob", "l", json!({})), "cannot start Jobs"),
    ];
    let mut input =
        vec![list("good", json!({})), keda("TriggerAuthentication", "login", json!({"hashiCorpVault": {}}))];
    input.extend(refused.iter().map(|(object, _)| object.clone()));
    let outcome = import(&input, &[], 1).await;
    assert_names(&outcome, &refused.map(|(_, words)| words));
    let names: Vec<_> = objects(&outcome).iter().map(|object| object["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["good"; 3]);
    run(&["import", "keda", "-f", "-"], "").await.assert_refused("no ScaledObject");
}

#[tokio::test]
async fn usual_imports_pass_doctor_in_either_mode() {
    let list = |key| json!({"address": "redis.shop:6379", "listName": key});
    let amqp = json!({"host": "amqp://rabbit.shop", "queueName": "q", "mode": "QueueLength", "value": "5"});
    let rate = json!({"host": "http://rabbit.shop/v", "queueName": "q", "mode": "DeliverGetRate", "value": "5"});
    let behavior = json!({"behavior": {"scaleDown": {"stabilizationWindowSeconds": 30}}});
    let mut with_cpu = with_trigger(scaled("a", "redis", list("jobs"), json!({})), "cpu", json!({"value": "60"}));
    with_cpu["spec"]["triggers"][1]["metricType"] = json!("Utilization");
    let mut worker = Worker::idle("a").manifest();
    worker["spec"].as_object_mut().unwrap().remove("replicas");
    worker["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(30);
    for object in [
        scaled("a", "redis", list("jobs"), json!({})),
        scaled("a", "redis", list("bull:jobs:wait"), json!({"cooldownPeriod": 60, "pollingInterval": 5})),
        scaled("a", "rabbitmq", amqp.clone(), json!({"cooldownPeriod": 10})),
        scaled("a", "rabbitmq", amqp.clone(), json!({"minReplicaCount": 1})),
        scaled("a", "rabbitmq", amqp, json!({"advanced": {"horizontalPodAutoscalerConfig": behavior}})),
        scaled("a", "rabbitmq", rate, json!({"idleReplicaCount": 0, "minReplicaCount": 2})),
        with_cpu,
    ] {
        for flags in [&[][..], &["--sleep", "direct"]] {
            let mut output = objects(&import(std::slice::from_ref(&object), flags, 0).await);
            output.push(worker.clone());
            let report = run(&["doctor", "-f", "-"], json!(output).to_string()).await;
            assert_eq!(report.code, Some(0), "{object} {flags:?}: {report:?}");
        }
    }
}

#[tokio::test]
async fn a_login_is_sought_where_keda_sought_it() {
    let mut worker = Worker::idle("a").manifest();
    worker["spec"]["template"]["spec"]["containers"] = json!([
        {"name": "first", "env": [{"name": "PASS", "valueFrom": from("first", "p")}]},
        {"name": "second", "env": [{"name": "PASS", "valueFrom": from("second", "p")}]},
    ]);
    let by_env = keda("TriggerAuthentication", "login", json!({"env": [{"parameter": "password", "name": "PASS"}]}));
    for (mut metadata, authentication, password) in [
        (json!({"passwordFromEnv": "PASS"}), login(&[]), from("second", "p")),
        (json!({}), by_env, from("first", "p")),
        (json!({"passwordFromEnv": "UNSET", "username": "u"}), login(&[]), Value::Null),
        (json!({}), login(&["password"]), Value::Null),
    ] {
        (metadata["address"], metadata["listName"]) = (json!("redis.shop:6379"), json!("jobs"));
        let mut object = authenticated(scaled("a", "redis", metadata, json!({})), "TriggerAuthentication");
        object["spec"]["scaleTargetRef"]["envSourceContainerName"] = json!("second");
        let input = [object, authentication, worker.clone(), secret("broker", json!({"other": "hunter2"}))];
        let outcome = import(&input, &[], 0).await;
        let redis = &specs(&outcome, "QueueBroker")[0]["redis"];
        assert_eq!([&redis["passwordFrom"], &redis["usernameFrom"]], [&password, &Value::Null]);
        assert_eq!(outcome.stderr.contains("is empty, or not set"), password.is_null(), "{outcome:?}");
    }
}

#[tokio::test]
async fn only_triggers_with_the_same_login_share_a_broker() {
    let trigger = |queue, password| json!({"host": format!("amqp://u:{password}@rabbit.shop"), "queueName": queue});
    let mut object = scaled("a", "rabbitmq", trigger("x", "hunter2"), json!({}));
    object =
        with_trigger(with_trigger(object, "rabbitmq", trigger("y", "hunter22")), "rabbitmq", trigger("z", "hunter2"));
    let outcome = import(&[object], &[], 0).await;
    let brokers: Vec<_> = specs(&outcome, "QueueSignal").iter().map(|signal| signal["broker"].clone()).collect();
    assert_eq!(brokers, ["a-0", "a-1", "a-0"]);
    assert_names(&outcome, &["a-queuewake with the key password in", "a-queuewake with the key password-2 in"]);
}

#[tokio::test]
async fn what_could_never_be_read_fails_in_import_and_in_doctor() {
    let broker = resource("QueueBroker", "b", json!({"rabbitmq": {"managementUrl": "http://rabbit.shop"}}));
    for (source, words) in [
        (json!({"rabbitmq": {"pattern": "*.orders"}}), "spec.source.rabbitmq.pattern: repetition operator"),
        (json!({"rabbitmq": {"queues": ["a\nb"]}}), "holds a line break"),
        (json!({"redisList": {"keys": ["a"]}}), "it reads redis, and its QueueBroker is rabbitmq"),
    ] {
        let signal = resource("QueueSignal", "s", json!({"broker": "b", "source": source}));
        run(&["doctor", "-f", "-"], json!([broker, signal]).to_string()).await.assert_refused(words);
    }
    let object = authenticated(scaled("a", "rabbitmq", json!({"queueName": "q"}), json!({})), "TriggerAuthentication");
    for (stored, words) in [
        (json!({"host": "amqp://u:hunter2@rabbit.shop/v/"}), "its QueueBroker could never be read"),
        (
            json!({"host": "amqps://h", "tls": "enable", "cert": "c", "key": "k", "keyPassword": "hunter2"}),
            "without a passphrase",
        ),
    ] {
        let parameters: Vec<_> = stored.as_object().unwrap().keys().map(String::as_str).collect();
        assert_names(
            &import(&[object.clone(), login(&parameters), secret("broker", stored.clone())], &[], 1).await,
            &[words],
        );
    }
}
