"""A task's directory, and the bubblewrap sandbox in which everything of a task runs."""

import os
import subprocess
from pathlib import Path

PROJECT = "/tmp/project"
HOME = "/tmp/home"
BUILD_OUTPUT = {"__pycache__", ".pytest_cache", "target", "Cargo.lock"}
CHECK_TIMEOUT_SECONDS = 30


def build_sandbox_command(directory: Path, command: list[str]) -> list[str]:
    """`directory` becomes /tmp. The rest is read-only, and only loopback exists."""
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": HOME,
        "LANG": "C.UTF-8",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    }
    options = [
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--tmpfs",
        "/run",
        "--cap-drop",
        "ALL",
        "--unshare-net",
        "--unshare-pid",
        "--new-session",
        "--die-with-parent",
        "--clearenv",
    ]
    for name, value in environment.items():
        options += ["--setenv", name, value]
    options += ["--bind", str(directory), "/tmp", "--chdir", PROJECT]
    return ["bwrap", *options, *command]


def run_check(directory: Path, script: str) -> bool:
    command = ["timeout", str(CHECK_TIMEOUT_SECONDS), "sh", "-c", script]
    process = subprocess.run(
        build_sandbox_command(directory, command), capture_output=True, check=False
    )
    return process.returncode == 0


def write_files(root: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode())


def read_files(root: Path) -> dict[str, bytes]:
    paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return {
        str(path): (root / path).read_bytes()
        for path in paths
        if not BUILD_OUTPUT & set(path.parts) and not path.parts[0].startswith(".aider")
    }
