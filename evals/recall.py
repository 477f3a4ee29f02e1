#!/usr/bin/env python3
"""Measures how often `loom find` and plain BM25 rank the file that a change has edited."""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

TUNING_REPOSITORIES = {"django/django", "sympy/sympy"}
RANKS = (1, 3, 5)
BM25_K1 = 1.5
BM25_B = 0.75
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
TEST_PATH = re.compile(r"(^|/)(tests?|__tests__|test_[^/]*)(/|$)|\.(spec|test)\.")


@dataclass
class Query:
    git_directory: Path
    commit: str
    text: str
    expected_path: str


def run_git(git_directory: Path, *arguments: str, index: Path | None = None) -> str:
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    return subprocess.run(
        ["git", "--git-dir", str(git_directory), *arguments],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        check=True,
    ).stdout


def load_issue_queries(options: argparse.Namespace) -> list[Query]:
    """Each issue of SWE-bench Lite has a patch of one file."""
    queries = []
    for line in options.data.read_text().splitlines():
        issue = json.loads(line)["meta_data"]
        if (issue["repo"] in TUNING_REPOSITORIES) == (options.set == "tuning"):
            owner, name = issue["repo"].split("/")
            queries.append(
                Query(
                    Path(options.clones.format(owner=owner, name=name)),
                    issue["base_commit"],
                    issue["problem_statement"],
                    re.findall(r"^--- a/(.*)", issue["patch"], re.MULTILINE)[0],
                )
            )
    return queries


def load_commit_queries(options: argparse.Namespace) -> list[Query]:
    """Takes the latest commits that modify one file with the extension, apart from tests."""
    log = run_git(
        options.git_directory,
        "log",
        "--no-merges",
        "--name-status",
        "--format=%x00%P %s",
        f"--max-count={options.count * 20}",
    )
    queries = []
    for record in log.split("\0")[1:]:
        header, *changes = record.splitlines()
        parent, _, subject = header.partition(" ")
        sources = [
            change.split("\t")
            for change in changes
            if change.endswith(options.extension)
            and not TEST_PATH.search(change.split("\t")[-1])
        ]
        if len(sources) == 1 and sources[0][0] == "M":
            queries.append(Query(options.git_directory, parent, subject, sources[0][1]))
    return queries[: options.count]


def count_words(text: str) -> Counter[str]:
    return Counter(map(str.lower, WORD.findall(text)))


class Bm25:
    """The baseline. Unlike loom, it is told the language, and does not rank tests."""

    def __init__(self) -> None:
        self.documents: dict[tuple[str, str], Counter[str]] = {}

    def rank_files(self, query: Query, tree: Path) -> list[str]:
        documents = {}
        listing = run_git(query.git_directory, "ls-tree", "-rz", query.commit)
        for row in listing.split("\0")[:-1]:
            blob, path = row.split("\t", 1)
            is_source = path.endswith(Path(query.expected_path).suffix)
            if is_source and not TEST_PATH.search(path) and (tree / path).is_file():
                documents[blob, path] = self.documents.get((blob, path)) or count_words(
                    path + "\n" + (tree / path).read_text(errors="replace")
                )
        self.documents = documents
        lengths = {key: words.total() for key, words in documents.items()}
        mean_length = statistics.mean(lengths.values())
        scores = dict.fromkeys(documents, 0.0)
        for word, query_count in count_words(query.text).items():
            keys = [key for key, words in documents.items() if word in words]
            idf = math.log1p((len(documents) - len(keys) + 0.5) / (len(keys) + 0.5))
            for key in keys:
                count = documents[key][word]
                norm = 1 - BM25_B + BM25_B * lengths[key] / mean_length
                scores[key] += query_count * idf * count / (count + BM25_K1 * norm)
        return [path for _, path in sorted(scores, key=lambda key: -scores[key])]


def rank_with_loom(query: Query, tree: Path, loom: Path) -> list[str]:
    process = subprocess.run(
        [loom.resolve(), "find", "-"],
        input=query.text,
        cwd=tree,
        env=os.environ | {"LOOM_HOME": str(tree.with_name("home"))},
        capture_output=True,
        text=True,
        check=False,
    )
    return [line.partition(":")[0] for line in process.stdout.splitlines()]


def get_commit_time(query: Query) -> int:
    return int(run_git(query.git_directory, "log", "-1", "--format=%ct", query.commit))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--loom", type=Path, default=Path(__file__).parent / "../target/release/loom"
    )
    sources = parser.add_subparsers(required=True)
    issues = sources.add_parser("issues", help="the issues of SWE-bench Lite")
    issues.add_argument("data", type=Path, help="LocAgent's loc_outputs.jsonl")
    issues.add_argument("clones", help="each git directory, as in src/{name}/.git")
    issues.add_argument("--set", choices=["tuning", "held-out"], default="tuning")
    issues.set_defaults(load_queries=load_issue_queries)
    commits = sources.add_parser("commits", help="the subjects of commits")
    commits.add_argument("git_directory", type=Path)
    commits.add_argument("extension", help="that of the source files, such as .rs")
    commits.add_argument("--count", type=int, default=100)
    commits.set_defaults(load_queries=load_commit_queries)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    queries = options.load_queries(options)
    # In this order, few files change from one query to the next.
    queries.sort(key=lambda query: (query.git_directory, get_commit_time(query)))
    baseline = Bm25()
    hits: Counter[tuple[str, int]] = Counter()
    durations = []
    with tempfile.TemporaryDirectory() as directory:
        for query in queries:
            key = re.sub(r"\W", "_", str(query.git_directory))
            tree = Path(directory, key)
            tree.mkdir(exist_ok=True)
            checkout = [f"--work-tree={tree}", "read-tree", "--reset", "-u"]
            index = tree.with_suffix(".index")
            run_git(query.git_directory, *checkout, query.commit, index=index)
            start_time = time.monotonic()
            rankings = {"loom": rank_with_loom(query, tree, options.loom)}
            durations.append(time.monotonic() - start_time)
            rankings["BM25"] = baseline.rank_files(query, tree)
            for name, paths in rankings.items():
                for rank in RANKS:
                    hits[name, rank] += query.expected_path in paths[:rank]
    for name in ("loom", "BM25"):
        recalls = [
            f"at {rank}: {hits[name, rank] / len(queries):.1%}" for rank in RANKS
        ]
        print(f"{name}, {len(queries)} queries · " + " · ".join(recalls))
    print(f"median time of loom find: {statistics.median(durations) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
