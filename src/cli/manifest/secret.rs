//! The values in a Secret's manifest.

use std::collections::BTreeMap;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use secrecy::SecretSlice;
use serde_json::Value;

/// Decodes as Go does, which skips the line breaks that `base64` writes.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    let engine = GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));
    engine.decode(text.replace(['\r', '\n'], "")).ok()
}

/// The data of a checked Secret. `stringData` wins over `data`, as on the API server.
pub fn data(secret: &Value) -> BTreeMap<String, SecretSlice<u8>> {
    let entries = |field: &str| {
        secret[field].as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)))
    };
    let encoded = entries("data").filter_map(|(key, text)| Some((key, from_base64(text)?)));
    let plain = entries("stringData").map(|(key, text)| (key, text.as_bytes().to_vec()));
    encoded.chain(plain).map(|(key, bytes)| (key.clone(), bytes.into())).collect()
}
