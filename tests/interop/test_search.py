"""Search over deltachat's document, by words and with llama.cpp's server for embeddings."""

import asyncio
import json
import subprocess

import anyio
import httpx2
import pytest
from mcp import Client

import minilm
from harness import HERE, PATIENCE, free_port, gateway, serving, text, wait_until


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "chat.json").write_bytes(subprocess.check_output(["deltachat-rpc-server", "--openrpc"]))
    (tmp_path / "rpcgate.toml").write_text(
        "[services.chat]\nbackend = 'unix:none.sock'\nspec = 'chat.json'\nprobe = false\n"
    )
    return tmp_path


async def first_five(client, query):
    hits = json.loads(await text(client, "search_tools", query=query, limit=5))
    return [f"{hit['service']}:{hit['tool']}" for hit in hits]


async def test_by_words(folder):
    with gateway(folder) as url:
        async with Client(f"{url}/mcp") as client:
            assert "chat:add_account" in await first_five(client, "create a new account")
            for query in ["send a message to a contact", "delete a message", "unread messages"]:
                assert not any(hit.startswith("workspace:") for hit in await first_five(client, query)), query


async def test_by_meaning_with_llama_cpp(folder):
    minilm.write_gguf(folder / "minilm.gguf")
    port = free_port()
    server = [
        HERE / ".installed/llama/bin/llama-server",
        "--model",
        "minilm.gguf",
        "--embeddings",
        "--offline",
    ]
    with serving([*server, "--log-disable", "--host", "127.0.0.1", "--port", port], port, folder) as llama:
        wait_until(lambda: httpx2.get(f"{llama}/health").is_success, "the model")
        with (folder / "rpcgate.toml").open("a") as settings:
            settings.write(f"[search.embeddings]\nbase_url = '{llama}/v1'\nname = 'all-MiniLM-L6-v2'\n")
        with gateway(folder) as url:
            async with Client(f"{url}/mcp") as client:
                with anyio.fail_after(PATIENCE):
                    for query, tool in [
                        ("unread messages", "get_fresh_msgs"),
                        ("create a new account", "add_account"),
                    ]:
                        while f"chat:{tool}" not in await first_five(client, query):
                            await asyncio.sleep(0.1)
