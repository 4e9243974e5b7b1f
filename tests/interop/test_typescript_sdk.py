"""Both official TypeScript SDKs, over each transport, with and without the handshake."""

import subprocess

import pytest

from harness import HERE, PATIENCE, RPCGATE

REVISIONS = {"v1": "unreported", "legacy": "2025-11-25", "auto": "2026-07-28"}


@pytest.mark.parametrize("mode", REVISIONS)
@pytest.mark.parametrize("transport", ["http", "sse", "stdio", "bridge"])
def test_lists_calls_follows_progress_and_cancels(served, transport, mode):
    target = {
        "http": ["http", served.url],
        "sse": ["sse", served.url],
        "stdio": ["stdio", RPCGATE, *served.stdio],
        "bridge": ["stdio", RPCGATE, *served.bridge],
    }[transport]
    output = subprocess.check_output(
        ["node", HERE / "sdk_client.js", mode, *target], timeout=PATIENCE, text=True
    )
    assert output.strip() == REVISIONS[mode]
