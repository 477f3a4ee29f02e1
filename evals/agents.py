"""The command line and the settings of each agent, inside a task's sandbox."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import relay
from tasks import EVALS_DIRECTORY, Task

from sandbox import write_files

URL = f"http://127.0.0.1:{relay.INNER_PORT}"
WINDOW = 8192
NAMES = ["loom", "loom-fix", "pi", "aider", "resample"]


def prepare_agent(
    directory: Path, task: Task, options: argparse.Namespace
) -> list[list[str]]:
    """Writes the agent's files into `directory`, and returns one command for each turn."""
    if options.agent == "pi":
        return prepare_pi(directory, task, options)
    if options.agent == "aider":
        return prepare_aider(directory, task, options)
    if options.agent == "resample":
        shutil.copy(EVALS_DIRECTORY / "resample.py", directory / "relay")
        arguments = [
            URL,
            options.model,
            str(WINDOW),
            task.test,
            task.changes[0],
            task.prompt,
        ]
        return [[sys.executable, "/tmp/relay/resample.py", *arguments]]
    return prepare_loom(directory, task, options)


def build_turn_commands(command: list[str], task: Task) -> list[list[str]]:
    """loom and pi take the same flags for a prompt and for its follow-up."""
    commands = [[*command, "-p", task.prompt]]
    if task.follow_up:
        commands.append([*command, "--continue", "-p", task.follow_up])
    return commands


def prepare_loom(
    directory: Path, task: Task, options: argparse.Namespace
) -> list[list[str]]:
    if options.no_repair:
        write_files(directory, {"home/.loom/config.toml": "repair = false\n"})
    shutil.copy(options.loom, directory / "relay/loom")
    command = [
        "/tmp/relay/loom",
        "--host",
        URL,
        "--model",
        options.model,
        "--ctx",
        str(WINDOW),
        "--mode",
        "full",
    ]
    if options.agent == "loom-fix":
        return [[*command, "fix"]]
    return build_turn_commands(command, task)


def prepare_pi(
    directory: Path, task: Task, options: argparse.Namespace
) -> list[list[str]]:
    provider = {
        "baseUrl": f"{URL}/v1",
        "api": "openai-completions",
        "apiKey": "ollama",
        "models": [{"id": options.model, "contextWindow": WINDOW}],
    }
    write_files(
        directory,
        {"home/.pi/agent/models.json": json.dumps({"providers": {"ollama": provider}})},
    )
    variables = ["PI_OFFLINE=1", "PI_SKIP_VERSION_CHECK=1", "PI_TELEMETRY=0"]
    command = [
        "env",
        *variables,
        "pi",
        "--provider",
        "ollama",
        "--model",
        options.model,
    ]
    return build_turn_commands(command, task)


def prepare_aider(
    directory: Path, task: Task, options: argparse.Namespace
) -> list[list[str]]:
    model = f"ollama_chat/{options.model}"
    settings = [
        {"name": model, "edit_format": "whole", "extra_params": {"num_ctx": WINDOW}}
    ]
    write_files(directory, {"home/.aider.model.settings.yml": json.dumps(settings)})
    variables = [f"OLLAMA_API_BASE={URL}", "LITELLM_LOCAL_MODEL_COST_MAP=True"]
    flags = [
        "--yes-always",
        "--no-git",
        "--no-check-update",
        "--no-analytics",
        "--no-show-model-warnings",
        "--no-pretty",
        "--auto-test",
    ]
    command = [
        "env",
        *variables,
        "aider",
        "--model",
        model,
        *flags,
        "--test-cmd",
        task.test,
        *task.changes,
    ]
    return [
        [*command, "--message", prompt]
        for prompt in (task.prompt, task.follow_up)
        if prompt
    ]
