//! Settings that were written out, and that a QueueBroker takes only from a Secret.

use serde_json::{Map, Value, json};

use super::fields::Notes;

/// The settings that may be printed.
const PRINTABLE: [&str; 4] = ["username", "sentinelUsername", "host", "port"];

/// Those of one workload. Equal values get one key, so that triggers on one broker come out equal.
pub struct InlineValues {
    workload: String,
    values: Vec<InlineValue>,
}

/// It has no `Debug`, because it may be a password.
struct InlineValue {
    setting: String,
    key: String,
    text: String,
}

impl InlineValues {
    pub fn new(workload: String) -> Self {
        Self { workload, values: Vec::new() }
    }

    /// The Secret and the key that are to hold a value.
    pub fn place(&mut self, setting: &str, text: &str, path: &str, notes: &mut Notes) -> (String, String) {
        let is_printable = PRINTABLE.contains(&setting);
        let secret = self.secret_name(is_printable);
        let earlier = || self.values.iter().filter(|value| value.setting == setting);
        if let Some(same) = earlier().find(|value| value.text == text) {
            return (secret, same.key.clone());
        }
        let key = match earlier().count() {
            0 => setting.to_owned(),
            count => format!("{setting}-{}", count + 1),
        };
        if !is_printable {
            notes.push(format!(
                "{path}: the {setting} is not printed, and has no Secret key of its own: \
                 create Secret {secret} with the key {key} in the workload's namespace"
            ));
        }
        self.values.push(InlineValue { setting: setting.into(), key: key.clone(), text: text.into() });
        (secret, key)
    }

    pub fn printed_secret(&self) -> Option<Value> {
        let printable = self.values.iter().filter(|value| PRINTABLE.contains(&value.setting.as_str()));
        let data: Map<_, _> = printable.map(|value| (value.key.clone(), json!(value.text))).collect();
        let metadata = json!({"name": self.secret_name(true)});
        (!data.is_empty())
            .then(|| json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
    }

    fn secret_name(&self, is_printed: bool) -> String {
        format!("{}-queuewake{}", self.workload, if is_printed { "-user" } else { "" })
    }
}
