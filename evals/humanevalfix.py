"""Lays out bugs of HumanEvalFix (Muennighoff et al., OctoPack, 2023) as small projects."""

import json
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from tasks import Task

from sandbox import run_check, write_files

PROBLEM_COUNT = 164
TASKS_PER_LANGUAGE = 15
MAX_VISIBLE_TESTS = 5
MIN_TESTS = 4
SEED = 1

Row = dict[str, str]


def select_visible(tests: list[str]) -> list[str]:
    """At least one test stays hidden."""
    if len(tests) < MIN_TESTS:
        return []
    return tests[: min(MAX_VISIBLE_TESTS, len(tests) - 1)]


def find_arguments(source: str, callee: str) -> list[str]:
    """Returns the text between the parentheses of each call of `callee`."""
    texts = []
    for match in re.finditer(re.escape(callee) + r"\(", source):
        depth = 1
        for token in re.finditer(
            r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[()]""", source[match.end() :]
        ):
            depth += {"(": 1, ")": -1}.get(token.group(), 0)
            if depth == 0:
                text = source[match.end() : match.end() + token.start()]
                texts.append(re.sub(r"\s*\n\s*", " ", text).strip())
                break
    return texts


def create_task(
    source_name: str,
    test_name: str,
    test: str,
    check: str,
    files: dict[str, str],
    hidden_files: dict[str, str],
) -> Task:
    return Task(
        name="",
        kind="bug",
        prompt=f"The tests in {test_name} fail. Fix the bug in {source_name}.",
        files=files,
        test=test,
        hidden_files=hidden_files,
        check=check,
        changes=[source_name],
    )


def build_python_task(row: Row, body: str) -> Task:
    name = row["entry_point"]
    lines = re.findall(
        r"^    (assert .*)$", row["test"].replace("candidate", name), re.MULTILINE
    )
    assertions = [
        re.sub(r""", ["'][^"']*["']$""", "", line) for line in lines if name in line
    ]
    tests = [
        f"\n\ndef test_{index + 1}():\n    {line}\n"
        for index, line in enumerate(select_visible(assertions))
    ]
    header = f"from {name} import *\n"
    files = {
        f"{name}.py": row["declaration"].lstrip() + body,
        f"test_{name}.py": f"from {name} import {name}\n" + "".join(tests),
    }
    return create_task(
        f"{name}.py",
        f"test_{name}.py",
        "python3 -m pytest -q",
        "python3 -B hidden.py",
        files,
        {"hidden.py": header + row["test"]},
    )


def convert_js_assertion(condition: str) -> str:
    operands = condition.split(" === ")
    if len(operands) != 2:
        return f"assert.ok({condition});"
    actual, expected = (
        re.sub(r"^JSON\.stringify\(\s*(.*?)\s*\)$", r"\1", operand)
        for operand in operands
    )
    return f"assert.deepEqual({actual}, {expected});"


def build_js_task(row: Row, body: str) -> Task:
    name = row["entry_point"]
    conditions = select_visible(find_arguments(row["test"], "console.assert"))
    tests = [
        f"\ntest('case {index + 1}', () => {{\n  {convert_js_assertion(condition)}\n}});\n"
        for index, condition in enumerate(conditions)
    ]
    header = f"const assert = require('node:assert/strict');\nconst {{ {name} }} = require('./{name}');\n"
    files = {
        "package.json": json.dumps(
            {"name": "example", "scripts": {"test": "node --test"}}, indent=2
        )
        + "\n",
        f"{name}.js": f"{(row['declaration'] + body).strip()}\n\nmodule.exports = {{ {name} }};\n",
        f"{name}.test.js": "const { test } = require('node:test');\n"
        + header
        + "".join(tests),
    }
    hidden = header + row["test"].replace("console.assert", "assert.ok")
    return create_task(
        f"{name}.js",
        f"{name}.test.js",
        "npm test",
        "node hidden.js",
        files,
        {"hidden.js": hidden},
    )


def build_rust_task(row: Row, body: str) -> Task:
    name = row["entry_point"]
    source = (
        re.sub(r"^use .*\n", "", row["declaration"], flags=re.MULTILINE).strip()
        + body.rstrip()
        + "\n"
    )
    source = re.sub(r"^fn ", "pub fn ", source, flags=re.MULTILINE)
    source = re.sub(r"\n\s*\n", "\n", source)
    paths = {
        "HashSet": "collections::HashSet",
        "HashMap": "collections::HashMap",
        "cmp::": "cmp",
        "Index": "ops::Index",
    }
    imports = "".join(
        f"use std::{path};\n" for word, path in paths.items() if word in source
    )
    assertions = [
        f"{macro}({text});"
        for macro in ("assert_eq!", "assert!")
        for text in find_arguments(row["test"], macro)
    ]
    tests = [
        f"\n#[test]\nfn case_{index + 1}() {{\n    {line}\n}}\n"
        for index, line in enumerate(select_visible(assertions))
    ]
    files = {
        "Cargo.toml": '[package]\nname = "example"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": imports + source,
        f"tests/{name}.rs": f"use example::{name};\n" + "".join(tests),
    }
    hidden = {"tests/hidden.rs": "use example::*;\n" + row["test"]}
    return create_task(
        "src/lib.rs",
        f"tests/{name}.rs",
        "cargo test",
        "cargo test --test hidden",
        files,
        hidden,
    )


BUILDERS: dict[str, Callable[[Row, str], Task]] = {
    "python": build_python_task,
    "js": build_js_task,
    "rust": build_rust_task,
}


def passes(task: Task, script: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory) / "project", task.files | task.hidden_files)
        return run_check(Path(directory), script)


def is_usable(buggy: Task, correct: Task) -> bool:
    """The visible tests must show the bug without hanging, and the reference must pass all."""
    visible_test = buggy.test.replace("cargo test", "rm tests/hidden.rs; cargo test")
    fails_quickly = (
        f"timeout 20 sh -c '{visible_test}'; case $? in 1|101) ;; *) exit 1;; esac"
    )
    return passes(buggy, fails_quickly) and passes(
        correct, f"{correct.test} && {correct.check}"
    )


def load_tasks(data_directory: Path, is_held_out: bool) -> list[Task]:
    """A third of the problems is held out, in every language. No problem is used twice."""
    numbers = list(range(PROBLEM_COUNT))
    random.Random(SEED).shuffle(numbers)
    boundary = PROBLEM_COUNT // 3
    remaining = numbers[:boundary] if is_held_out else numbers[boundary:]
    task_count = TASKS_PER_LANGUAGE // 3 * (1 if is_held_out else 2)
    rows = {
        language: [
            json.loads(line)
            for line in (data_directory / language / "data/humanevalpack.jsonl")
            .read_text()
            .splitlines()
        ]
        for language in BUILDERS
    }
    tasks = []
    for language, build_task in list(BUILDERS.items()) * task_count:
        while remaining:
            number = remaining.pop(0)
            row = rows[language][number]
            task = build_task(row, row["buggy_solution"])
            if is_usable(task, build_task(row, row["canonical_solution"])):
                task.name = f"{language}-{number}"
                tasks.append(task)
                break
    return tasks
