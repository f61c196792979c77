//! How Kubernetes spells names and labels, and which name a typo was meant to be.

/// A Jaro-Winkler similarity that admits a typo or a missing suffix, and no unrelated name.
const MIN_SIMILARITY: f64 = 0.8;
const MAX_OBJECT_NAME: usize = 253;
const MAX_WORD: usize = 63;

/// A DNS subdomain. Only such a name is safe in a URL's path, where the client puts it as it is.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= MAX_OBJECT_NAME && text.split('.').all(is_dns_part)
}

pub fn is_namespace(text: &str) -> bool {
    text.len() <= MAX_WORD && is_dns_part(text)
}

pub fn parse_object_name(text: &str) -> Result<String, &'static str> {
    if is_object_name(text) { Ok(text.into()) } else { Err("use lower-case letters, digits, '-' and '.'") }
}

pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    if is_namespace(text) { Ok(text.into()) } else { Err("use at most 63 lower-case letters, digits and '-'") }
}

pub fn is_label_key(text: &str) -> bool {
    text.split_once('/').map_or_else(|| is_word(text), |(domain, word)| is_object_name(domain) && is_word(word))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text)
}

/// The candidates whose name is close to any of those typed, the closest first.
pub fn close_to<T: Ord>(
    typed: &[impl AsRef<str>],
    candidates: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
) -> Vec<T> {
    let bounded = |text: &str| text.chars().take(MAX_OBJECT_NAME).collect::<String>().to_lowercase();
    let typed: Vec<_> = typed.iter().map(|text| bounded(text.as_ref())).collect();
    let similarity = |name: &str| typed.iter().map(|typed| strsim::jaro_winkler(typed, name)).fold(0.0, f64::max);
    let rated = candidates.into_iter().map(|candidate| (similarity(name(&candidate)), candidate));
    let mut close: Vec<_> = rated.filter(|(similarity, _)| *similarity >= MIN_SIMILARITY).collect();
    close.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    close.into_iter().map(|(_, candidate)| candidate).collect()
}

fn is_dns_part(text: &str) -> bool {
    has_alphanumeric_ends(text) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_word(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.len() <= MAX_WORD && has_alphanumeric_ends(text) && text.bytes().all(is_allowed)
}

fn has_alphanumeric_ends(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_object_name_is_what_the_crds_take_for_one(text in "[a0A._/-]{0,6}") {
            static RULE: std::sync::LazyLock<regex::Regex> =
                std::sync::LazyLock::new(|| regex::Regex::new(crate::api::schema::rules::OBJECT_NAME).unwrap());
            prop_assert_eq!(is_object_name(&text), RULE.is_match(&text));
        }
    }

    #[test]
    fn a_namespace_is_one_short_part() {
        let names = ["shop", "a.b", "shop-", &"a".repeat(63), &"a".repeat(64)];
        assert_eq!(names.map(is_namespace), [true, false, false, true, false]);
    }
}
