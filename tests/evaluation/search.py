#!/usr/bin/env python3
"""Says how often search_tools has a right tool among its first five, and how long it takes.

FOLDER holds OpenRPC documents and queries.tsv. Each line of that is a query, a tab, and the right tools as
SERVICE:TOOL with spaces between them. A document's service is named after its file.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

RPCGATE = os.environ.get("RPCGATE_BIN", "rpcgate")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
TOP = 5


def settings_for(documents: dict[str, Path], embeddings: str | None) -> str:
    """No tool is called, so each backend is a socket that does not exist."""
    tables = [
        f"[services.{name}]\nbackend = 'unix:{name}.sock'\nprobe = false\nspec = '{path.resolve()}'\n"
        for name, path in documents.items()
    ]
    if embeddings:
        tables.append(f"[search.embeddings]\nbase_url = '{embeddings}'\nname = 'embeddings'\n")
    return "".join(tables)


@contextlib.contextmanager
def searching(documents: dict[str, Path], embeddings: str | None, state: str) -> Iterator[str]:
    """The URL of a gateway that has `documents`, once it has embedded their tools."""
    Path(state, "rpcgate.toml").write_text(settings_for(documents, embeddings))
    log = Path(state, "log")
    environment = {**os.environ, "XDG_STATE_HOME": state, "RPCGATE_LOG": "info"}
    command = [RPCGATE, "serve", "--listen", "127.0.0.1:0"]
    awaited = ["listening on "] + (["search has the vectors"] if embeddings else [])
    with log.open("w") as sink, subprocess.Popen(command, cwd=state, env=environment, stderr=sink) as process:
        try:
            while not all(words in log.read_text() for words in awaited):
                if process.poll() is not None or "not all tools can be embedded" in log.read_text():
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            yield log.read_text().split("listening on ")[1].split()[0]
        finally:
            process.terminate()


def search(url: str, query: str) -> list[str]:
    call = {"name": "search_tools", "arguments": {"query": query, "limit": TOP}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
    with DIRECT.open(
        urllib.request.Request(f"{url}/mcp", body, {"Content-Type": "application/json"})
    ) as reply:
        hits = json.loads(json.load(reply)["result"]["content"][0]["text"])
    return [f"{hit['service']}:{hit['tool']}" for hit in hits]


def read_queries(file: Path) -> list[tuple[str, set[str]]]:
    rows = (line.split("\t") for line in file.read_text(encoding="utf-8-sig").splitlines())
    return [(row[0], set(row[1].split())) for row in rows if len(row) == 2 and ":" in row[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embeddings", metavar="URL", help="the base_url of [search.embeddings]")
    args = parser.parse_args()
    documents = {path.stem: path for path in sorted(args.folder.glob("*.json"))}
    queries = read_queries(args.folder / "queries.tsv")
    found, times = [], []
    with tempfile.TemporaryDirectory() as state, searching(documents, args.embeddings, state) as url:
        for query, right in queries:
            start = time.perf_counter()
            found.append(not right.isdisjoint(search(url, query)))
            times.append(1000 * (time.perf_counter() - start))
    print(f"a right tool in the top {TOP}: {sum(found)} of {len(found)}, {sum(found) / len(found):.1%}")
    p99 = statistics.quantiles(times, n=100)[-1]
    print(f"a search: median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms")


if __name__ == "__main__":
    main()
