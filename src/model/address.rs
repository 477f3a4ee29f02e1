//! Server addresses, parsed the way Ollama parses `OLLAMA_HOST`.

use anyhow::{Context, Result};
use reqwest::Url;
use std::net::{IpAddr, Ipv6Addr};

const DEFAULT_PORT: u16 = 11434;

pub fn parse_address(input: &str) -> Result<Url> {
    let trimmed = input.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest, default_port) = match trimmed.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (scheme, rest, 443),
        Some((scheme, rest)) => (scheme, rest, 80),
        None if trimmed == "ollama.com" => ("https", trimmed, 443),
        None => ("http", trimmed, DEFAULT_PORT),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user_info, authority) =
        authority.split_at(authority.rfind('@').map_or(0, |index| index + 1));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if authority.parse::<Ipv6Addr>().is_err() && !port.ends_with(']') => {
            (host, port)
        }
        _ => (authority, ""),
    };
    // The same variable sets the server's bind address, which is often "all interfaces".
    let host = match host.trim_matches(['[', ']']) {
        "" | "0.0.0.0" => "127.0.0.1".to_owned(),
        "::" => "[::1]".to_owned(),
        host if host.contains(':') => format!("[{host}]"),
        host => host.to_owned(),
    };
    let port = port.parse().unwrap_or(default_port);
    let path = path.trim_end_matches('/');
    let url = Url::parse(&format!("{scheme}://{user_info}{host}:{port}/{path}")).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .with_context(|| {
            format!(
                "\"{input}\" is not a server address: write it like http://127.0.0.1:{DEFAULT_PORT}"
            )
        })
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.ends_with(".localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[test]
fn parses_every_form_that_ollama_accepts() {
    for (input, expected) in [
        ("", "http://127.0.0.1:11434/"),
        (" '0.0.0.0' ", "http://127.0.0.1:11434/"),
        (":1234", "http://127.0.0.1:1234/"),
        ("box", "http://box:11434/"),
        ("box:99999", "http://box:11434/"),
        ("http://box", "http://box/"),
        ("https://box/sub/", "https://box/sub"),
        ("::", "http://[::1]:11434/"),
        ("[::1]", "http://[::1]:11434/"),
        ("[::]:80", "http://[::1]/"),
        ("fe80::2", "http://[fe80::2]:11434/"),
        ("ollama.com", "https://ollama.com/"),
    ] {
        assert_eq!(parse_address(input).unwrap().as_str(), expected);
    }
    assert!(parse_address("ftp://box").is_err());
}
