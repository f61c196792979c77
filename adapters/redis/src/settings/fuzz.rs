use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use queuewake_fuzz::Inputs;
use url::Url;

use super::*;

const INPUTS: Inputs = Inputs {
    examples: &[
        "redis://host",
        "redis://user:hunter2@host.example:7/3",
        "valkey://:hunter2%40@[::1]:7?db=2&timeout=5",
        "export URL='redis://:hunter2@127.0.0.1/1'",
        "sentinel://:hunter2@a:1/2;sentinel://:hunter2@b/2",
        "host:1,password=hunter2,ssl=False,user=u",
        r#"["a:1", "[::1]:2"]"#,
    ],
    words: r#"redis:// rediss:// :// ; , : @ / ? # = & % %25 %2F + [ ] ' " ${ } a 1 . password= db= ssl=true hunter2"#,
};

#[test]
fn fuzz_redis_url() {
    INPUTS.check_text(|text| {
        any_password_survives_encoding_and_is_never_shown(text);
        a_raw_password_never_leads_to_another_server(text);
        a_list_of_addresses_survives_printing(text);
        match read(text) {
            Ok(settings) => {
                settings_survive_printing(&settings);
                a_plain_url_means_what_it_does_to_a_general_parser(text, &settings);
                true
            }
            Err(error) => {
                assert!(!error.to_string().contains("hunter2"), "{error}");
                false
            }
        }
    });
}

fn read(url: &str) -> Result<Settings, SettingsError> {
    Settings::from_setup(Setup { url: Some(url.into()), ..Setup::default() })
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn login(settings: &Settings) -> [&str; 2] {
    let Login { username, password } = &settings.server.login;
    [username, password].map(|field| field.as_ref().map_or("", ExposeSecret::expose_secret))
}

fn address(settings: &Settings) -> &Address {
    let Topology::Single(address) = &settings.topology else { panic!("a URL alone is one server: {settings:?}") };
    address
}

fn any_password_survives_encoding_and_is_never_shown(text: &str) {
    let with = |password: &str| read(&format!("redis://user:{}@host", encoded(password))).unwrap();
    let (password, other) = (format!("{text}!"), with("other"));
    let settings = with(&password);
    assert_eq!(login(&settings), ["user", &password]);
    assert_eq!(format!("{settings:?}"), format!("{other:?}"));
}

fn a_raw_password_never_leads_to_another_server(password: &str) {
    if let Ok(settings) = read(&format!("redis://user:{password}@host:7/3")) {
        assert_eq!((address(&settings).to_string().as_str(), settings.server.database), ("host:7", 3));
    }
}

fn a_list_of_addresses_survives_printing(text: &str) {
    if let Ok(addresses) = address::list(&[text.to_owned()], 1, true) {
        let printed: Vec<_> = addresses.iter().map(Address::to_string).collect();
        assert_eq!(address::list(&printed, 2, false), Ok(addresses));
    }
}

fn settings_survive_printing(settings: &Settings) {
    let [username, password] = login(settings).map(encoded);
    let url = format!("redis://{username}:{password}@{}/{}", address(settings), settings.server.database);
    let setup = Setup { url: Some(url.into()), tls: settings.server.tls.clone(), ..Setup::default() };
    assert_eq!(Settings::from_setup(setup).as_ref(), Ok(settings));
}

fn a_plain_url_means_what_it_does_to_a_general_parser(text: &str, settings: &Settings) {
    let is_plain = text.contains("://") && text.chars().all(|c| c.is_ascii_graphic() && !",;?".contains(c));
    let Some(url) = Url::parse(text).ok().filter(|_| is_plain) else { return };
    let host = Host::parse(url.host_str().unwrap()).unwrap();
    assert_eq!(address(settings), &Address { host, port: url.port().unwrap_or(6379) });
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    assert_eq!(login(settings), [url.username(), url.password().unwrap_or_default()].map(decoded));
}
