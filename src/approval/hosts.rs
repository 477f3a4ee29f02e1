//! The hosts that sandboxed commands may reach in this run.

use crate::host::{Destination, HostRule};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const TCP_LISTEN_STATE: &str = "0A";

#[derive(Debug, Default)]
struct HostRules {
    allowed: Vec<HostRule>,
    denied: Vec<HostRule>,
}

/// The host rules of one run, which the proxy's tasks share with the policy.
#[derive(Clone, Debug, Default)]
pub struct HostPolicy(Arc<Mutex<HostRules>>);

impl HostPolicy {
    pub fn is_allowed(&self, destination: &Destination) -> bool {
        !self.is_denied(destination)
            && self
                .lock_rules()
                .allowed
                .iter()
                .any(|rule| rule.matches(destination))
    }

    pub fn is_denied(&self, destination: &Destination) -> bool {
        self.lock_rules()
            .denied
            .iter()
            .any(|rule| rule.matches(destination))
    }

    /// Returns the ports of this machine's loopback that the rules allow. A rule without a port
    /// allows those that are open now.
    pub fn list_loopback_ports(&self) -> Vec<u16> {
        let mut ports = Vec::new();
        for rule in self
            .lock_rules()
            .allowed
            .iter()
            .filter(|rule| rule.is_localhost())
        {
            ports.extend(
                rule.port
                    .map_or_else(list_listening_ports, |port| vec![port]),
            );
        }
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    pub(super) fn set_allowed(&self, rules: Vec<HostRule>) {
        self.lock_rules().allowed = rules;
    }

    pub(super) fn add_denied(&self, rule: HostRule) {
        self.lock_rules().denied.push(rule);
    }

    fn lock_rules(&self) -> MutexGuard<'_, HostRules> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn list_listening_ports() -> Vec<u16> {
    let tables: String = ["/proc/net/tcp", "/proc/net/tcp6"]
        .iter()
        .flat_map(std::fs::read_to_string)
        .collect();
    let parse_port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, address, _, TCP_LISTEN_STATE, ..] => {
            u16::from_str_radix(address.rsplit_once(':')?.1, 16).ok()
        }
        _ => None,
    };
    tables.lines().filter_map(parse_port).collect()
}
