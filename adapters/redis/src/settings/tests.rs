use super::*;

fn settings(
    url: &str,
    username: Option<&str>,
    password: Option<&str>,
    db: Option<u32>,
) -> Result<Settings, SettingsError> {
    let login = Login { username: username.map(Into::into), password: password.map(Into::into) };
    Settings::from_setup(Setup { url: Some(url.into()), login, database: db, ..Setup::default() })
}

fn summary(settings: &Settings) -> String {
    let show = |secret: &Option<SecretString>| secret.as_ref().map_or("-", ExposeSecret::expose_secret).to_owned();
    let part = |Access { login, database, tls, .. }: &Access, addresses: &[Address]| {
        let addresses = addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",");
        let tls = tls.as_ref().map(|tls| format!("TLS {}", tls.server_name.as_deref().unwrap_or_default()));
        let (username, password, tls) = (show(&login.username), show(&login.password), tls.unwrap_or_default());
        format!("{username} {password} {addresses} {database} {tls}").trim_end().to_owned()
    };
    match &settings.topology {
        Topology::Single(address) => part(&settings.server, std::slice::from_ref(address)),
        Topology::Cluster(addresses) => format!("cluster {}", part(&settings.server, addresses)),
        Topology::Sentinel { master, addresses, access } => {
            format!("{} | {master} {}", part(access, addresses), part(&settings.server, &[]))
        }
    }
}

fn cluster(url: Option<&str>, addresses: &[&str]) -> Setup {
    let cluster = Some(addresses.iter().map(|&address| address.to_owned()).collect());
    Setup { url: url.map(Into::into), cluster, ..Setup::default() }
}

fn sentinel(url: Option<&str>, master: &str, addresses: &[&str]) -> Setup {
    let mut setup = cluster(url, addresses);
    let login = Login { username: None, password: Some("\u{feff}s\n".into()) };
    setup.sentinel =
        setup.cluster.take().map(|addresses| Sentinel { master: master.into(), addresses, login, tls: None });
    setup
}

fn sentinel_with_tls(tls: Tls) -> Setup {
    let mut setup = sentinel(None, "m", &["a"]);
    setup.sentinel.as_mut().unwrap().tls = Some(tls);
    setup
}

fn with_tls(url: &str, tls: Tls) -> Setup {
    Setup { url: Some(url.into()), tls: Some(tls), ..Setup::default() }
}

#[test]
fn a_url_with_one_meaning_is_read() {
    for (url, expected) in [
        ("redis://host", "- - host:6379 0"),
        ("\u{feff} REDIS://Host:1/\r\n", "- - host:1 0"),
        ("\"valkey://my_host/3/\"\n", "- - my_host:6379 3"),
        ("redis://[::1]", "- - [::1]:6379 0"),
        ("redis://[::1]:7/2", "- - [::1]:7 2"),
        ("redis://:p%40%3A%2F%23%25@host", "- p@:/#% host:6379 0"),
        ("redis://corp%5Cworker:p@s:s+@host", "corp\\worker p@s:s+ host:6379 0"),
        ("redis://:100%@host", "- 100% host:6379 0"),
        ("redis://:%41%@host", "- A% host:6379 0"),
        ("redis+ssl://host", "- - host:6379 0 TLS"),
        ("redis+tls://host/1/#insecure", "- - host:6379 1 TLS"),
        ("redis://host?ssl=true&username=u&password=p", "u p host:6379 0 TLS"),
        ("REDIS_URL=redis://host", "- - host:6379 0"),
        ("redis://user:@host", "user - host:6379 0"),
        ("redis://:@host", "- - host:6379 0"),
        ("redis://host?db=4&socket_timeout=5&ssl=false", "- - host:6379 4"),
        ("redis://user@host/4?db=4&password=a%2Bb", "user a+b host:6379 4"),
        ("redis://:a;b,c=d@host/1;", "- a;b,c=d host:6379 1"),
        ("export REDIS_URL='redis://:a=b@host/1'\n", "- a=b host:6379 1"),
        ("tcp://host:1?database=2&read_write_timeout=0", "- - host:1 2"),
        ("redis://host?family=6&maxRetriesPerRequest=null", "- - host:6379 0"),
        ("rediss://:p@host/0?ssl_cert_reqs=required", "- p host:6379 0 TLS"),
        ("rediss://host?ssl_cert_reqs=CERT_NONE&ssl_check_hostname=false", "- - host:6379 0 TLS"),
        ("VALKEYS://[::1]:1/#insecure", "- - [::1]:1 0 TLS"),
        ("tls://host?ssl%5Bverify_peer%5D=0", "- - host:6379 0 TLS"),
        ("redis://host?scheme=tls", "- - host:6379 0 TLS"),
        ("redis://host?tls=true&tls.rejectUnauthorized=false", "- - host:6379 0 TLS"),
        ("host:1,password=a+/%41@#=,ssl=True,abortConnect=False\n", "- a+/%41@#= host:1 0 TLS"),
        ("host, ssl=true, user=u, defaultDatabase=2, sslHost=other", "u - host:6380 2 TLS other"),
        ("host,password=a://b", "- a://b host:6379 0"),
    ] {
        assert_eq!(summary(&settings(url, None, None, None).unwrap()), expected, "{url}");
    }
}

#[test]
fn fields_win_over_the_url_and_lose_only_line_breaks() {
    for (url, username, password, database, expected) in [
        (
            "redis://a:b@host/1",
            Some("corp\\worker\n"),
            Some("p@:/#%41 \r\n"),
            Some(0),
            "corp\\worker p@:/#%41  host:6379 0",
        ),
        ("redis://a:b@host/1", None, Some("c"), None, "a c host:6379 1"),
        ("redis://a:b@host/1?db=2", Some(""), Some("\n"), Some(3), "a b host:6379 3"),
        ("redis://a@host", None, Some("c"), None, "a c host:6379 0"),
    ] {
        assert_eq!(summary(&settings(url, username, password, database).unwrap()), expected, "{url}");
    }
}

#[test]
fn an_unclear_url_is_refused_with_the_fix_and_without_its_text() {
    for (url, fix) in [
        ("", "redis://"),
        ("hunter2:6379", "redis://"),
        ("amqp://:hunter2@host", "redis://"),
        ("hunter2==", "redis://"),
        ("https://hunter2.example", "redis://"),
        ("redis://:hunter2@host/0?ssl_cert_reqs=required", "write rediss://"),
        ("rediss://:hunter2@host?ssl=false", "both on and off"),
        ("redis://host?tls=hunter2", "neither true nor false"),
        ("rediss://host?ssl_ca_certs=/hunter2.pem", "tls.caFrom"),
        ("rediss://host?ssl_keyfile=/hunter2.pem", "tls.keyFrom"),
        ("rediss://host?ssl_hunter2=1", "unknown option"),
        ("redis://host?keyPrefix=hunter2", "key prefix"),
        ("unix:///hunter2.sock", "Unix socket"),
        ("redis+socket:///hunter2.sock", "Unix socket"),
        ("redis-cli --tls -u redis://:hunter2@host", "command line"),
        ("${hunter2}", "placeholder"),
        ("redis://$(hunter2):6379", "placeholder"),
        ("redis://:${hunter2}@host", "placeholder"),
        ("redis://default:<hunter2>@host", "placeholder"),
        ("sentinel://:hunter2@a:26379;sentinel://:hunter2@b:26379", "sentinel.master"),
        ("redis-sentinel://hunter2@a,b/0#main", "sentinel.master"),
        ("redis+sentinel://:hunter2@a/0", "sentinel.master"),
        ("a,serviceName=main,password=hunter2", "sentinel.master"),
        ("redis+cluster://:hunter2@a,b", "cluster.addresses"),
        ("redis://:hunter2@a;redis://:hunter2@b", "one host"),
        ("redis://:hunter2@a;redis://a", "the same in each"),
        ("a:1,b:2,password=hunter2", "one host"),
        ("host,password=a,hunter2", "more of the password"),
        ("ssl=true,password=hunter2", "host"),
        ("redis://6379", "host"),
        ("redis://010.0.0.1", "host"),
        ("redis://[fe80::1%25eth0]", "host"),
        ("redis://:hunter2#x@host", "%23"),
        ("redis://user:12/hunter2@host", "%2F"),
        ("redis://user:12?hunter2@host", "%3F"),
        ("redis://:a@hunter2/x@host", "passwordFrom"),
        ("redis://host?password=hunter2#x", "%23"),
        ("redis://host?password=hunter2+x", "%2B"),
        ("redis://host?password=a&hunter2", "unknown option"),
        ("redis://hunter2@host", ":PASSWORD@"),
        ("redis://:hunter2%ff@host", "%25"),
        ("redis://:hunter2\nx@host", "line break"),
        ("redis://user:hunter2", "port"),
        ("redis://host:0", "port"),
        ("redis://:hunter2@", "host"),
        ("redis://a:1,b:2", "one host"),
        ("redis://::1", "[::1]"),
        ("redis://host/hunter2", "not a number"),
        ("redis://host/1?db=2", "two different"),
    ] {
        let message = settings(url, None, None, None).expect_err(url).to_string();
        assert!(
            message.starts_with("url: ") && message.contains(fix) && !message.contains("hunter2"),
            "{url}: {message}"
        );
    }
}

#[test]
fn settings_compare_by_meaning_and_print_no_secret() {
    let in_url = settings("redis://hunter1:hunter2@host:6379/0", None, None, None).unwrap();
    assert_eq!(in_url, settings("redis://host", Some("hunter1"), Some("hunter2"), None).unwrap());
    assert_ne!(in_url, settings("redis://host", Some("hunter1"), Some("other"), None).unwrap());
    assert_ne!(in_url, settings("rediss://host", Some("hunter1"), Some("hunter2"), None).unwrap());
    assert!(!format!("{in_url:?}").contains("hunter"));
}

#[test]
fn a_setup_with_one_meaning_is_read() {
    let celery = "sentinel://:p@a:1/2; sentinel://:p@b/2;";
    let named = Tls { server_name: Some("n".into()), ..Tls::default() };
    for (setup, expected) in [
        (sentinel(None, "m\n", &["a:26379, b:26380,"]), "- s a:26379,b:26380 0 | m - -  0"),
        (sentinel(Some(celery), "m", &[]), "- s a:1,b:26379 0 | m - p  2"),
        (sentinel(Some(celery), "m", &["c"]), "- s c:26379 0 | m - p  2"),
        (sentinel(Some("rediss://u:p@/3"), "m", &["rediss://a/"]), "- s a:26379 0 TLS | m u p  3 TLS"),
        (sentinel(Some("a,serviceName=m,password=p"), "m", &[]), "- s a:26379 0 | m - p  0"),
        (sentinel_with_tls(named.clone()), "- s a:26379 0 TLS n | m - -  0"),
        (
            cluster(None, &["a;A:6379\n[::1]", " redis://b:1 ", "[::2]"]),
            "cluster - - a:6379,[::1]:6379,b:1,[::2]:6379 0",
        ),
        (cluster(Some("rediss://:p@x:1,y:2"), &[r#"["a:1", "[::1]:2"]"#]), "cluster - p a:1,[::1]:2 0 TLS"),
        (with_tls("redis://a?ssl=false&ssl_ca_certs=/ca.pem", Tls::default()), "- - a:6379 0 TLS"),
        (with_tls("a:1,sslHost=other", named), "- - a:1 0 TLS n"),
    ] {
        assert_eq!(Settings::from_setup(setup).as_ref().map(summary).as_deref(), Ok(expected));
    }
}

#[test]
fn an_unclear_setup_is_refused_by_field_and_without_its_text() {
    let many = (1..=65).map(|port| format!("a:{port},")).collect::<String>();
    let no_pem = Tls { ca: Some("hunter2".into()), ..Tls::default() };
    for (setup, expected) in [
        (Setup::default(), "url: is missing"),
        (Setup { cluster: Some(vec!["a".into()]), ..sentinel(None, "m", &["a"]) }, "sentinel: is set beside cluster"),
        (sentinel(None, " ", &["a"]), "sentinel.master: must be one word"),
        (sentinel(Some("redis://hunter2"), "m", &[]), "sentinel.addresses: is empty"),
        (sentinel(Some("a,serviceName=hunter2"), "m", &["a"]), "url: names another primary"),
        (sentinel(Some("sentinel://a;sentinel://b/1"), "m", &[]), "url: lists URLs whose"),
        (sentinel(None, "m", &["hunter2 26379"]), "sentinel.addresses: has an entry that is no address"),
        (sentinel(None, "m", &["redis://:hunter2@a"]), "sentinel.addresses: has an entry with a login"),
        (sentinel_with_tls(no_pem.clone()), "sentinel: tls.caFrom: holds no PEM"),
        (cluster(None, &[" , "]), "cluster.addresses: is empty"),
        (cluster(None, &["::1:6379"]), "cluster.addresses: has an entry that is no address"),
        (cluster(None, &["a:hunter2"]), "cluster.addresses: has a port"),
        (cluster(None, &["rediss://hunter2"]), "cluster.addresses: has an entry that asks for TLS"),
        (cluster(None, &[&many]), "cluster.addresses: has more than 64"),
        (cluster(Some("sentinel://a"), &["a"]), "url: names Sentinels"),
        (with_tls("redis://a", no_pem), "tls.caFrom: holds no PEM"),
    ] {
        let message = Settings::from_setup(setup).expect_err(expected).to_string();
        assert!(message.starts_with(expected) && !message.contains("hunter2"), "{expected}: {message}");
    }
}

#[test]
fn every_host_is_renamed_but_no_ip_address() {
    for (setup, expected) in [
        (cluster(None, &["a,b,127.0.0.1"]), "cluster - - a.shop:6379,b.shop:6379,127.0.0.1:6379 0"),
        (sentinel(None, "m", &["a:1,b:2"]), "- s a.shop:1,b.shop:2 0 | m - -  0"),
    ] {
        let mut settings = Settings::from_setup(setup).unwrap();
        settings.rename_hosts(|host| Some(format!("{host}.shop")));
        assert_eq!(summary(&settings), expected);
    }
}
