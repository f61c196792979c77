use std::io;

use super::*;

/// A certificate and its key, as PEM.
fn pair() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["broker".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

fn tls(ca: &str, certificate: Option<&str>, key: Option<&str>) -> Tls {
    Tls { ca: Some(ca.into()), certificate: certificate.map(Into::into), key: key.map(Into::into), server_name: None }
}

#[test]
fn pem_is_read_as_people_store_it() {
    let (certificate, key) = pair();
    let indented = |pem: &str| pem.lines().map(|line| format!("    {line} \n")).collect::<String>();
    let forms: [&dyn Fn(&str) -> String; 9] = [
        &|pem| pem.trim_end().to_owned(),
        &|pem| pem.replace('\n', "\r\n"),
        &|pem| format!("\u{feff}{pem}"),
        &|pem| format!("Bag Attributes\n    friendlyName: broker\n{pem}\n\n"),
        &|_| format!("{key}{certificate}"),
        &indented,
        &|pem| format!("\"{}\"", pem.replace('\n', "\\n")),
        &|pem| pem.replace('\n', " "),
        &|pem| pem.replace('\n', ""),
    ];
    for (index, form) in forms.iter().enumerate() {
        let config = tls(&form(&certificate), Some(&form(&certificate)), Some(&form(&key))).client_config();
        assert_eq!(config.map(|config| config.client_auth_cert_resolver.has_certs()), Ok(true), "form {index}");
    }
}

#[test]
fn unusable_settings_are_refused_by_field_and_without_their_text() {
    let ((certificate, key), (_, other_key)) = (pair(), pair());
    let (ca, ours) = (certificate.as_str(), Some(certificate.as_str()));
    let not_x509 = "-----BEGIN CERTIFICATE-----\nhunter2A\n-----END CERTIFICATE-----\n";
    let named = |name: &str| Tls { server_name: Some(name.into()), ..tls(ca, None, None) };
    for (tls, expected) in [
        (tls("", None, None), "tls.caFrom: holds no PEM"),
        (tls("LS0tLS1CRUdJTihunter2", None, None), "tls.caFrom: holds no PEM"),
        (tls(&ca[..200], None, None), "tls.caFrom: holds no PEM"),
        (tls(&key, None, None), "tls.caFrom: holds no PEM"),
        (tls(not_x509, None, None), "tls.caFrom: holds no valid X.509"),
        (tls(ca, ours, None), "tls: give both"),
        (tls(ca, None, Some(&key)), "tls: give both"),
        (tls(ca, Some("hunter2"), Some(&key)), "tls.certFrom: holds no PEM"),
        (tls(ca, Some(not_x509), Some(&key)), "tls.certFrom: holds no valid X.509"),
        (tls(ca, ours, ours), "tls.keyFrom: holds no PEM"),
        (tls(ca, ours, Some(&key.replace("PRIVATE", "ENCRYPTED PRIVATE"))), "tls.keyFrom: holds no PEM"),
        (tls(ca, ours, Some(&other_key)), "tls.keyFrom: is not the"),
        (named("hunter2:6379"), "tls.serverName"),
        (named("*.hunter2"), "tls.serverName"),
    ] {
        let message = tls.client_config().expect_err(expected).to_string();
        assert!(message.starts_with(expected) && !message.contains("hunter2"), "{expected}: {message}");
    }
    assert_eq!(named(" broker\n").server_name(), Ok(Some("broker".try_into().unwrap())));
}

#[test]
fn settings_compare_by_every_field_and_print_no_secret() {
    let base = tls("hunter1", Some("hunter2"), Some("hunter3"));
    assert_eq!(base, base.clone());
    for other in [
        Tls { ca: None, ..base.clone() },
        Tls { certificate: Some("x".into()), ..base.clone() },
        Tls { key: Some("x".into()), ..base.clone() },
        Tls { server_name: Some("x".into()), ..base.clone() },
    ] {
        assert_ne!(base, other);
    }
    assert!(!format!("{base:?}").contains("hunter"));
}

#[test]
fn a_failure_is_found_however_it_is_wrapped_and_its_words_do_not_move_with_the_clock() {
    #[derive(Debug, thiserror::Error)]
    #[error("request failed")]
    struct Outer(#[source] io::Error);

    let at = |seconds| UnixTime::since_unix_epoch(std::time::Duration::from_secs(seconds));
    let expired = |now| rustls::Error::from(CertificateError::ExpiredContext { time: at(now), not_after: at(1) });
    let bare = tls_failure(&expired(2), "broker:1").unwrap();
    assert!(
        bare.kind == ErrorKind::Tls && bare.message.starts_with("TLS to broker:1 failed: its certificate has expired")
    );
    let wrapped = Outer(io::Error::other(io::Error::other(expired(3))));
    assert_eq!(tls_failure(&wrapped, "broker:1"), Some(bare));
    assert_eq!(tls_failure(&Outer(io::ErrorKind::ConnectionReset.into()), "broker:1"), None);
}
