"""The form of a task, and the tasks in this directory's TOML files."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

EVALS_DIRECTORY = Path(__file__).resolve().parent


@dataclass
class Task:
    """docs/evals.md describes the fields."""

    name: str
    kind: str
    prompt: str
    project: str = ""
    files: dict[str, str] = field(default_factory=dict)
    follow_up: str = ""
    answer: str = ""
    test: str = ""
    hidden_files: dict[str, str] = field(default_factory=dict)
    check: str = ""
    changes: list[str] = field(default_factory=list)
    long: bool = False
    held_out: bool = False


def load_tasks(file_name: str) -> list[Task]:
    projects = tomllib.loads((EVALS_DIRECTORY / "projects.toml").read_text())
    document = tomllib.loads((EVALS_DIRECTORY / file_name).read_text())
    projects |= document.get("projects", {})
    tasks = [Task(**task) for task in document["task"]]
    for task in tasks:
        task.files = projects.get(task.project, {}) | task.files
    # Tasks in one project share their system prompt, which the server then reads only once.
    return sorted(tasks, key=lambda task: task.project)
