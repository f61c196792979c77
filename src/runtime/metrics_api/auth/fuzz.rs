use std::sync::LazyLock;

use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use queuewake_fuzz::Inputs;

use super::*;

static TRUST: LazyLock<Arc<Trust>> = LazyLock::new(|| {
    let data = [
        ("requestheader-username-headers", r#"["X-Remote-User", "X-Other-User"]"#),
        ("requestheader-uid-headers", r#"["X-Remote-Uid"]"#),
        ("requestheader-group-headers", r#"["X-Remote-Group"]"#),
        ("requestheader-extra-headers-prefix", r#"["X-Remote-Extra-"]"#),
    ];
    Arc::new(Trust::parse(data.map(|(key, value)| (key.into(), value.into())).into()).unwrap())
});

/// Each line is a header's name, `=`, and its value.
const INPUTS: Inputs = Inputs {
    examples: &[
        "X-Remote-User=alice\nx-remote-group=a,b\nx-remote-group=c\nx-remote-uid=7\nx-remote-extra-a%2Fb=c",
        "x-other-user=bob\nx-remote-user=\nx-remote-user=system:anonymous\nx-remote-group=system:unauthenticated",
        "authorization=Bearer abc\nx-remote-group=system:masters",
    ],
    words: "= , % %2f %ff x-remote-user= x-remote-group= x-remote-extra- system:authenticated bearer",
};

#[test]
fn fuzz_identity_headers() {
    INPUTS.check_bytes(|lines| {
        let header = |line: &[u8]| {
            let (name, value) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
            HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(&value[1..]).ok())
        };
        let sent: Vec<_> = lines.split(|&byte| byte == b'\n').filter_map(header).collect();
        let headers: HeaderMap = sent.iter().cloned().collect();
        assert_eq!(Peer::new(&[]).user(&TRUST, &headers), None, "only the aggregator's headers are believed");
        if let Some(token) = bearer_token(&headers) {
            let words = headers["authorization"].to_str().unwrap().trim_end();
            assert!(words[..7].eq_ignore_ascii_case("bearer ") && words[7..].trim_start() == token);
        }
        let mut user = TRUST.forwarded_user(&headers);
        for extra in user.iter_mut().map(|user| &mut user.extra) {
            extra.retain(|_, values| !values.is_empty());
            extra.values_mut().for_each(|values| values.sort());
        }
        assert_eq!(user, as_sent(&sent));
        user.is_some()
    });
}

/// The user whom the lines name, with no other group than the one for all who are known.
fn as_sent(sent: &[(HeaderName, HeaderValue)]) -> Option<User> {
    let (mut user, mut names, mut uids) = (User::default(), [None, None], Vec::new());
    for (name, value) in sent.iter().filter(|(_, value)| !value.is_empty()) {
        let Ok(value) = String::from_utf8(value.as_bytes().into()) else { continue };
        match (name.as_str(), name.as_str().strip_prefix("x-remote-extra-")) {
            ("x-remote-user", _) => _ = names[0].get_or_insert(value),
            ("x-other-user", _) => _ = names[1].get_or_insert(value),
            ("x-remote-uid", _) => uids.push(value),
            ("x-remote-group", _) => user.groups.push(value),
            (_, Some(key)) => {
                let values = user.extra.entry(percent_decode_str(key).decode_utf8_lossy().into()).or_default();
                values.push(value);
                values.sort();
            }
            _ => {}
        }
    }
    (user.username, user.uid) = (names.into_iter().flatten().next()?, uids.into_iter().next().unwrap_or_default());
    let has = |group: &str| user.groups.iter().any(|sent| sent == group);
    if user.username != "system:anonymous" && !has("system:unauthenticated") && !has("system:authenticated") {
        user.groups.push("system:authenticated".into());
    }
    Some(user)
}
