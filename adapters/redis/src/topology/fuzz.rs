//! Replies for the fuzz targets. They are written as JSON, which survives more edits than RESP's lengths do.

use redis::Value;
use serde_json::Value as Json;

pub fn reply(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Boolean(*flag),
        Json::Number(number) => number.as_i64().map_or(Value::Double(0.5), Value::Int),
        Json::String(text) => Value::BulkString(text.clone().into()),
        Json::Array(items) => Value::Array(items.iter().map(reply).collect()),
        Json::Object(fields) => Value::Map(
            fields.iter().map(|(key, value)| (Value::BulkString(key.clone().into()), reply(value))).collect(),
        ),
    }
}
