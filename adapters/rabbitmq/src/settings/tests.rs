use super::*;

#[derive(Clone, Copy, Debug, Default)]
struct Input<'a> {
    url: Option<&'a str>,
    management: Option<&'a str>,
    username: Option<&'a str>,
    password: Option<&'a str>,
    vhost: Option<&'a str>,
}

impl Input<'_> {
    fn check(self) -> Result<Settings, SettingsError> {
        let secret = |value: Option<&str>| value.map(SecretString::from);
        let login = Login { username: secret(self.username), password: secret(self.password) };
        Settings::new(secret(self.url).as_ref(), secret(self.management).as_ref(), login, self.vhost)
    }
}

fn url(url: &str) -> Input<'_> {
    Input { url: Some(url), ..Input::default() }
}

fn management(url: &str) -> Input<'_> {
    Input { management: Some(url), ..Input::default() }
}

fn login(credentials: &Credentials) -> (&str, &str) {
    (credentials.username.expose_secret(), credentials.password.expose_secret())
}

#[test]
fn an_amqp_url_gives_its_address_and_vhost() {
    for (text, address, vhost) in [
        ("amqp://rabbit", "rabbit:5672", "/"),
        ("amqps://rabbit", "rabbit:5671", "/"),
        ("amqp://10.0.0.1", "10.0.0.1:5672", "/"),
        ("\"amqps://u:p@rabbit:443/shop\"\r\n", "rabbit:443", "shop"),
        ("librabbitmq://rabbit/a%09b?ssl=false&auth_mechanism=PLAIN", "rabbit:5672", "a\tb"),
        ("amqp://rabbit/", "rabbit:5672", "/"),
        ("amqp://rabbit/%2F", "rabbit:5672", "/"),
        ("amqp://rabbit:80/%2f", "rabbit:80", "/"),
        ("pyamqp://u:p@rabbit:5673//", "rabbit:5673", "/"),
        ("\u{feff} AMQP://Rabbit/Shop \r\n", "rabbit:5672", "Shop"),
        ("amqp://rabbit//shop", "rabbit:5672", "/shop"),
        ("amqp://rabbit/a/b", "rabbit:5672", "a/b"),
        ("amqp://rabbit/a%2F", "rabbit:5672", "a/"),
        ("amqp://rabbit/a+b%20c", "rabbit:5672", "a+b c"),
        ("amqp://rabbit/..", "rabbit:5672", ".."),
        ("amqp://rabbit/100%", "rabbit:5672", "100%"),
        ("amqp://[::1]/shop?heartbeat=10&connection_timeout=5", "[::1]:5672", "shop"),
    ] {
        let amqp = url(text).check().unwrap().amqp.unwrap();
        assert_eq!((amqp.address.to_string().as_str(), amqp.vhost.as_str()), (address, vhost), "{text}");
    }
    let given = Input { vhost: Some("a%2Fb\n"), management: Some("http://m"), ..url("amqp://rabbit/other/") };
    let settings = given.check().unwrap();
    assert_eq!([settings.amqp.unwrap().vhost, settings.management.unwrap().vhost], ["a%2Fb"; 2]);
}

#[test]
fn a_management_url_keeps_its_prefix() {
    for (text, base) in [
        ("http://m:15672", "http://m:15672"),
        ("'HTTPS://M'\n", "https://m:443"),
        ("https://m:15671/ops/api/index.html", "https://m:15671/ops"),
        ("http://u:p@m:15672/\n", "http://m:15672"),
        ("http://m:15672/api/", "http://m:15672"),
        ("http://m:15672/#/queues", "http://m:15672"),
        ("http://m:15672/#/queues/%2F/orders", "http://m:15672"),
        ("http://m/ops/rabbit", "http://m:80/ops/rabbit"),
        ("http://m/ops/rabbit/", "http://m:80/ops/rabbit"),
        ("http://[::1]:1/a%20b/api", "http://[::1]:1/a%20b"),
    ] {
        assert_eq!(management(text).check().unwrap().management.unwrap().base(), base, "{text}");
    }
}

#[test]
fn login_fields_win_and_a_url_with_no_login_borrows_the_other() {
    let both = |amqp, http| Input { management: Some(http), ..url(amqp) };
    let fields = |username, password, input| Input { username, password, ..input };
    for (input, over_amqp, over_http) in [
        (both("amqp://r", "http://m"), ("guest", "guest"), None),
        (both("amqp://u:p%40%3A%2F%23%25@r", "http://m"), ("u", "p@:/#%"), None),
        (both("amqp://u@corp:p@s:s@r", "http://m"), ("u@corp", "p@s:s"), None),
        (both("amqp://r", "http://u:50%off@m"), ("u", "50%off"), None),
        (both("amqp://u:p%40%@r", "http://m"), ("u", "p@%"), None),
        (both("amqp://a:1@r", "http://b:2@m"), ("a", "1"), Some(("b", "2"))),
        (
            fields(Some("corp\\worker\n"), Some(" p%40 \r\n"), both("amqp://r", "http://b:2@m")),
            ("corp\\worker", " p%40 "),
            None,
        ),
        (fields(None, Some("new"), both("amqp://u:old@r", "http://m")), ("u", "new"), None),
        (fields(None, Some("new"), both("amqp://u@r", "http://m")), ("u", "new"), None),
    ] {
        let settings = input.check().unwrap();
        assert_eq!(login(&settings.amqp.unwrap().credentials), over_amqp, "{input:?}");
        assert_eq!(login(&settings.management.unwrap().credentials), over_http.unwrap_or(over_amqp), "{input:?}");
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_the_fix_and_without_the_secret() {
    let long = "v".repeat(256);
    for (input, field, fix) in [
        (Input::default(), "url", "or both"),
        (url(" \n"), "url", "empty"),
        (url("amqp://u:hunter#2@r"), "url", "%23"),
        (url("amqp://u:1234/hunter@r"), "url", "passwordFrom"),
        (url("amqp://u:hunter?2@r"), "url", "%3F"),
        (url("amqp://u:a@hunter/2@r"), "url", "%2F"),
        (management("http://u:hunter#/2@m"), "managementUrl", "%23"),
        (management("http://m/#/queues/shop/orders"), "managementUrl", "name the vhost"),
        (url("amqp://u:hunter%ff@r"), "url", "%25"),
        (url("amqp://u:hunter%00@r"), "url", "NUL"),
        (url("amqp://u:hunter\n@r"), "url", "one line"),
        (url("amqp://u:hunter"), "url", "one host"),
        (url("amqp://u:hunter@"), "url", "one host"),
        (url("amqp://r:0"), "url", "65535"),
        (url("amqp://r:65536"), "url", "65535"),
        (url("amqp://a,b"), "url", "one host"),
        (url("amqp://u:hunter@5672"), "url", "one host"),
        (url("amqp://u:hunter@010.0.0.1"), "url", "one host"),
        (management("http://u:hunter@10.0.1:15672"), "managementUrl", "one host"),
        (url("amqp://u:hunter@a;amqp://u:hunter@b"), "url", "several URLs"),
        (url("amqp://r/shop/"), "url", "final '/'"),
        (url("amqp://r/a#hunter"), "url", "%23"),
        (url("amqp://r?password=hunter"), "url", "option"),
        (url("amqp://r?auth_mechanism=external"), "url", "option"),
        (url("u:hunter@r"), "url", "amqp://"),
        (url("BROKER_URL=amqp://u:hunter@r"), "url", "nothing before it"),
        (url("YW1xcDovL3I="), "url", "not encoded again"),
        (url("amqps://a/v, amqp://b/v"), "url", "several URLs"),
        (url("amqp://u:hunter@r?ssl=true"), "url", "write amqps://"),
        (url("amqp://r?cacertfile=hunter"), "url", "write amqps://"),
        (url("amqp://r?verify=verify_peer"), "url", "write amqps://"),
        (url("amqps://r?ssl=false"), "url", "option"),
        (url("amqps://r?server_name_indication=hunter:1"), "url", "host name"),
        (url("http://u:hunter@r"), "url", "managementUrl"),
        (management("https://m?verify=false"), "managementUrl", "no options"),
        (management("amqp://m"), "managementUrl", "put it in url"),
        (management("m:15672"), "managementUrl", "http://"),
        (management("http://m?token=hunter"), "managementUrl", "no options"),
        (management("http://a%3Ab:hunter@m"), "managementUrl", "':'"),
        (Input { vhost: Some(".."), ..management("http://m") }, "managementUrl", "url alone"),
        (Input { vhost: Some(""), ..url("amqp://r") }, "vhost", "255"),
        (Input { vhost: Some(&long), ..url("amqp://r") }, "vhost", "255"),
        (Input { password: Some("hunter"), ..url("amqp://r") }, "usernameFrom", "no user"),
        (Input { username: Some("u"), ..url("amqp://r") }, "passwordFrom", "no password"),
        (Input { username: Some("\n"), ..url("amqp://u:hunter@r") }, "usernameFrom", "empty"),
        (url("amqp://:hunter@r"), "url", "empty"),
    ] {
        let error = input.check().expect_err(&format!("{input:?}"));
        assert!(error.field == field && error.problem.contains(fix), "{input:?}: {error}");
        assert!(!format!("{error:?}").contains("hunter"), "{error}");
    }
}

#[test]
fn settings_compare_by_meaning_and_never_print_the_password() {
    let settings = |text| Input { management: Some("http://u:hunter@m"), ..url(text) }.check().unwrap();
    assert_eq!(settings("amqp://u:hunter@r"), settings("amqp://u:hunter@r:5672/%2f\n"));
    assert_ne!(settings("amqp://u:hunter@r"), settings("amqp://u:other@r"));
    assert!(!format!("{:?}", settings("amqp://u:hunter@r")).contains("hunter"));
}

#[test]
fn tls_is_checked_against_the_urls_and_tells_settings_apart() {
    let authority = queuewake_lab::Authority::new("ca");
    let ca = Tls { ca: Some(authority.certificate().into()), ..Tls::default() };
    let garbage = Tls { ca: Some("hunter".into()), ..Tls::default() };
    for (input, tls, field, fix) in [
        (Input { management: Some("http://m"), ..url("amqp://r") }, Some(&ca), "tls", "no URL is encrypted"),
        (url("amqps://r?cacertfile=/hunter"), None, "url", "tls.caFrom"),
        (url("amqps://r?ssl_keyfile=/hunter"), Some(&ca), "url", "tls.keyFrom"),
        (management("https://m"), Some(&garbage), "tls.caFrom", "PEM"),
    ] {
        let error = input.check().unwrap().with_tls(tls.cloned()).unwrap_err();
        assert!(error.field == field && error.problem.contains(fix), "{input:?}: {error}");
        assert!(!format!("{error:?}").contains("hunter"), "{error}");
    }
    let plain = url("amqp://r:1").check().unwrap();
    assert_eq!(plain.clone().with_tls(None).unwrap(), plain);
    let encrypted = url("amqps://r:1").check().unwrap();
    assert_ne!(encrypted, plain);
    assert_ne!(encrypted.clone().with_tls(Some(ca)).unwrap(), encrypted);
}

#[test]
fn a_wake_poll_is_checked_and_tells_settings_apart() {
    let default = url("amqp://rabbit").check().unwrap();
    for (millis, budget_percent, expected) in [
        (100, 10, Ok(true)),
        (10, 10, Ok(false)),
        (100, 0, Ok(false)),
        (60_000, 100, Ok(false)),
        (9, 10, Err("wakePollInterval")),
        (60_001, 10, Err("wakePollInterval")),
        (100, 101, Err("wakeBudgetPercent")),
    ] {
        let wake_poll = WakePoll { interval: Duration::from_millis(millis), budget_percent };
        let same = default.clone().with_wake_poll(wake_poll).map(|settings| settings == default);
        assert_eq!(same.map_err(|error| error.field), expected, "{wake_poll:?}");
    }
}
