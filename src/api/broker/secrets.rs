//! Fields that hold a password or point to a Secret, and how their values are read.

use std::collections::BTreeMap;
use std::fmt;

use queuewake_core::{ErrorKind, SettingsError, trim_line_breaks};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::{Deserialize, Serialize};

use crate::api::schema::rules::{object_name, rule};

/// A URL or an address, which may hold a password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Url(#[schemars(length(max = 8192))] pub String);

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Url(..)")
    }
}

/// A value that is kept in a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    /// A key of a Secret in this namespace.
    pub secret_key_ref: SecretKeyRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = object_name("name", "Secret"))]
#[schemars(transform = rule(
    "self.key.matches('^[-._a-zA-Z0-9]+$')",
    "write a key of the Secret: letters, digits, '-', '_' and '.'",
).at("key"))]
pub struct SecretKeyRef {
    /// The Secret.
    #[schemars(length(max = 253))]
    pub name: String,
    /// The key in its data.
    #[schemars(length(max = 253))]
    pub key: String,
}

/// The data of a broker's Secrets, by name and key. A Secret that does not exist is absent.
pub type SecretValues = BTreeMap<String, BTreeMap<String, SecretSlice<u8>>>;

/// Where the values of `...From` fields come from.
#[derive(Clone, Copy)]
pub enum Resolver<'a> {
    Secrets(&'a SecretValues),
    /// Valid placeholders, to check a spec without its Secrets.
    Placeholders,
}

impl Resolver<'_> {
    /// The value of a field, if it is set. `field` is its path, for errors.
    pub fn value(self, field: &'static str, from: &Option<ValueFrom>) -> Result<Option<SecretString>, SettingsError> {
        self.resolve(field, from, "text")
    }

    /// A URL that is written out, or else the one in a Secret.
    pub fn url(
        self,
        inline: &Option<Url>,
        field: &'static str,
        from: &Option<ValueFrom>,
        placeholder: &str,
    ) -> Result<Option<SecretString>, SettingsError> {
        match inline {
            Some(url) => Ok(Some(url.0.as_str().into())),
            None => self.resolve(field, from, placeholder),
        }
    }

    pub fn resolve(
        self,
        field: &'static str,
        from: &Option<ValueFrom>,
        placeholder: &str,
    ) -> Result<Option<SecretString>, SettingsError> {
        let Some(from) = from else { return Ok(None) };
        match self {
            Self::Secrets(secrets) => secret_text(field, from, secrets).map(Some),
            Self::Placeholders => Ok(Some(placeholder.into())),
        }
    }
}

/// One value of a Secret, without the byte order mark and the final line break that editors and `echo` add.
/// Spaces stay, since a password may begin or end with one.
pub fn secret_text(
    field: &'static str,
    from: &ValueFrom,
    secrets: &SecretValues,
) -> Result<SecretString, SettingsError> {
    let (name, key) = (&from.secret_key_ref.name, &from.secret_key_ref.key);
    let problem = |problem: String| SettingsError { field, problem, kind: ErrorKind::Secret };
    let secret = secrets.get(name);
    let secret = secret.ok_or_else(|| problem(format!("Secret {name:?} is not in this namespace: create it")))?;
    let value = secret
        .get(key)
        .ok_or_else(|| problem(format!("Secret {name:?} has no key {key:?}: add it, or correct secretKeyRef.key")))?;
    let value = str::from_utf8(value.expose_secret())
        .map_err(|_| problem(format!("key {key:?} of Secret {name:?} is not UTF-8 text: store it again")))?;
    Ok(trim_line_breaks(value).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_loses_its_byte_order_mark_and_line_break_and_keeps_its_spaces() {
        let from = ValueFrom { secret_key_ref: SecretKeyRef { name: "login".into(), key: "password".into() } };
        for (stored, expected) in [("t\n", "t"), ("\u{feff}t\r\n", "t"), (" a b \n", " a b ")] {
            let secrets = [("login".into(), [("password".into(), stored.as_bytes().to_vec().into())].into())].into();
            assert_eq!(secret_text("passwordFrom", &from, &secrets).unwrap().expose_secret(), expected);
        }
    }
}
