//! `last-models.json`: the model last used on each server.

use crate::atomic;
use std::collections::BTreeMap;
use std::path::Path;

const FILE_NAME: &str = "last-models.json";

pub fn get_last_model(loom_home: &Path, server_address: &str) -> Option<String> {
    load_models(loom_home).remove(server_address)
}

/// Ignores a failure: the session reports a `loom_home` that cannot be written.
pub fn set_last_model(loom_home: &Path, server_address: &str, name: &str) {
    let mut models = load_models(loom_home);
    let previous_name = models.insert(server_address.into(), name.into());
    if previous_name.as_deref() != Some(name)
        && let Ok(json) = serde_json::to_vec(&models)
    {
        let _ = atomic::write_private(&loom_home.join(FILE_NAME), &json);
    }
}

fn load_models(loom_home: &Path) -> BTreeMap<String, String> {
    let json = std::fs::read(loom_home.join(FILE_NAME)).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}
