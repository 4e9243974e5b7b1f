"""The official Python SDK, over each transport, with and without the handshake."""

import asyncio
import contextlib
import uuid

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

import fixture_backend
from harness import PATIENCE, RPCGATE

REVISIONS = {"legacy": "2025-11-25", "2026-07-28": "2026-07-28", "auto": "2026-07-28"}


@contextlib.asynccontextmanager
async def connect(served, transport, mode):
    async with httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(uds=served.socket)) as over_socket:
        server = {
            "http": lambda: served.url,
            "unix": lambda: streamable_http_client(served.url, http_client=over_socket),
            "sse": lambda: sse_client(served.url),
            "stdio": lambda: StdioServerParameters(command=RPCGATE, args=served.stdio),
            "bridge": lambda: StdioServerParameters(command=RPCGATE, args=served.bridge),
        }[transport]()
        async with Client(server, mode=mode, read_timeout_seconds=PATIENCE) as client:
            yield client


@pytest.mark.parametrize("mode", REVISIONS)
@pytest.mark.parametrize("transport", ["http", "unix", "sse", "stdio", "bridge"])
async def test_lists_calls_and_follows_progress(served, transport, mode):
    async with connect(served, transport, mode) as client:
        assert client.protocol_version == REVISIONS[mode]
        assert {"math_add", "fail"} <= {tool.name for tool in (await client.list_tools()).tools}

        assert (await client.call_tool("math_add", {"a": 2, "b": 3})).structured_content == {"sum": 5}
        large = await client.call_tool("math_add", {"a": 10**39, "b": 1})
        assert (large.content[0].text, large.structured_content) == (f'{{"sum": {10**39 + 1}}}', None)

        for tool, cause in [("math_add", "the argument a is required"), ("fail", "error 7: Failed as asked")]:
            failed = await client.call_tool(tool, {})
            assert failed.is_error and cause in failed.content[0].text
        with pytest.raises(MCPError, match='did you mean "math_add"'):
            await client.call_tool("math_ad", {})

        # The call ends only if its progress arrives.
        gate = {"gate": str(uuid.uuid4())}

        async def on_progress(*_):
            fixture_backend.gate(gate["gate"]).set()

        waited = await client.call_tool("wait", gate, progress_callback=on_progress)
        assert waited.content[0].text == "true"


@pytest.mark.parametrize("transport", ["http", "stdio", "bridge"])
async def test_subscribes_to_changes(served, transport):
    async with (
        connect(served, transport, "auto") as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        assert changes.honored.tools_list_changed
        before = len((await client.list_tools()).tools)
        await client.call_tool("test_trigger_tool_change", {})
        await asyncio.wait_for(anext(changes), PATIENCE)
        assert len((await client.list_tools()).tools) > before
