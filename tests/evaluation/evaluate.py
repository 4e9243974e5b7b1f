#!/usr/bin/env python3
"""Gives service_agent twenty tasks, each on a fresh demo, and judges the backends' final state.

With --model, that model writes the scripts, and its key is taken from MODEL_KEY. Without it, the reference
scripts run, and the bytes that a calling agent sees are compared with those of direct calls.
"""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path

from tasks import TASKS

RPCGATE = os.environ.get("RPCGATE_BIN", "rpcgate")
LONGEST_WAIT_MS = 600_000
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def running(folder, *args):
    command = [RPCGATE, *args, "--listen", "127.0.0.1:0"]
    environment = {**os.environ, "XDG_STATE_HOME": folder, "RPCGATE_LOG": "info"}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            log = ""
            while "listening on " not in log:
                log += process.stderr.readline() or exit(f"rpcgate did not start:\n{log}")
            yield log.split()[-1]
        finally:
            process.terminate()


@contextlib.contextmanager
def fresh_gateway(model_settings=""):
    """The demo takes no settings, so a gateway with the model stands before it."""
    with tempfile.TemporaryDirectory() as folder, running(folder, "demo") as demo:
        tables = [f"[services.{name}]\nbackend = '{demo}/{name}/rpc'\n" for name in ["shop", "helpdesk"]]
        Path(folder, "rpcgate.toml").write_text("".join(tables) + model_settings)
        with running(folder, "serve") as url:
            yield Client(url)


class Client:
    """Counts the bytes of what a model would write and read: tool names, arguments and results' text."""

    def __init__(self, url):
        self.url, self.seen = url, 0

    def request(self, path, method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        with DIRECT.open(f"{self.url}/mcp{path}", json.dumps(message).encode()) as response:
            return json.load(response)["result"]

    def call(self, path, tool, arguments):
        result = self.request(path, "tools/call", {"name": tool, "arguments": arguments})
        text = result["content"][0]["text"]
        assert not result["isError"], text
        self.seen += len(tool) + size(arguments) + len(text.encode())
        return json.loads(text)

    def state(self):
        lists = [("/shop", "product", "sku"), ("/shop", "order", "id"), ("/helpdesk", "ticket", "id")]
        return {
            f"{kind} {record[key]}": record
            for path, kind, key in lists
            for record in self.call(path, f"{kind}_list", {})
        }


def size(value):
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


def leaves(value):
    if isinstance(value, dict):
        return [*value, *leaves(list(value.values()))]
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


def fault(task, before, after, play):
    """What is wrong, if anything."""
    changed = {name for name in after if after[name] != before.get(name)}
    if changed != set(task.changes):
        return f"{play['status']}: changed {sorted(changed)}, not {sorted(task.changes)}"
    for name, members in task.changes.items():
        if not members.items() <= after[name].items():
            return f"{name} is {after[name]}"
    # A question changes nothing, so its answer counts. One that lists all the data is no answer.
    given = leaves(play["result"])
    if task.answer and (any(value not in given for value in task.answer) or len(given) > 12):
        return f"{play['status']}: answered {json.dumps(play['result'])[:80]}"
    return None


def attempt(task, tool, arguments, model_settings=""):
    """The play, its fault, and the bytes that its caller saw."""
    with fresh_gateway(model_settings) as client:
        before, client.seen = client.state(), 0
        play = client.call("", tool, {**arguments, "timeout_ms": LONGEST_WAIT_MS})
        seen = client.seen
        play = client.call("", "play_status", {"play_sid": play["play_sid"], "all_calls": True})
        return play, fault(task, before, client.state(), play), seen


def bytes_of_direct_calls(play):
    with fresh_gateway() as client:
        for call in play["calls"]:
            client.call(f"/{call['service']}", call["tool"], call["arguments"])
        return client.seen


def model_table(args):
    keys = {"name": args.model, "api": args.api, "base_url": args.base_url, "max_tokens": args.max_tokens}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value]
    return f"[agent.model]\napi_key = '${{MODEL_KEY:-}}'\n{''.join(lines)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--api", choices=["openai", "anthropic"])
    parser.add_argument("--base-url")
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--first", type=int, help="run only this many tasks")
    args = parser.parse_args()
    tasks, totals = TASKS[: args.first], Counter()
    for task in tasks:
        if args.model:
            play, problem, seen = attempt(task, "service_agent", {"task": task.text}, model_table(args))
            figures = {"bytes": seen, "tokens": sum(play["tokens"].values())}
        else:
            play, problem, seen = attempt(task, "run_script", {"code": task.script})
            figures = {"bytes with a script": seen, "bytes with direct calls": bytes_of_direct_calls(play)}
        totals.update(figures, passed=int(not problem))
        print("FAIL" if problem else "ok  ", task.text, figures, problem or "", flush=True)
    with fresh_gateway() as client:
        lists = {path: size(client.request(path, "tools/list", {})) for path in ["", "/shop", "/helpdesk"]}
    print(f"Tool lists, once: {lists.pop('')} bytes at /mcp, {sum(lists.values())} for the two services")
    print(f"Of {len(tasks)} tasks:", ", ".join(f"{count} {what}" for what, count in totals.items()))
    return totals["passed"] < len(tasks)


if __name__ == "__main__":
    exit(main())
