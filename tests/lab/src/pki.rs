//! Certificate authorities, and the certificates that they sign.

use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use crate::scratch;

/// A cluster's three authorities. For one that it does not trust, make an [`Authority`] of your own.
#[derive(Debug)]
pub struct Pki {
    /// Signs the certificates of the API server and the adapter.
    pub serving: Authority,
    /// Signs the certificates of users.
    pub client: Authority,
    /// Signs the certificates of proxies, whose identity headers count if they are named [`Pki::FRONT_PROXY`].
    pub request_header: Authority,
}

impl Pki {
    /// The one name that the cluster allows for a certificate of the request-header authority.
    pub const FRONT_PROXY: &str = "front-proxy-client";

    pub(crate) fn new() -> Self {
        Self {
            serving: Authority::new("lab-serving-ca"),
            client: Authority::new("lab-client-ca"),
            request_header: Authority::new("lab-request-header-ca"),
        }
    }
}

/// A self-signed certificate authority.
#[derive(Debug)]
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The key, as PKCS #8 PEM.
    pub key: String,
}

impl Authority {
    /// Makes an authority with a new key.
    pub fn new(name: &str) -> Self {
        let mut params = subject(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("sign an authority's certificate"))
    }

    /// Its certificate, as PEM.
    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// Signs a client certificate. Kubernetes reads the common name as the user, and the organization as a group.
    pub fn client(&self, common_name: &str, organization: Option<&str>) -> Identity {
        let mut params = subject(common_name, &[]);
        if let Some(organization) = organization {
            params.distinguished_name.push(DnType::OrganizationName, organization);
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.sign(&params)
    }

    /// Signs a server certificate for host names and IP addresses.
    pub fn server(&self, hosts: &[&str]) -> Identity {
        let mut params = subject("lab-server", hosts);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.sign(&params)
    }

    /// Signs any certificate, such as one that has expired.
    pub fn sign(&self, params: &CertificateParams) -> Identity {
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("sign a certificate");
        Identity { certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

impl Identity {
    /// The certificate followed by the key, as `reqwest::Identity::from_pem` takes them.
    pub fn pem(&self) -> String {
        format!("{}{}", self.certificate, self.key)
    }

    /// Writes `NAME.crt` and `NAME.key`, and returns their paths in that order.
    pub fn write(&self, folder: &Path, name: &str) -> (PathBuf, PathBuf) {
        let certificate = scratch::write(folder, &format!("{name}.crt"), &self.certificate);
        (certificate, scratch::write(folder, &format!("{name}.key"), &self.key))
    }
}

fn subject(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|&host| host.to_owned()).collect();
    let mut params = CertificateParams::new(hosts).expect("host names are ASCII");
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate().expect("generate a key")
}
