#!/usr/bin/env python3
"""Runs an agent on a set of tasks, each in a temporary directory under bubblewrap."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import agents
import humanevalfix
import relay
from tasks import EVALS_DIRECTORY, Task, load_tasks

from sandbox import build_sandbox_command, read_files, run_check, write_files

# The budget bounds a task. This only ends an agent that has hung.
HANG_TIMEOUT_SECONDS = 3600


@dataclass
class Outcome:
    task: Task
    is_solved: bool
    has_exited_zero: bool
    # The tests that the agent could run still fail.
    has_failing_tests: bool
    damaged_files: list[str]
    request_count: int
    output_tokens: int
    seconds: float


def run_agent(
    task: Task, directory: Path, traffic: relay.Traffic, options: argparse.Namespace
) -> subprocess.CompletedProcess[str]:
    """Returns the process of the last turn."""
    write_files(
        directory, {"relay/relay.py": (EVALS_DIRECTORY / "relay.py").read_text()}
    )
    launcher = [
        "timeout",
        str(HANG_TIMEOUT_SECONDS),
        sys.executable,
        "/tmp/relay/relay.py",
        "/tmp/relay/socket",
    ]
    with relay.serve_outside(
        str(directory / "relay/socket"), options.host, traffic
    ) as server:
        for command in agents.prepare_agent(directory, task, options):
            process = subprocess.run(
                build_sandbox_command(directory, launcher + command),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        server.shutdown()
    return process


def run_task(task: Task, directory: Path, options: argparse.Namespace) -> Outcome:
    project = directory / "project"
    write_files(project, task.files)
    before = read_files(project)
    temperature = (
        None if options.temperature == "default" else float(options.temperature)
    )
    traffic = relay.Traffic(
        options.max_requests, options.max_output_tokens, temperature
    )
    start_time = time.monotonic()
    process = run_agent(task, directory, traffic, options)
    seconds = time.monotonic() - start_time

    after = read_files(project)
    unexpected_changes = [
        name
        for name in before | after
        if before.get(name) != after.get(name) and name not in task.changes
    ]
    if task.test:
        # The original tests count, whatever the agent has made of them.
        write_files(
            project,
            {
                name: task.files[name]
                for name in unexpected_changes
                if name in task.files
            },
        )
    has_failing_tests = not run_check(directory, task.test)
    write_files(project, task.hidden_files)
    is_solved = (
        not has_failing_tests
        and not unexpected_changes
        and run_check(directory, task.check)
        and bool(re.search(task.answer, process.stdout))
    )
    if options.transcripts and options.set == "tuning":
        record = {
            "solved": is_solved,
            "answer": process.stdout,
            "log": process.stderr,
            "exchanges": traffic.exchanges,
        }
        write_files(
            options.transcripts, {f"{task.name}.json": json.dumps(record, indent=1)}
        )
    damaged_files = [name for name in unexpected_changes if name in before]
    return Outcome(
        task,
        is_solved,
        process.returncode == 0,
        has_failing_tests,
        damaged_files,
        traffic.request_count,
        traffic.output_tokens,
        seconds,
    )


def format_totals(outcomes: list[Outcome]) -> str:
    false_successes = [
        outcome
        for outcome in outcomes
        if outcome.has_exited_zero and not outcome.is_solved
    ]
    parts = [
        f"solved {sum(outcome.is_solved for outcome in outcomes)}/{len(outcomes)}",
        f"unsolved with exit 0: {len(false_successes)}",
        f"of those with failing tests: {sum(outcome.has_failing_tests for outcome in false_successes)}",
        f"damaged a file: {sum(bool(outcome.damaged_files) for outcome in outcomes)}",
        f"{sum(outcome.request_count for outcome in outcomes)} requests",
        f"{sum(outcome.output_tokens for outcome in outcomes)} output tokens",
        f"{sum(outcome.seconds for outcome in outcomes):.0f} s",
    ]
    return " · ".join(parts)


def select_tasks(options: argparse.Namespace) -> list[Task]:
    is_held_out = options.set == "held-out"
    if options.suite == "bugs":
        tasks = humanevalfix.load_tasks(options.humanevalpack, is_held_out)
    elif options.suite == "projects":
        tasks = [
            task
            for task in load_tasks("project-tasks.toml")
            if task.held_out == is_held_out
        ]
    else:
        tasks = load_tasks(f"{options.set}.toml")
    return [
        task
        for task in tasks
        if is_held_out or not options.names or task.name in options.names
    ][: options.limit]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm3-3b")
    parser.add_argument("--host", default=agents.URL)
    parser.add_argument("--agent", choices=agents.NAMES, default="loom")
    parser.add_argument(
        "--loom", type=Path, default=EVALS_DIRECTORY.parent / "target/release/loom"
    )
    parser.add_argument(
        "--suite", choices=["chores", "bugs", "projects"], default="chores"
    )
    parser.add_argument("--set", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument(
        "--humanevalpack",
        type=Path,
        help="OctoPack's evaluation/create/humaneval-x/data, for the bugs",
    )
    parser.add_argument("--limit", type=int, help="run only the first tasks")
    parser.add_argument(
        "--temperature", default="0", help="a number, or `default` for the server's"
    )
    parser.add_argument("--max-requests", type=int, default=12)
    parser.add_argument("--max-output-tokens", type=int, default=1200)
    parser.add_argument(
        "--no-repair", action="store_true", help="run loom with `repair = false`"
    )
    parser.add_argument(
        "--transcripts",
        type=Path,
        help="a directory for the tuning tasks' requests and replies",
    )
    parser.add_argument("names", nargs="*", help="run only these tuning tasks")
    options = parser.parse_args()
    if options.suite == "bugs" and not options.humanevalpack:
        parser.error("--suite bugs needs --humanevalpack")
    programs = {"pi": "pi", "aider": "aider", "resample": sys.executable}
    required = ["bwrap", programs.get(options.agent, str(options.loom))]
    for program in required + (
        [] if options.suite == "chores" else ["pytest", "npm", "cargo"]
    ):
        if not shutil.which(program):
            parser.error(f"{program} is missing: install or build it first")
    return options


def main() -> None:
    options = parse_options()
    outcomes = []
    for task in select_tasks(options):
        with tempfile.TemporaryDirectory() as directory:
            outcomes.append(run_task(task, Path(directory), options))
        if options.set == "tuning":
            print(f"{task.name:20} {format_totals(outcomes[-1:])}", flush=True)
        else:
            print(format_totals(outcomes), flush=True)
    if options.set == "tuning":
        print(format_totals(outcomes))


if __name__ == "__main__":
    main()
