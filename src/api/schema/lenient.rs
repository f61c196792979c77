//! Reads a status that a later release wrote. An unknown value is dropped, and the rest of the object is kept.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(field: D) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(field)?).ok())
}

pub fn known_items<'de, D: Deserializer<'de>, T: DeserializeOwned>(field: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Value>::deserialize(field)?.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
}
