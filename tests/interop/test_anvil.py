"""A real Ethereum node behind the public execution API document, with no setting but the two."""

import asyncio
import json

import anyio
import pytest
from mcp import Client

from harness import HERE, PATIENCE, anvil, backend_tools, free_port, gateway, shared, text, wait_until

README = HERE.parent.parent / "README.md"
RECIPIENT = "0x" + "12" * 20


@pytest.fixture(params=["http", "ws", "ipc"])
def node(request, tmp_path):
    """The address of a new node."""
    port, socket = free_port(), tmp_path / "anvil.ipc"
    with anvil(tmp_path, port, "--ipc", socket):
        wait_until(socket.exists, "the IPC socket")
        yield f"ipc:{socket}" if request.param == "ipc" else f"{request.param}://127.0.0.1:{port}"


async def test_reads_a_balance_sends_a_transaction_and_reads_its_receipt(node, tmp_path):
    spec = shared("specs/execution-apis/openrpc.json")
    with gateway(tmp_path, "--backend", node, "--spec", spec, "--name", "eth") as url:
        async with Client(f"{url}/mcp/eth") as client:
            assert len(await backend_tools(client)) == 86
            sender = json.loads(await text(client, "eth_accounts"))[0]
            assert int(await text(client, "eth_getBalance", Address=sender, Block="latest"), 16) == 10**22

            transaction = {"from": sender, "to": RECIPIENT, "value": hex(10**18)}
            sent = await text(client, "eth_sendTransaction", Transaction=transaction)
            receipt = None
            with anyio.fail_after(PATIENCE):
                while receipt is None:
                    receipt = json.loads(
                        await text(client, "eth_getTransactionReceipt", Transaction_hash=sent)
                    )
            assert (receipt["transactionHash"], receipt["status"]) == (sent, "0x1")
            assert int(await text(client, "eth_getBalance", Address=RECIPIENT, Block="latest"), 16) == 10**18


async def test_with_the_readmes_flags_a_repaired_script_pays_once_and_gives_the_new_balance(node, tmp_path):
    (line,) = [line for line in README.read_text().splitlines() if line.startswith("rpcgate serve --backend")]
    ours = {"http://127.0.0.1:8545": node, "openrpc.json": shared("specs/execution-apis/openrpc.json")}
    with gateway(tmp_path, *[ours.get(word, word) for word in line.split()[2:]]) as url:
        async with Client(f"{url}/mcp/eth", read_timeout_seconds=PATIENCE) as client:

            async def resume(play, answer):
                question = {"play_sid": play["play_sid"], "question_id": play["awaiting"]["question_id"]}
                return json.loads(await text(client, "play_resume", input=answer, **question))

            assert await text(client, "eth_getBalance", Address=RECIPIENT) == "0x0"
            sender = json.loads(await text(client, "eth_accounts"))[0]
            transaction = {"from": sender, "to": RECIPIENT, "value": "0x5"}
            balance = f"int(eth.eth_getBalance(Address='{RECIPIENT}'), 16)"
            send = f"sent = eth.eth_sendTransaction(Transaction={transaction})"
            mined = "while not eth.eth_getTransactionReceipt(Transaction_hash=sent): pass"

            play = json.loads(await text(client, "service_agent", task="Pay 5 wei and give the balance"))
            play = await resume(play, f"{balance}\n{send}\n{mined}\nmistake")
            assert "NameError" in json.dumps(play["awaiting"])
            play = await resume(play, f"{send}\n{mined}\nresult = {balance}")
            for choice, method in [
                ("reuse", "eth_sendTransaction"),
                ("send", "Receipt"),
                ("send", "Balance"),
            ]:
                while (
                    play["status"] == "awaiting_resume"
                    and method in play["awaiting"]["question"].split("(")[0]
                ):
                    play = await resume(play, choice)
            assert (play["status"], play["result"]) == ("success", 5)
            assert await text(client, "eth_getTransactionCount", Address=sender) == "0x1"


async def test_each_method_can_have_its_own_rule_for_absent_params(node, tmp_path):
    (tmp_path / "rpcgate.toml").write_text(f"""
        [services.eth]
        backend = '{node}'
        spec = '{shared("specs/execution-apis/openrpc.json")}'
        methods.eth_getBalance.omitted = 'null'
    """)
    with gateway(tmp_path) as url:
        async with Client(f"{url}/mcp/eth") as client:
            assert await text(client, "eth_getBalance", Address=RECIPIENT) == "0x0"
            trimmed = await client.call_tool("eth_getTransactionCount", {"Address": RECIPIENT})
            assert trimmed.is_error and "try giving Block" in trimmed.content[0].text

            # On one stream, the node may answer these in any order.
            blocks = [text(client, "eth_getBalance", Address=f"0x{number:040x}") for number in range(25)]
            chains = [text(client, "eth_chainId") for _ in range(25)]
            assert await asyncio.gather(*blocks, *chains) == ["0x0"] * 25 + [hex(31337)] * 25
