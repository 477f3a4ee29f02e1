//! Ollama's endpoints that list, describe and pull models.

use crate::event::{Activity, Event, EventSink};
use crate::model::http::{HttpClient, LineReader};
use crate::model::info::parse_parameter_count;
use crate::model::optional::ignore_invalid;
use crate::model::stream::to_token_count;
use crate::model::{
    Capabilities, DEFAULT_CONTEXT_WINDOW, InstalledModel, LoadedModel, ModelDetails, ModelError,
    is_same_model,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;

#[derive(Deserialize)]
struct Version {
    version: String,
}

/// The response of `/api/tags` and of `/api/ps`.
#[derive(Default, Deserialize)]
struct ModelList {
    models: Option<Vec<ModelEntry>>,
}

#[derive(Deserialize)]
struct ModelEntry {
    name: String,
    #[serde(default, deserialize_with = "ignore_invalid")]
    size: Option<u64>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    size_vram: Option<u64>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    context_length: Option<i64>,
    capabilities: Option<Vec<String>>,
    remote_host: Option<String>,
}

/// The response of `/api/show`.
#[derive(Deserialize)]
struct ModelDescription {
    capabilities: Option<Vec<String>>,
    remote_host: Option<String>,
    /// The `PARAMETER` lines of the Modelfile.
    parameters: Option<String>,
    /// GGUF metadata, whose keys depend on the architecture.
    #[serde(default)]
    model_info: Value,
    #[serde(default, deserialize_with = "ignore_invalid")]
    details: Option<FormatDetails>,
}

#[derive(Deserialize)]
struct FormatDetails {
    parameter_size: Option<String>,
}

impl ModelDescription {
    fn get_parameter_count(&self) -> Option<u64> {
        let exact_count = self.model_info["general.parameter_count"].as_u64();
        exact_count
            .or_else(|| parse_parameter_count(self.details.as_ref()?.parameter_size.as_ref()?))
    }

    fn get_trained_context_window(&self) -> Option<usize> {
        let architecture = self.model_info["general.architecture"].as_str()?;
        to_token_count(self.model_info[format!("{architecture}.context_length")].as_i64())
    }

    fn get_modelfile_context_window(&self) -> Option<usize> {
        let mut lines = self.parameters.as_ref()?.lines();
        to_token_count(lines.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PullProgress {
    error: Option<String>,
    status: String,
    digest: String,
    completed: u64,
    total: u64,
}

pub async fn get_version(http: &HttpClient, events: &dyn EventSink) -> Result<String, ModelError> {
    let response: Version = http.fetch_json("/api/version", None, events).await?;
    Ok(response.version)
}

pub async fn list_models(
    http: &HttpClient,
    events: &dyn EventSink,
) -> Result<Vec<InstalledModel>, ModelError> {
    let list: ModelList = http.fetch_json("/api/tags", None, events).await?;
    let entries = list.models.into_iter().flatten();
    let chat_models =
        entries.filter(|entry| has_capability(&entry.capabilities, "completion").unwrap_or(true));
    let models = chat_models.map(|entry| InstalledModel {
        is_cloud: is_cloud_model(&entry.name, &entry.remote_host),
        size_bytes: entry.size.filter(|&size| size > 0),
        name: entry.name,
    });
    Ok(models.collect())
}

pub async fn list_loaded_models(http: &HttpClient, events: &dyn EventSink) -> Vec<LoadedModel> {
    let list: ModelList = http
        .fetch_json("/api/ps", None, events)
        .await
        .unwrap_or_default();
    let models = list.models.into_iter().flatten().map(|entry| {
        let scaled_gpu_bytes = entry.size_vram.unwrap_or(0).saturating_mul(100);
        LoadedModel {
            name: entry.name,
            context_window: to_token_count(entry.context_length),
            gpu_percent: scaled_gpu_bytes
                .checked_div(entry.size.unwrap_or(0))
                .unwrap_or(0),
        }
    });
    models.collect()
}

pub async fn describe_model(
    http: &HttpClient,
    name: &str,
    events: &dyn EventSink,
) -> Result<ModelDetails, ModelError> {
    let (description, loaded_models) = tokio::join!(
        http.fetch_json::<ModelDescription>("/api/show", Some(json!({"model": name})), events),
        list_loaded_models(http, events)
    );
    let description = description?;
    let loaded_model = loaded_models
        .iter()
        .find(|model| is_same_model(&model.name, name));
    let loaded_window = loaded_model
        .and_then(|model| model.context_window)
        .unwrap_or(0);
    let default_window = description
        .get_modelfile_context_window()
        .unwrap_or(DEFAULT_CONTEXT_WINDOW.max(loaded_window));
    let capabilities = &description.capabilities;
    Ok(ModelDetails {
        // Ollama does not report `OLLAMA_NUM_PARALLEL`, whose default is one.
        slot_count: 1,
        name: name.into(),
        capabilities: Capabilities {
            prompt_progress: false,
            tools: has_capability(capabilities, "tools").unwrap_or(true),
            thinking: has_capability(capabilities, "thinking").unwrap_or(false),
            vision: has_capability(capabilities, "vision").unwrap_or(false),
        },
        is_cloud: is_cloud_model(name, &description.remote_host),
        is_loaded: loaded_model.is_some(),
        parameter_count: description.get_parameter_count(),
        max_context_window: description.get_trained_context_window(),
        default_context_window: Some(default_window),
    })
}

pub async fn pull_model(
    http: &HttpClient,
    name: &str,
    events: &dyn EventSink,
) -> Result<(), ModelError> {
    let request = http.build_request(
        "/api/pull",
        Some(json!({"model": name}).to_string().into_bytes()),
    );
    let mut reader = LineReader::new(http.send_with_retries(request, events).await?);
    let mut layers: HashMap<String, PullProgress> = HashMap::new();
    while let Some(line) = reader.read_line().await? {
        let progress: PullProgress = serde_json::from_str(&line).unwrap_or_default();
        if let Some(message) = progress.error {
            // The registry responds with HTTP 412 if the model needs a newer Ollama.
            let needs_upgrade = message.contains("412");
            return Err(ModelError::PullFailed {
                name: name.into(),
                message,
                needs_upgrade,
            });
        }
        if progress.status == "success" {
            return Ok(());
        }
        layers.insert(progress.digest.clone(), progress);
        events.emit(Event::Waiting(Activity::Pulling {
            completed_bytes: layers
                .values()
                .map(|layer| layer.completed)
                .fold(0, u64::saturating_add),
            total_bytes: layers
                .values()
                .map(|layer| layer.total)
                .fold(0, u64::saturating_add),
        }));
    }
    Err(ModelError::PullInterrupted { name: name.into() })
}

/// Returns `None` if the server reports no capabilities.
fn has_capability(capabilities: &Option<Vec<String>>, name: &str) -> Option<bool> {
    Some(
        capabilities
            .as_ref()?
            .iter()
            .any(|capability| capability == name),
    )
}

fn is_cloud_model(name: &str, remote_host: &Option<String>) -> bool {
    name.ends_with(":cloud")
        || name.ends_with("-cloud")
        || remote_host.as_ref().is_some_and(|host| !host.is_empty())
}
