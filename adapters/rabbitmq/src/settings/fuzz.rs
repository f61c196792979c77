use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use queuewake_fuzz::Inputs;

use super::*;

const INPUTS: Inputs = Inputs {
    examples: &[
        "amqp://host",
        "amqp://user:hunter2@host.example:7/shop?heartbeat=5",
        "'amqps://user:hunter2%40@[::1]/%2F?server_name_indication=a.b&verify=none'",
        "pyamqp://user:hunter2@127.0.0.1//",
        "http://user:hunter2@host:15672/ops/rabbit/#/queues",
        "https://host/api/",
    ],
    words: r"amqp:// https:// :// ; , : @ / \ ? # = & % %25 %2F %00 [ ] ' .. a 1 . /api ssl=true hunter2",
};

#[test]
fn fuzz_rabbitmq_url() {
    INPUTS.check_text(|text| {
        any_password_survives_encoding_and_is_never_shown(text);
        a_raw_password_never_leads_to_another_server(text);
        let (amqp, management) = (amqp(text), management(text));
        for error in [amqp.as_ref().err(), management.as_ref().err()].into_iter().flatten() {
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
        if let Ok(settings) = &amqp {
            amqp_settings_survive_printing(settings);
            a_general_parser_agrees(text, &settings.address, &settings.credentials);
        }
        if let Ok(settings) = &management {
            requests_go_to_the_address_and_under_the_prefix(settings);
            a_general_parser_agrees(text, &settings.address, &settings.credentials);
        }
        amqp.is_ok() || management.is_ok()
    });
}

fn amqp(url: &str) -> Result<AmqpSettings, SettingsError> {
    Settings::new(Some(&url.into()), None, Login::default(), None).map(|settings| settings.amqp.unwrap())
}

fn management(url: &str) -> Result<ManagementSettings, SettingsError> {
    Settings::new(None, Some(&url.into()), Login::default(), None).map(|settings| settings.management.unwrap())
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn login(credentials: &Credentials) -> [&str; 2] {
    [&credentials.username, &credentials.password].map(ExposeSecret::expose_secret)
}

fn any_password_survives_encoding_and_is_never_shown(text: &str) {
    let with = |password: &str| amqp(&format!("amqp://user:{}@host", encoded(password))).unwrap();
    let password = format!("{}!", text.replace('\0', ""));
    let settings = with(&password);
    assert_eq!(login(&settings.credentials), ["user", &password]);
    assert_eq!(format!("{settings:?}"), format!("{:?}", with("other")));
}

fn a_raw_password_never_leads_to_another_server(password: &str) {
    if let Ok(settings) = amqp(&format!("amqp://user:{password}@host:7/shop")) {
        assert_eq!((settings.address.to_string().as_str(), settings.vhost.as_str()), ("host:7", "shop"));
    }
}

fn amqp_settings_survive_printing(settings: &AmqpSettings) {
    let [username, password] = login(&settings.credentials).map(encoded);
    let again = amqp(&format!("amqp://{username}:{password}@{}/{}", settings.address, encoded(&settings.vhost)));
    let again = again.unwrap();
    assert_eq!(login(&again.credentials), login(&settings.credentials));
    assert_eq!((&again.address, &again.vhost), (&settings.address, &settings.vhost));
}

fn requests_go_to_the_address_and_under_the_prefix(settings: &ManagementSettings) {
    let url = Url::parse(&format!("{}/api/queues", settings.base())).unwrap();
    let Address { host, port } = &settings.address;
    assert_eq!((url.host_str(), url.port_or_known_default()), (Some(host.to_string().as_str()), Some(*port)));
    assert_eq!(url.path(), format!("{}/api/queues", settings.prefix));
}

/// In an HTTP URL, a general parser takes `\` for `/`.
fn a_general_parser_agrees(text: &str, address: &Address, credentials: &Credentials) {
    let is_plain = text.chars().all(|c| c.is_ascii_graphic() && c != '\\');
    let Some(url) = Url::parse(text).ok().filter(|_| is_plain) else { return };
    assert_eq!(Host::parse(url.host_str().unwrap()).unwrap(), address.host);
    let default_port = if url.scheme() == "amqps" { 5671 } else { 5672 };
    assert_eq!(url.port_or_known_default().unwrap_or(default_port), address.port);
    let written = url.password().map_or(["guest"; 2], |password| [url.username(), password]);
    assert_eq!(login(credentials), written.map(|text| percent_decode_str(text).decode_utf8_lossy()));
}
