//! Deserializes the optional metadata of a response, whose type differs between servers.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Returns `None` for a value that is not a `T`, so that a count or an id cannot fail a turn.
pub(super) fn ignore_invalid<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(deserializer)?).ok())
}
