//! Network destinations, and the rules that match them.

use reqwest::Url;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

/// Cloud metadata services that are not link-local.
const METADATA_ADDRESSES: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];
const LOCALHOST_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// In a URL's canonical form: lower case, and with brackets around an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Destination {
    pub fn from_url(url: &Url) -> Option<Self> {
        Some(Self {
            host: url.host_str()?.trim_end_matches('.').into(),
            port: url.port_or_known_default()?,
        })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self
                .parse_address()
                .is_some_and(|address| address.is_loopback())
    }

    /// Returns true for an address that no rule and no approval makes reachable.
    pub fn is_forbidden(&self) -> bool {
        self.parse_address().is_some_and(is_forbidden_address)
    }

    /// Returns the addresses that a connection may use. It must use these, and not resolve the host again.
    pub async fn resolve_addresses(&self) -> anyhow::Result<Vec<SocketAddr>> {
        let mut addresses: Vec<_> = tokio::net::lookup_host(self.to_string()).await?.collect();
        let is_own_address = |address: &SocketAddr| UdpSocket::bind((address.ip(), 0)).is_ok();
        addresses.retain(|address| self.may_resolve_to(address.ip(), is_own_address(address)));
        anyhow::ensure!(
            !addresses.is_empty(),
            "it resolves to this machine or to a link-local address"
        );
        Ok(addresses)
    }

    /// Returns true if a connection may use `address`. A name must not lead to this machine, since
    /// whoever controls its DNS could then reach local services.
    fn may_resolve_to(&self, address: IpAddr, is_own_address: bool) -> bool {
        let address = address.to_canonical();
        let names_this_machine = self.host == "localhost" || self.parse_address().is_some();
        !is_forbidden_address(address)
            && (names_this_machine || !(address.is_loopback() || is_own_address))
    }

    /// Returns the rule that an approval adds. On this machine, each port is another service.
    pub fn to_rule(&self) -> HostRule {
        HostRule {
            host: self.host.clone(),
            port: self.is_loopback().then_some(self.port),
        }
    }

    fn parse_address(&self) -> Option<IpAddr> {
        self.host
            .trim_matches(['[', ']'])
            .parse()
            .ok()
            .map(|address: IpAddr| address.to_canonical())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn is_forbidden_address(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local
        || address.is_unspecified()
        || address.is_multicast()
        || METADATA_ADDRESSES.contains(&address)
}

/// `HOST` or `*.HOST`, with an optional `:PORT`.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    host: String,
    pub port: Option<u16>,
}

impl HostRule {
    pub fn matches(&self, destination: &Destination) -> bool {
        let is_same_host = match self.host.strip_prefix('*') {
            Some(suffix) => destination.host.ends_with(suffix),
            None => {
                self.host == destination.host
                    || (self.is_localhost() && LOCALHOST_NAMES.contains(&destination.host.as_str()))
            }
        };
        is_same_host && self.port.is_none_or(|port| port == destination.port)
    }

    pub fn is_localhost(&self) -> bool {
        LOCALHOST_NAMES.contains(&self.host.as_str())
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let build_error = || {
            format!(
                "`{text}` is not a host: write it like `example.com`, `*.example.com` or `localhost:4873`"
            )
        };
        let (wildcard, authority) =
            text.trim()
                .split_at(if text.trim().starts_with("*.") { 2 } else { 0 });
        let url = Url::parse(&format!("http://{authority}")).map_err(|_| build_error())?;
        let host = url
            .host_str()
            .filter(|_| !authority.contains(['/', '*', '@', ' ']))
            .ok_or_else(build_error)?;
        let port = authority
            .rsplit_once(':')
            .and_then(|(_, port)| port.parse().ok());
        Ok(Self {
            host: format!("{wildcard}{}", host.trim_end_matches('.')),
            port,
        })
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        match rule.port {
            Some(port) => format!("{}:{port}", rule.host),
            None => rule.host,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_destination(authority: &str) -> Destination {
        Destination::from_url(&Url::parse(&format!("https://{authority}")).unwrap()).unwrap()
    }

    #[test]
    fn a_rule_matches_its_host_and_port() {
        let cases = [
            ("Example.com", "EXAMPLE.com.:8080", true),
            ("example.com", "a.example.com", false),
            ("example.com", "example.com.evil.test", false),
            ("*.example.com", "a.b.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "notexample.com", false),
            ("example.com:80", "example.com:80", true),
            ("example.com:80", "example.com", false),
            ("localhost:4873", "127.0.0.1:4873", true),
            ("localhost:4873", "[::1]:4874", false),
        ];
        for (rule, destination, expected) in cases {
            let is_match = HostRule::try_from(rule.to_owned())
                .unwrap()
                .matches(&parse_destination(destination));
            assert_eq!(is_match, expected, "{rule} {destination}");
        }
        for rule in [
            "",
            "*",
            "https://example.com",
            "a b",
            "user@example.com",
            "example.com:x",
        ] {
            assert!(HostRule::try_from(rule.to_owned()).is_err(), "{rule}");
        }
    }

    #[test]
    fn a_name_cannot_lead_to_this_machine_or_a_metadata_service() {
        let cases = [
            // (host, resolved address, is_own_address, expected)
            ("example.com", "203.0.113.7", false, true),
            ("mirror.corp", "10.1.2.3", false, true),
            ("example.com", "10.1.2.3", true, false),
            ("example.com", "127.0.0.1", false, false),
            ("example.com", "::ffff:127.0.0.1", false, false),
            ("example.com", "0.0.0.0", false, false),
            ("example.com", "169.254.169.254", false, false),
            ("example.com", "fd00:ec2::254", false, false),
            ("example.com", "fe80::1", false, false),
            ("localhost", "127.0.0.1", true, true),
            ("127.0.0.2", "127.0.0.2", true, true),
        ];
        for (host, address, is_own_address, expected) in cases {
            let is_allowed =
                parse_destination(host).may_resolve_to(address.parse().unwrap(), is_own_address);
            assert_eq!(is_allowed, expected, "{host} {address}");
        }
        for host in [
            "169.254.169.254",
            "0xa9fea9fe",
            "[::ffff:169.254.169.254]",
            "0.0.0.0",
        ] {
            assert!(parse_destination(host).is_forbidden(), "{host}");
        }
    }
}
