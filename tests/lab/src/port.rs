use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below Linux's ephemeral range, so that no outgoing connection takes a port while its server restarts. The bus of a
/// Redis cluster node, 10,000 higher, falls between the two ranges.
const RANGE: Range<u16> = 10_000..20_000;

/// A loopback TCP port that no other lab on this machine hands out while this value lives.
///
/// The claim is the UDP port of the same number: it leaves the TCP port free, and ends with the process.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    /// Claims a port on which nothing listens.
    pub fn reserve() -> Self {
        let first = fastrand::u16(RANGE);
        (first..RANGE.end)
            .chain(RANGE.start..first)
            .find_map(|number| Self::claim((Ipv4Addr::LOCALHOST, number).into()).ok())
            .unwrap_or_else(|| panic!("no free loopback port in {RANGE:?}"))
    }

    fn claim(address: SocketAddr) -> std::io::Result<Self> {
        let claim = UdpSocket::bind(address)?;
        // Bound but never listening, so a copy that a concurrent fork holds for a moment blocks no server.
        let trial = TcpSocket::new_v4()?;
        trial.set_reuseaddr(true)?;
        trial.bind(address)?;
        Ok(Self { address, _claim: claim })
    }

    /// The port's number, which is also how it displays.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}
