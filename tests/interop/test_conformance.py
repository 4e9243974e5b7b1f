"""The official conformance suite. It fails on a new failure, and on a listed one that now passes."""

import subprocess

import pytest

from harness import HERE


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_conforms(served, revision, tmp_path):
    command = [HERE / "node_modules/.bin/conformance", "server", "--url", served.url, "--suite", "all"]
    baseline = HERE / "conformance" / f"{revision}.yaml"
    subprocess.run(
        [*command, "--spec-version", revision, "--expected-failures", baseline],
        cwd=tmp_path,
        timeout=600,
        check=True,
    )
