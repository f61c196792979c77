//! A serving certificate from two PEM files, read again as they change.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tokio::io::AsyncReadExt;

use super::ServingCertificate;
use crate::instruments::FailureLog;

const CERTIFICATE_FLAG: &str = "--tls-cert-file";
const KEY_FLAG: &str = "--tls-private-key-file";
const MAX_FILE: u64 = 1024 * 1024;
/// Reading by name follows the links that the kubelet swaps in a mounted Secret, which file events would miss.
const POLL: Duration = Duration::from_secs(2);

/// A file that cannot be served. It never quotes the file, which may be a key.
#[derive(Debug, thiserror::Error)]
#[error("{flag} {}: {problem}", path.display())]
pub struct CertificateError {
    flag: &'static str,
    path: PathBuf,
    problem: String,
}

#[derive(Clone, Debug)]
pub struct CertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl CertificateFiles {
    pub async fn load(&self) -> Result<CertifiedKey, CertificateError> {
        self.decode(&self.read().await?)
    }

    /// Keeps `serving` up to date. A bad pair, as between the writes of the two files, leaves the old one in use.
    pub async fn keep_reloading(&self, serving: &ServingCertificate) -> Infallible {
        let failure_log = FailureLog::new("reloading the serving certificate");
        let mut in_use = None;
        loop {
            tokio::time::sleep(POLL).await;
            let outcome = self.read().await.and_then(|contents| {
                if in_use.as_ref() != Some(&contents) {
                    serving.replace(self.decode(&contents)?);
                    in_use = Some(contents);
                }
                Ok(())
            });
            match outcome {
                Ok(()) => failure_log.worked(),
                Err(error) => failure_log.failed(format_args!("{error}; the last good certificate stays in use")),
            }
        }
    }

    async fn read(&self) -> Result<Contents, CertificateError> {
        Ok(Contents {
            certificate: read(&self.certificate).await.map_err(|error| self.bad_certificate(error))?,
            key: read(&self.key).await.map_err(|error| self.bad_key(error))?,
        })
    }

    fn decode(&self, contents: &Contents) -> Result<CertifiedKey, CertificateError> {
        let not_certificate = || self.bad_certificate("not a PEM certificate");
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&contents.certificate).collect();
        let chain = chain.map_err(|_| not_certificate())?;
        let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        let expiry = leaf.ok_or_else(not_certificate)?.1.validity().not_after;
        if expiry.timestamp() < jiff::Timestamp::now().as_second() {
            return Err(self.bad_certificate(format_args!("expired on {expiry}")));
        }
        let key = PrivateKeyDer::from_pem_slice(&contents.key)
            .map_err(|_| self.bad_key("not an unencrypted PEM private key"))?;
        CertifiedKey::from_der(chain, key, &super::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                self.bad_key(format_args!("not the key of the first certificate in {CERTIFICATE_FLAG}"))
            }
            rustls::Error::InvalidCertificate(cause) => self.bad_certificate(cause),
            _ => self.bad_key("use an RSA key of 2048 to 4096 bits, or a P-256, P-384 or Ed25519 key"),
        })
    }

    fn bad_certificate(&self, problem: impl ToString) -> CertificateError {
        CertificateError { flag: CERTIFICATE_FLAG, path: self.certificate.clone(), problem: problem.to_string() }
    }

    fn bad_key(&self, problem: impl ToString) -> CertificateError {
        CertificateError { flag: KEY_FLAG, path: self.key.clone(), problem: problem.to_string() }
    }
}

/// Reads a file of bounded size.
pub async fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    tokio::fs::File::open(path).await?.take(MAX_FILE + 1).read_to_end(&mut bytes).await?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(std::io::Error::other(format!("larger than the limit of {MAX_FILE} bytes")));
    }
    Ok(bytes)
}
