"""Scripts on the oldest and the newest Python."""

import json

import pytest
from mcp import Client

from harness import HERE, PATIENCE, gateway, text

SCRIPT = """
import datetime, decimal, random, secrets, sys, time, uuid, zoneinfo

def chance():
    return [random.random(), uuid.uuid1(), uuid.uuid4(), secrets.token_hex(4), datetime.datetime.now()]

drawn = chance()
summer = datetime.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
answer = ask(repr(drawn))
try:
    open("/etc/passwd")
except PermissionError:
    result = {
        "version": sys.version_info[:2],
        "drawn": repr(drawn),
        "values": [summer, decimal.Decimal("0.10"), {answer}, inputs["exact"]],
    }
"""


@pytest.mark.parametrize(("name", "fits"), [("oldest", (3, 9).__eq__), ("newest", (3, 15).__le__)])
async def test_a_script_is_confined_knows_time_zones_and_replays_alike(name, fits, tmp_path):
    (tmp_path / "rpcgate.toml").write_text(f"agent.python = '{HERE}/.installed/{name}-python/bin/python'")
    with gateway(tmp_path) as url:
        async with Client(f"{url}/mcp", read_timeout_seconds=PATIENCE) as client:
            asked = json.loads(await text(client, "run_script", code=SCRIPT, inputs={"exact": 2**70 + 1}))
            assert asked["status"] == "awaiting_resume", asked
            done = json.loads(await text(client, "play_resume", play_sid=asked["play_sid"], input="yes"))
    assert done["status"] == "success", done
    assert fits(tuple(done["result"]["version"]))
    assert done["result"]["drawn"] == asked["awaiting"]["question"]
    assert done["result"]["values"] == ["2026-07-01T00:00:00+02:00", 0.1, ["yes"], 2**70 + 1]
