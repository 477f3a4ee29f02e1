"""The baseline for bug fixing: runs the tests, asks for the corrected function, and resamples.

Usage: resample.py URL MODEL WINDOW TEST_COMMAND SOURCE_FILE PROMPT
"""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

INSTRUCTION = "Name the faulty line in one sentence. Then give the corrected function in one code block, without comments."
CODE_BLOCK = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
FAILURE_LINE = re.compile(r"^(E |>)|Error|panicked|left:|right:|actual:|expected:")
MAX_FAILURE_LINES = 8
TEST_TIMEOUT_SECONDS = 20
RETRY_TEMPERATURE = 0.9


def run_tests(command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [
            "timeout",
            str(TEST_TIMEOUT_SECONDS),
            "env",
            "PYTHONDONTWRITEBYTECODE=1",
            "sh",
            "-c",
            f"{command} 2>&1",
        ],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def request_code(url: str, body: dict[str, object]) -> str:
    """Stops reading at the end of the first code block."""
    request = urllib.request.Request(f"{url}/api/chat", json.dumps(body).encode())
    text = ""
    with urllib.request.urlopen(request) as response:
        for line in response:
            text += json.loads(line)["message"]["content"]
            if match := CODE_BLOCK.search(text):
                return match.group(1)
    return ""


def splice_function(source: str, code: str) -> str:
    """Replaces the top-level definition of the first function in `code`."""
    start = r"^(?:def|const|function|(?:pub )?fn) "
    definition = re.search(start + r"(\w+)", code, re.MULTILINE)
    if not definition:
        return source
    old = re.compile(
        rf"{start}{definition.group(1)}\b.*?(?={start}|^module\.exports|\Z)",
        re.MULTILINE | re.DOTALL,
    )
    code = re.sub(r"^fn ", "pub fn ", code[definition.start() :], flags=re.MULTILINE)
    return old.sub(lambda _: code + "\n", source, count=1)


def main() -> int:
    url, model, window, command, source_name, prompt = sys.argv[1:]
    path = Path(source_name)
    source = path.read_text()
    failure = [
        line
        for line in run_tests(command).stdout.splitlines()
        if FAILURE_LINE.search(line)
    ]
    message = "\n\n".join(
        [
            prompt,
            f"```\n{source}```",
            "\n".join(failure[:MAX_FAILURE_LINES]),
            INSTRUCTION,
        ]
    )
    attempt = 0
    while True:
        options = {
            "num_ctx": int(window),
            "seed": attempt,
            "temperature": RETRY_TEMPERATURE if attempt else 0,
        }
        try:
            code = request_code(
                url,
                {
                    "model": model,
                    "messages": [{"role": "user", "content": message}],
                    "options": options,
                },
            )
        except urllib.error.HTTPError:
            return 1
        path.write_text(splice_function(source, code))
        if run_tests(command).returncode == 0:
            return 0
        path.write_text(source)
        attempt += 1


if __name__ == "__main__":
    sys.exit(main())
