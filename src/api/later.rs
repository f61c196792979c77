//! Reads a status that a later release wrote. A value that this one does not know costs that value, not the object.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(field: D) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(field)?).ok())
}

pub fn known_items<'de, D: Deserializer<'de>, T: DeserializeOwned>(field: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Value>::deserialize(field)?.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
}
