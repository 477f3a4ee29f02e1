//! Selects a model and its context window, and offers to pull a model if none is installed.

use super::{AgentError, Services};
use crate::config::last_models;
use crate::conversation::ModelChoice;
use crate::event::{Decision, Detail, EventSink, TurnContext};
use crate::model::{ModelDetails, ModelError, Protocol, get_recommended_model, is_same_model};
use anyhow::anyhow;

/// For a server that does not report its window.
const ASSUMED_CONTEXT_WINDOW: usize = 8192;
const MIN_STORED_WINDOW: usize = 1024;

#[derive(Debug)]
pub(super) struct SelectedModel {
    pub details: ModelDetails,
    pub context_window: usize,
}

/// Selects the model and the window of a resumed session, except where a flag overrides them.
/// Returns `None` if another model has to be selected.
pub(super) async fn select_stored_model(
    services: &Services,
    stored: &ModelChoice,
    context: &TurnContext<'_>,
) -> Result<Option<SelectedModel>, AgentError> {
    let config = &services.config;
    if config.is_model_from_flag
        && !config
            .model
            .as_ref()
            .is_some_and(|name| is_same_model(name, &stored.name))
    {
        return Ok(None);
    }
    let Ok(details) = context
        .run_cancellable(services.model_client.describe_model(&stored.name, context))
        .await?
    else {
        return Ok(None);
    };
    // Any other server that reports a window has fixed it itself.
    let can_choose_window = services.model_client.protocol() == Protocol::Ollama
        || details.max_context_window.is_none();
    let stored_size = (can_choose_window && !config.is_window_from_flag)
        .then_some(stored.context_window.max(MIN_STORED_WINDOW));
    Ok(Some(finish_selection(
        services,
        details,
        stored_size,
        context,
    )))
}

/// Selects the configured model, or else the default one.
pub(super) async fn select_initial_model(
    services: &Services,
    context: &TurnContext<'_>,
) -> Result<SelectedModel, AgentError> {
    if let Some(name) = &services.config.model {
        let details = describe_model(services, name, context).await?;
        if !(details.is_cloud && services.config.is_model_from_project) {
            return Ok(finish_selection(services, details, None, context));
        }
        context.notify(format!(
            "the project's model {name} is ignored, since it runs in the cloud"
        ));
    }
    let details = match context
        .run_cancellable(find_default_model(services, context))
        .await??
    {
        Some(details) => details,
        None => offer_pull(services, context).await?,
    };
    Ok(finish_selection(services, details, None, context))
}

pub(super) async fn select_named_model(
    services: &Services,
    name: &str,
    context: &TurnContext<'_>,
) -> Result<SelectedModel, AgentError> {
    Ok(finish_selection(
        services,
        describe_model(services, name, context).await?,
        None,
        context,
    ))
}

/// Returns the name of an installed model with tools. If there is none, it pulls one first.
pub async fn pull_model_if_needed(
    services: &Services,
    context: &TurnContext<'_>,
) -> Result<String, AgentError> {
    let client = &services.model_client;
    if let Some(details) = context
        .run_cancellable(find_default_model(services, context))
        .await??
        && details.capabilities.tools
    {
        return Ok(details.name);
    }
    if client.protocol() != Protocol::Ollama {
        return Err(anyhow!(
            "only Ollama can pull models: load one on {}",
            client.address()
        )
        .into());
    }
    let model = get_recommended_model();
    context.notify(format!("pulling {} ({})", model.name, model.download_size));
    context
        .run_cancellable(client.pull_model(model.name, context))
        .await??;
    Ok(model.name.into())
}

async fn describe_model(
    services: &Services,
    name: &str,
    context: &TurnContext<'_>,
) -> Result<ModelDetails, AgentError> {
    Ok(context
        .run_cancellable(services.model_client.describe_model(name, context))
        .await??)
}

/// Returns the local model that was last used, or else a loaded or the newest one with tools.
async fn find_default_model(
    services: &Services,
    events: &dyn EventSink,
) -> Result<Option<ModelDetails>, ModelError> {
    let client = &services.model_client;
    let mut candidates = client.list_models(events).await?;
    candidates.retain(|model| !model.is_cloud);
    let last_name = last_models::get_last_model(&services.workspace.loom_home, client.address())
        .unwrap_or_default();
    let loaded_models = client.list_loaded_models(events).await;
    candidates.sort_by_key(|model| {
        let is_loaded = loaded_models.iter().any(|loaded| loaded.name == model.name);
        (!is_same_model(&model.name, &last_name), !is_loaded)
    });
    for candidate in candidates {
        let needs_tools =
            client.protocol() == Protocol::Ollama && !is_same_model(&candidate.name, &last_name);
        if let Ok(details) = client.describe_model(&candidate.name, events).await
            && !details.is_cloud
            && (details.capabilities.tools || !needs_tools)
        {
            return Ok(Some(details));
        }
    }
    Ok(None)
}

async fn offer_pull(
    services: &Services,
    context: &TurnContext<'_>,
) -> Result<ModelDetails, AgentError> {
    let client = &services.model_client;
    if client.protocol() != Protocol::Ollama {
        return Err(AgentError::NoModelListed {
            address: client.address().into(),
        });
    }
    let model = get_recommended_model();
    let question = format!(
        "No local model that can call tools is installed. Pull {} ({})?",
        model.name, model.download_size
    );
    if context.confirm(&question, Detail::None).await? != Decision::Allow {
        return Err(AgentError::NoModelInstalled {
            recommended_name: model.name,
        });
    }
    context
        .run_cancellable(client.pull_model(model.name, context))
        .await??;
    describe_model(services, model.name, context).await
}

/// Chooses the window, reports the model's limits, and stores it as the last model used.
fn finish_selection(
    services: &Services,
    details: ModelDetails,
    stored_size: Option<usize>,
    events: &dyn EventSink,
) -> SelectedModel {
    let name = &details.name;
    let configured_size = stored_size.or(services.config.context_window.map(|size| size.0));
    let requested_size = configured_size.or(details.default_context_window).unwrap_or_else(|| {
        events.notify(format!("the server does not report its window: set it with --ctx (assuming {ASSUMED_CONTEXT_WINDOW})"));
        ASSUMED_CONTEXT_WINDOW
    });
    let size = requested_size.min(details.max_context_window.unwrap_or(usize::MAX));
    if configured_size.is_some() && size < requested_size {
        events.notify(format!(
            "{name} takes at most {size} tokens, not {requested_size}: the window is {size}"
        ));
    }
    if !details.capabilities.tools {
        events.notify(format!("{name} does not support tools, so they go in its prompt: a model with tools does better"));
    }
    if details.is_cloud {
        events.notify(format!(
            "{name} is a cloud model: your prompts and code leave this machine"
        ));
    } else if !services.config.is_model_from_project {
        last_models::set_last_model(
            &services.workspace.loom_home,
            services.model_client.address(),
            name,
        );
    }
    SelectedModel {
        details,
        context_window: size,
    }
}
