"""service_agent through the official Python SDK, and the evaluation's own judge."""

import subprocess
import sys

from mcp import Client

from harness import HERE, PATIENCE, RPCGATE, free_port, serving

EVALUATION = HERE.parent / "evaluation"
sys.path.append(str(EVALUATION))

import evaluate  # noqa: E402
from tasks import TASKS  # noqa: E402


async def test_the_sdk_delegates_a_task_to_the_demo_and_follows_its_progress(tmp_path):
    port, reports = free_port(), []

    async def on_progress(_count, _total, message):
        reports.append(message)

    with serving([RPCGATE, "demo", "--listen", f"127.0.0.1:{port}"], port, tmp_path) as url:
        async with Client(f"{url}/mcp", read_timeout_seconds=PATIENCE) as client:
            asked = await client.call_tool(
                "service_agent", {"task": TASKS[3].text}, progress_callback=on_progress
            )
            resume = {"play_sid": asked.structured_content["play_sid"], "input": TASKS[3].script}
            done = await client.call_tool("play_resume", resume, progress_callback=on_progress)
    assert done.structured_content["result"] == [3, 5]
    assert {"service_selection", "code_generation", "script_execution"} <= set(reports)


def test_the_reference_scripts_pass_the_evaluation():
    subprocess.run([sys.executable, EVALUATION / "evaluate.py"], check=True, timeout=10 * PATIENCE)


def test_the_evaluation_fails_too_little_too_much_and_a_wrong_answer():
    for task, code in [
        (TASKS[3], "shop.order_refund(id=3)"),
        (TASKS[3], "[shop.order_refund(id=id) for id in [1, 3, 5]]"),
        (TASKS[6], "shop.order_refund(id=6, reason='other')"),
        (TASKS[16], "result = shop.order_list()"),
    ]:
        assert evaluate.attempt(task, "run_script", {"code": code})[1]
