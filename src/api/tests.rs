use kube::Resource;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;
use crate::cli::manifest::Validator;

/// A later release may add fields.
fn assert_kept(stored: &Value, opened: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_kept(value, &opened[name], &format!("{path}.{name}")));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(i, item)| assert_kept(item, &opened[i], &format!("{path}[{i}]")));
        }
        Value::Number(number) => assert_eq!(number.as_f64(), opened.as_f64(), "{path}"),
        _ => assert_eq!(stored, opened, "{path}"),
    }
}

fn opens_whole<K: Resource<DynamicType = ()> + JsonSchema + Serialize + DeserializeOwned>(all: &[Value]) {
    let kind = K::kind(&());
    let stored = all.iter().find(|object| object["kind"] == *kind).unwrap();
    assert_eq!(Validator::default().with::<K>().faults(stored), [""; 0]);
    assert_kept(stored, &serde_json::to_value(K::deserialize(stored).unwrap()).unwrap(), &kind);
}

/// The fixture is what an API server returned. It is never rewritten: a release that stores more gets a new file.
#[test]
fn stored_resources_are_still_valid_and_open_whole() {
    let all: Vec<Value> = serde_json::from_str(include_str!("stored-0.1.json")).unwrap();
    opens_whole::<QueueBroker>(&all);
    opens_whole::<QueueSignal>(&all);
    opens_whole::<CanaryPolicy>(&all);
    opens_whole::<JobWaker>(&all);
}

#[test]
fn every_resource_is_served_at_the_version_that_we_write() {
    for spec in super::definitions().into_iter().map(|definition| definition.spec) {
        assert_eq!(spec.group, super::GROUP);
        assert_eq!(format!("{}/{}", spec.group, spec.versions[0].name), super::API_VERSION);
    }
}
