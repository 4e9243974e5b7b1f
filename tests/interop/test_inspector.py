"""The Inspector's lint of tool schemas, on every public document."""

import csv
import json
import os
import subprocess

from harness import HERE, PATIENCE, gateway, shared


def lint(url, home):
    command = [HERE / "node_modules/.bin/mcp-inspector", "--cli", url, "--transport", "http"]
    return subprocess.run(
        [*command, "--method", "tools/list", "--strict"],
        env={**os.environ, "HOME": str(home)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def service(name, spec):
    # Nothing is called, so the backend need not exist.
    return f"[services.{name}]\nbackend = 'unix:none.sock'\nspec = '{spec}'\noutput_schema = true\n"


def test_strict_lint_finds_no_error(tmp_path):
    rows = list(csv.DictReader(shared("specs/SOURCES.tsv").read_text().splitlines(), delimiter="\t"))
    settings = "".join(service(row["name"], shared("specs") / row["entry_file"]) for row in rows)
    (tmp_path / "rpcgate.toml").write_text(settings)
    with gateway(tmp_path) as url:
        for row in rows:
            linted = lint(f"{url}/mcp/{row['name']}", tmp_path)
            assert linted.returncode == 0, linted.stderr
            assert len(json.loads(linted.stdout)["tools"]) == int(row["methods"])
    assert len(rows) == 24


def test_the_lint_does_fail_a_schema_that_was_not_rewritten(tmp_path):
    method = {"name": "f", "params": [{"name": "a", "schema": {"properties": {"b": True}}}]}
    (tmp_path / "s.json").write_text(json.dumps({"methods": [method]}))
    (tmp_path / "rpcgate.toml").write_text(
        service("raw", "s.json") + "schemas = 'exact'\n" + service("safe", "s.json")
    )
    with gateway(tmp_path) as url:
        assert [lint(f"{url}/mcp/{name}", tmp_path).returncode == 0 for name in ["raw", "safe"]] == [
            False,
            True,
        ]
