//! Lists and describes models. Each server reports the context window at its own endpoint.

use crate::event::EventSink;
use crate::model::http::HttpClient;
use crate::model::info::parse_parameter_count;
use crate::model::optional::ignore_invalid;
use crate::model::stream::to_token_count;
use crate::model::{Capabilities, InstalledModel, ModelDetails, ModelError};
use serde::Deserialize;

/// vLLM reports no limit, and batches at least this many requests.
const MAX_SLOTS: usize = 4;

/// The response of `/v1/models`.
#[derive(Deserialize)]
struct ModelList {
    data: Option<Vec<ModelEntry>>,
}

#[derive(Deserialize)]
struct ModelEntry {
    id: String,
    /// Only vLLM sends this.
    #[serde(default, deserialize_with = "ignore_invalid")]
    max_model_len: Option<i64>,
    /// Only llama.cpp sends this.
    #[serde(default, deserialize_with = "ignore_invalid")]
    meta: Option<ModelMetadata>,
}

#[derive(Deserialize)]
struct ModelMetadata {
    n_params: Option<u64>,
}

/// The response of llama.cpp's `/props`.
#[derive(Default, Deserialize)]
struct LlamaCppProperties {
    default_generation_settings: Option<GenerationSettings>,
    chat_template_caps: Option<TemplateCapabilities>,
    modalities: Option<Modalities>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    total_slots: Option<usize>,
}

#[derive(Deserialize)]
struct GenerationSettings {
    n_ctx: Option<i64>,
}

#[derive(Deserialize)]
struct TemplateCapabilities {
    supports_tools: Option<bool>,
}

#[derive(Deserialize)]
struct Modalities {
    vision: Option<bool>,
}

/// The response of LM Studio's `/api/v1/models`.
#[derive(Default, Deserialize)]
struct LmStudioModelList {
    models: Vec<LmStudioModel>,
}

#[derive(Deserialize)]
struct LmStudioModel {
    key: Option<String>,
    params_string: Option<String>,
    #[serde(default)]
    loaded_instances: Vec<LmStudioInstance>,
}

#[derive(Deserialize)]
struct LmStudioInstance {
    id: String,
    config: Option<LmStudioInstanceConfig>,
}

#[derive(Deserialize)]
struct LmStudioInstanceConfig {
    context_length: Option<i64>,
}

impl LmStudioModelList {
    fn find_parameter_count(&self, name: &str) -> Option<u64> {
        let model = self.models.iter().find(|model| {
            model.key.as_deref() == Some(name)
                || model
                    .loaded_instances
                    .iter()
                    .any(|instance| instance.id == name)
        })?;
        parse_parameter_count(model.params_string.as_ref()?)
    }

    fn find_context_window(&self, name: &str) -> Option<usize> {
        let mut instances = self.models.iter().flat_map(|model| &model.loaded_instances);
        let instance = instances.find(|instance| instance.id == name)?;
        to_token_count(instance.config.as_ref()?.context_length)
    }
}

pub async fn list_models(
    http: &HttpClient,
    events: &dyn EventSink,
) -> Result<Vec<InstalledModel>, ModelError> {
    let list: ModelList = http.fetch_json("/v1/models", None, events).await?;
    let chat_models = list
        .data
        .into_iter()
        .flatten()
        .filter(|entry| !entry.id.contains("embed"));
    Ok(chat_models
        .map(|entry| InstalledModel {
            name: entry.id,
            is_cloud: false,
            size_bytes: None,
        })
        .collect())
}

pub async fn describe_model(
    http: &HttpClient,
    name: &str,
    events: &dyn EventSink,
) -> Result<ModelDetails, ModelError> {
    let encoded_name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
    let properties_path = format!("/props?model={encoded_name}");
    let (list, llama_cpp, lm_studio) = tokio::join!(
        http.fetch_json::<ModelList>("/v1/models", None, events),
        http.fetch_json::<LlamaCppProperties>(&properties_path, None, events),
        http.fetch_json::<LmStudioModelList>("/api/v1/models", None, events),
    );
    let entry = list?
        .data
        .into_iter()
        .flatten()
        .find(|entry| entry.id == name);
    let llama_cpp = llama_cpp.unwrap_or_default();
    let lm_studio = lm_studio.unwrap_or_default();
    let is_llama_cpp = llama_cpp.default_generation_settings.is_some();
    let context_window = to_token_count(
        llama_cpp
            .default_generation_settings
            .and_then(|settings| settings.n_ctx),
    )
    .or_else(|| to_token_count(entry.as_ref()?.max_model_len))
    .or_else(|| lm_studio.find_context_window(name));
    let capabilities = Capabilities {
        // llama.cpp accepts tools for any model, and drops them if its template does not use them.
        tools: llama_cpp
            .chat_template_caps
            .and_then(|caps| caps.supports_tools)
            .unwrap_or(true),
        thinking: true,
        prompt_progress: is_llama_cpp,
        vision: llama_cpp
            .modalities
            .and_then(|modalities| modalities.vision)
            .unwrap_or(true),
    };
    let is_vllm = entry
        .as_ref()
        .is_some_and(|entry| entry.max_model_len.is_some());
    Ok(ModelDetails {
        slot_count: if is_vllm {
            MAX_SLOTS
        } else {
            llama_cpp.total_slots.unwrap_or(1).clamp(1, MAX_SLOTS)
        },
        name: name.into(),
        capabilities,
        is_cloud: false,
        is_loaded: true,
        parameter_count: entry
            .and_then(|entry| entry.meta?.n_params)
            .or_else(|| lm_studio.find_parameter_count(name)),
        max_context_window: context_window,
        default_context_window: context_window,
    })
}
