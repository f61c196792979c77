//! Pod addresses. All of 127.0.0.0/8 is loopback on Linux, so each pod can have its own, and replicas the same ports.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// One of four million, at random, so that labs on one machine need not agree.
pub(super) fn pod_ip(spec: &PodSpec) -> Ipv4Addr {
    if spec.host_network == Some(true) {
        return Ipv4Addr::LOCALHOST;
    }
    Ipv4Addr::new(127, fastrand::u8(128..192), fastrand::u8(..), fastrand::u8(1..255))
}

/// Looks up a port that is given by name.
pub(crate) fn port_number<'a>(containers: impl IntoIterator<Item = &'a Container>, port: &IntOrString) -> Option<u16> {
    let number = match port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = containers.into_iter().flat_map(|container| container.ports.iter().flatten());
            ports.find(|port| port.name.as_ref() == Some(name))?.container_port
        }
    };
    number.try_into().ok()
}
