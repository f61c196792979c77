use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;

use crate::api::{Metric, MetricUnavailable, MetricValue, Milli, Selector};
use crate::runtime::metrics_api::{Certificate, CertificateFiles, Error, MetricSource, Options, Server, tls};

pub const EXTERNAL: &str = "/apis/external.metrics.k8s.io/v1beta1/namespaces/shop";
pub const CUSTOM: &str = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop/queuesignals.queuewake.dev";
pub const ORDERS: &str =
    "/apis/external.metrics.k8s.io/v1beta1/namespaces/shop/queue_depth?labelSelector=signal%3Dorders";
pub const HOLD: &str = "QueueSignal \"held\" is stale: connection refused";

/// In `shop`, `orders` and `mail` have values and `held` is withheld.
struct Shop;

impl MetricSource for Shop {
    fn is_marking_pods(&self, _: &str, _: Metric, _: &crate::scaling::workload::Route) -> bool {
        false
    }

    fn external(
        &self,
        namespace: &str,
        metric: Metric,
        selector: &Selector,
    ) -> Result<Vec<MetricValue>, MetricUnavailable> {
        self.names(namespace, selector).iter().map(|name| self.object(namespace, metric, name)).collect()
    }

    fn object(&self, namespace: &str, metric: Metric, name: &str) -> Result<MetricValue, MetricUnavailable> {
        let value = if metric == Metric::Depth { Milli(7000) } else { Milli(12_300) };
        let read_at = "2030-01-02T03:04:05.678Z".parse().unwrap();
        match (namespace, name) {
            ("shop", "orders" | "mail") => Ok(MetricValue { signal: name.to_owned(), value, read_at }),
            ("shop", "held") => Err(MetricUnavailable::Withheld(HOLD.to_owned())),
            _ => Err(MetricUnavailable::NoMatch),
        }
    }

    fn names(&self, namespace: &str, selector: &Selector) -> Vec<String> {
        let matches = |name: &&str| namespace == "shop" && selector.matches(|key| (key == "signal").then_some(*name));
        ["orders", "mail", "held"].into_iter().filter(matches).map(str::to_owned).collect()
    }
}

pub struct Ca(pub CertifiedIssuer<'static, KeyPair>);

pub struct Identity {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Ca {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, name: &str) -> Identity {
        self.issue_with(name, |_| {})
    }

    pub fn issue_with(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> Identity {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        change(&mut params);
        let key = KeyPair::generate().unwrap();
        Identity { certificate: params.signed_by(&key, &self.0).unwrap(), key }
    }
}

/// Stands in for kube-apiserver. `alice` may read `shop` and every path, and holds the token `alices-token`.
#[derive(Default)]
pub struct Cluster {
    pub trust: Mutex<Value>,
    /// The specs of the token and access reviews so far.
    pub reviews: Mutex<Vec<Value>>,
    /// Reviews are answered with this status code and text, if set.
    pub fault: Mutex<Option<(u16, &'static str)>>,
    /// Reviews wait while this is true.
    pub stall: watch::Sender<bool>,
}

impl Cluster {
    async fn answer(&self, request: http::Request<kube::client::Body>) -> (u16, String) {
        let (request, body) = request.into_parts();
        let resource = request.uri.path().rsplit('/').next().unwrap();
        if resource == "configmaps" {
            return std::future::pending().await;
        } else if resource == "extension-apiserver-authentication" {
            return (200, json!({"metadata": {}, "data": *self.trust.lock()}).to_string());
        } else if resource == "selfsubjectaccessreviews" {
            return (201, json!({"status": {"allowed": true}}).to_string());
        }
        let spec = serde_json::from_slice::<Value>(&body.collect_bytes().await.unwrap()).unwrap()["spec"].take();
        self.reviews.lock().push(spec.clone());
        self.stall.subscribe().wait_for(|stall| !stall).await.unwrap();
        if let Some((code, text)) = *self.fault.lock() {
            return (code, text.to_owned());
        }
        let in_reach = spec["resourceAttributes"].is_null() || spec["resourceAttributes"]["namespace"] == "shop";
        let status = match resource {
            "subjectaccessreviews" => json!({"allowed": spec["user"] == "alice" && in_reach}),
            "tokenreviews" => json!({"authenticated": spec["token"] == "alices-token", "user": {"username": "alice"}}),
            _ => panic!("unexpected request for {}", request.uri),
        };
        (201, json!({"status": status}).to_string())
    }
}

/// What a server needs in order to start.
pub struct Setup {
    pub serving_ca: Ca,
    pub proxy_ca: Ca,
    pub client_ca: Ca,
    pub cluster: Arc<Cluster>,
    pub options: Options,
    pub files: CertificateFiles,
    _folder: TempDir,
}

impl Setup {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let files = CertificateFiles { certificate: folder.path().join("tls.crt"), key: folder.path().join("tls.key") };
        let setup = Self {
            serving_ca: Ca::new(),
            proxy_ca: Ca::new(),
            client_ca: Ca::new(),
            cluster: Arc::default(),
            options: Options {
                addresses: vec![([127, 0, 0, 1], 0).into()],
                certificate: Certificate::Files(files.clone()),
            },
            files,
            _folder: folder,
        };
        *setup.cluster.trust.lock() = json!({
            "client-ca-file": setup.client_ca.0.pem(),
            "requestheader-client-ca-file": setup.proxy_ca.0.pem(),
            "requestheader-allowed-names": r#"["aggregator"]"#,
            "requestheader-username-headers": r#"["X-Other-User", "X-Remote-User"]"#,
            "requestheader-uid-headers": r#"["X-Remote-Uid"]"#,
            "requestheader-group-headers": r#"["X-Remote-Group"]"#,
            "requestheader-extra-headers-prefix": r#"["X-Remote-Extra-"]"#,
        });
        setup.install(&setup.serving_ca.issue("queuewake"));
        setup
    }

    pub fn install(&self, identity: &Identity) {
        std::fs::write(&self.files.certificate, identity.certificate.pem()).unwrap();
        std::fs::write(&self.files.key, identity.key.serialize_pem()).unwrap();
    }

    pub async fn bind(&self) -> Result<Server, Error> {
        let cluster = self.cluster.clone();
        let service = tower::service_fn(move |request| {
            let cluster = cluster.clone();
            async move {
                let (code, text) = cluster.answer(request).await;
                let body = kube::client::Body::from(text.into_bytes());
                Ok::<_, Infallible>(http::Response::builder().status(code).body(body).unwrap())
            }
        });
        Server::bind(self.options.clone(), kube::Client::new(service, "default")).await
    }

    pub async fn start(self) -> Running {
        let setup = Arc::new(self);
        let binding = setup.clone();
        let server = tokio::spawn(async move { binding.bind().await }).await.unwrap().unwrap();
        let (address, shutdown) = (server.listener.local_addr().unwrap(), CancellationToken::new());
        let task = tokio::spawn(server.serve(Arc::new(Shop), crate::k8s::Scope::new(Vec::new()), shutdown.clone()));
        Running { setup, address, shutdown, task }
    }
}

pub struct Running {
    pub setup: Arc<Setup>,
    pub address: SocketAddr,
    pub shutdown: CancellationToken,
    pub task: JoinHandle<()>,
}

impl Running {
    pub async fn start() -> Self {
        Setup::new().start().await
    }

    fn tls(&self, identity: Option<&Identity>, protocol: &str) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.setup.serving_ca.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
        let builder = builder.unwrap().with_root_certificates(roots);
        let mut config = match identity {
            None => builder.with_no_client_auth(),
            Some(Identity { certificate, key }) => {
                let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
                let key = tls::provider().key_provider.load_private_key(key).unwrap();
                let pair = CertifiedKey::new(vec![CertificateDer::clone(certificate.der())], key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
        };
        config.alpn_protocols = vec![protocol.into()];
        config
    }

    pub async fn connect(&self, identity: Option<&Identity>, protocol: &str) -> TlsStream<TcpStream> {
        let connector = tokio_rustls::TlsConnector::from(Arc::new(self.tls(identity, protocol)));
        connector.connect(self.address.ip().into(), TcpStream::connect(self.address).await.unwrap()).await.unwrap()
    }

    pub fn caller(&self, identity: Option<&Identity>) -> Caller {
        let client = reqwest::Client::builder().no_proxy().tls_backend_preconfigured(self.tls(identity, "http/1.1"));
        Caller { client: client.build().unwrap(), address: self.address }
    }

    pub fn aggregator(&self) -> Caller {
        self.caller(Some(&self.setup.proxy_ca.issue("aggregator")))
    }

    pub fn alice(&self) -> Caller {
        self.caller(Some(&self.setup.client_ca.issue("alice")))
    }
}

pub struct Caller {
    client: reqwest::Client,
    address: SocketAddr,
}

impl Caller {
    pub fn request(&self, method: http::Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("https://{}{path}", self.address))
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        self.get_with(path, &[]).await
    }

    pub async fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> (u16, Value) {
        let request = self.request(http::Method::GET, path);
        read(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await
    }
}

/// The status code and the body, having checked that an error is a `Status` that asks for no retry.
pub async fn read(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    assert!(!response.headers().contains_key("retry-after"));
    let (code, body) = (response.status().as_u16(), response.json::<Value>().await.unwrap());
    if code != 200 {
        assert_eq!(
            (&body["kind"], &body["status"], &body["code"]),
            (&json!("Status"), &json!("Failure"), &json!(code))
        );
    }
    (code, body)
}
