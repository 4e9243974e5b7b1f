"""Five everyday tasks on a busy Ethereum node, and the tokens that an agent reads and writes for each.

`-s` prints the table. The agent is scripted: it makes the calls that the replies lead to, and no others.
"""

import json
import subprocess
from collections import Counter

import httpx2
import pytest
from huggingface_hub import hf_hub_download
from mcp import Client, StdioServerParameters
from tokenizers import Tokenizer

from harness import PATIENCE, RPCGATE, anvil, free_port, shared, text

BUDGET = 40_000
MAX_TOKENS = 10_000
TRANSFERS, LOGS = 150, 311
CONTRACT = "0x" + "c0" * 20
# CALLDATASIZE PUSH0 PUSH0 CALLDATACOPY CALLER PUSH1 7 CALLDATASIZE PUSH0 LOG2: it logs its input.
LOGGER = "0x365f5f37336007365fa2"


def receiver(number):
    return "0x" + f"{number % 37 + 16:02x}" * 20


class Chain:
    """A node whose block 1 has the logs, and whose block 2 has the transfers."""

    def __init__(self, url):
        self.url = url
        self.accounts = self.call("eth_accounts")
        self.call("anvil_setCode", CONTRACT, LOGGER)
        self.mine({"to": CONTRACT, "input": f"0x{number:064x}", "gas": hex(40_000)} for number in range(LOGS))
        self.mine(
            {"to": receiver(number), "value": hex((number * 7919 % 1000 + 1) * 10**15), "gas": hex(21_000)}
            for number in range(TRANSFERS)
        )
        self.transfers = self.call("eth_getBlockByNumber", "0x2", True)["transactions"]
        self.logs = self.call("eth_getLogs", {"fromBlock": "0x0", "address": CONTRACT})
        assert (len(self.transfers), len(self.logs)) == (TRANSFERS, LOGS)

    def call(self, method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx2.post(self.url, json=request, timeout=PATIENCE).json()["result"]

    def mine(self, transactions):
        self.call("evm_setAutomine", False)
        for number, transaction in enumerate(transactions):
            self.call("eth_sendTransaction", {"from": self.accounts[number % 10], **transaction})
        self.call("evm_mine")
        self.call("evm_setAutomine", True)


class Agent:
    """Keeps all that passes between a model and its client."""

    def __init__(self, client, tools):
        self.client = client
        self.context = [tools]
        self.replies = []

    async def use(self, name, /, **arguments):
        reply = await text(self.client, name, **arguments)
        self.context += [name, json.dumps(arguments), reply]
        self.replies.append(reply)
        return reply

    async def find(self, query, tool, describe=False):
        hits = json.loads(await self.use("search_tools", query=query, limit=5))
        assert tool in [hit["tool"] for hit in hits], hits
        if describe:
            await self.use("describe_tool", service="eth", tool=tool)

    async def call(self, tool, **arguments):
        return await self.use("call_tool", service="eth", tool=tool, arguments=arguments)

    async def block(self):
        await self.find("get a block by number with its transactions", "eth_getBlockByNumber")
        return json.loads(await self.call("eth_getBlockByNumber", Block="0x2", Hydrated_transactions=True))


async def a_blocks_transactions(agent, chain):
    """How many does block 2 have, and what are its first ten?"""
    fields = ["hash", "from", "to", "value"]
    block = await agent.block()
    if block.get("partial"):
        selection = {"path": "$.transactions", "fields": fields, "limit": 10}
        page = json.loads(await agent.use("read_result", result_id=block["result_id"], **selection))
    else:
        first = [{key: one[key] for key in fields} for one in block["transactions"][:10]]
        page = {"items": first, "total": len(block["transactions"])}
    assert page["total"] == TRANSFERS
    assert page["items"] == [{key: one[key] for key in fields} for one in chain.transfers[:10]]


async def a_contracts_logs(agent, chain):
    """How many has it, and what is the data of the last five?"""
    await agent.find("get the logs of a contract", "eth_getLogs")
    logs = json.loads(await agent.call("eth_getLogs", Filter={"fromBlock": "0x0", "address": CONTRACT}))
    if isinstance(logs, dict):
        count = int(logs["shape"][0].split()[0])
        page = json.loads(await agent.use("read_result", result_id=logs["result_id"], path="$[-5:].data"))
        last = page["items"]
    else:
        count, last = len(logs), [log["data"] for log in logs[-5:]]
    assert (count, last) == (LOGS, [log["data"] for log in chain.logs[-5:]])


def largest_receiver(transactions):
    totals = Counter()
    for transaction in transactions:
        totals[transaction["to"]] += int(transaction["value"], 16)
    return list(totals.most_common(1)[0])


async def the_largest_receiver(agent, chain):
    """Who got the most in block 2, and how much?"""
    block = await agent.block()
    if block.get("partial"):
        code = (
            "from collections import Counter\ntotals = Counter()\n"
            f"for one in stored('{block['result_id']}')['transactions']:\n"
            "    totals[one['to']] += int(one['value'], 16)\nresult = totals.most_common(1)[0]"
        )
        answer = json.loads(await agent.use("run_script", code=code))["result"]
    else:
        answer = largest_receiver(block["transactions"])
    assert answer == largest_receiver(chain.transfers)


async def a_balance(agent, chain):
    await agent.find("get the balance of an address", "eth_getBalance")
    balance = await agent.call("eth_getBalance", Address=receiver(3), Block="latest")
    assert int(balance, 16) == sum(
        int(one["value"], 16) for one in chain.transfers if one["to"] == receiver(3)
    )


async def a_transfer(agent, chain):
    """Send one ether, and make sure that it has gone through."""
    to = "0x" + "ee" * 20
    before = int(chain.call("eth_getBalance", to, "latest"), 16)
    await agent.find("send a transaction", "eth_sendTransaction", describe=True)
    sent = await agent.call(
        "eth_sendTransaction", Transaction={"from": chain.accounts[0], "to": to, "value": hex(10**18)}
    )
    await agent.find("get a transaction's receipt", "eth_getTransactionReceipt")
    chain.call("evm_mine")
    assert json.loads(await agent.call("eth_getTransactionReceipt", Transaction_hash=sent))["status"] == "0x1"
    assert int(chain.call("eth_getBalance", to, "latest"), 16) == before + 10**18


TASKS = [a_blocks_transactions, a_contracts_logs, the_largest_receiver, a_balance, a_transfer]


@pytest.fixture
def chain(tmp_path):
    with anvil(tmp_path, free_port()) as url:
        yield Chain(url)


def entry(folder, chain, settings, *flags):
    """How Claude Desktop starts the gateway, as `connect` gives it."""
    spec = shared("specs/execution-apis/openrpc.json")
    service = f"[services.eth]\nbackend = '{chain.url}'\nspec = '{spec}'"
    (folder / "rpcgate.toml").write_text(f"state_dir = 'state'\n{settings}\n{service}")
    printed = subprocess.check_output([RPCGATE, "connect", "claude-desktop", *flags], cwd=folder)
    return StdioServerParameters(**json.loads(printed)["mcpServers"]["eth"])


async def listing(client):
    tools = (await client.list_tools()).tools
    shown = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in tools
    ]
    return json.dumps(shown, separators=(",", ":"), ensure_ascii=False)


async def agents_after_each_task(server, chain):
    async with Client(server, read_timeout_seconds=PATIENCE) as client:
        tools = await listing(client)
        agents = [Agent(client, tools) for _ in TASKS]
        for task, agent in zip(TASKS, agents, strict=True):
            await task(agent, chain)
    return agents


async def test_each_task_is_right_and_fits_a_small_context(chain, tmp_path):
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json")).compile()

    def tokens(texts):
        return sum(len(tokenizer.encode(one).ids) for one in texts)

    within = await agents_after_each_task(entry(tmp_path, chain, ""), chain)
    whole = await agents_after_each_task(entry(tmp_path, chain, "defaults.result_budget = 'off'"), chain)
    async with Client(entry(tmp_path, chain, "", "--direct"), read_timeout_seconds=PATIENCE) as client:
        print(
            f"\ntool list: {tokens(within[0].context[:1])}, with --direct {tokens([await listing(client)])}"
        )
    for task, agent, other in zip(TASKS, within, whole, strict=True):
        print(f"{task.__name__}: {tokens(agent.context)}, with the budget off {tokens(other.context)}")
    for agent in within:
        assert max(len(reply.encode()) for reply in agent.replies) <= BUDGET
        assert tokens(agent.context) < MAX_TOKENS
