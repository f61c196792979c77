//! The gauges of APIServices and certificates.

use jiff::Timestamp;
use prometheus::{IntGaugeVec, Opts, Registry};

use super::register::registered;

pub struct RegistrationMeter {
    registered: IntGaugeVec,
    elsewhere: IntGaugeVec,
    expiry: IntGaugeVec,
}

impl RegistrationMeter {
    pub fn new(registry: &Registry) -> Self {
        let gauge = |name, help, labels: &[&str]| registered(registry, IntGaugeVec::new(Opts::new(name, help), labels));
        Self {
            registered: gauge(
                "queuewake_api_registered",
                "1 if the APIService leads to queuewake and holds its CA.",
                &["api_service"],
            ),
            elsewhere: gauge(
                "queuewake_api_owned_elsewhere",
                "1 while another adapter serves the APIService's group.",
                &["api_service", "owner"],
            ),
            expiry: gauge(
                "queuewake_certificate_expiry_timestamp_seconds",
                "When the serving certificate, or the CA that lasts longest, expires.",
                &["certificate"],
            ),
        }
    }

    /// Makes the series appear as 0, unless it has a value.
    pub fn expect_api(&self, name: &str) {
        self.registered.with_label_values(&[name]);
    }

    pub fn api(&self, name: &str, is_registered: bool, last_owner: Option<&str>, owner: Option<&str>) {
        self.registered.with_label_values(&[name]).set(is_registered.into());
        if let Some(gone) = last_owner
            && last_owner != owner
        {
            let _ = self.elsewhere.remove_label_values(&[name, gone]);
        }
        if let Some(owner) = owner {
            self.elsewhere.with_label_values(&[name, owner]).set(1);
        }
    }

    pub fn expiry(&self, certificate: &str, expiry: Option<Timestamp>) {
        if let Some(expiry) = expiry {
            self.expiry.with_label_values(&[certificate]).set(expiry.as_second());
        }
    }
}
