"""The official A2A SDK, as a client of the gateway and as its peer."""

import sys

import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, Role, SendMessageRequest, TaskState
from a2a.utils.errors import TaskNotFoundError
from mcp import Client

from harness import HERE, PATIENCE, RPCGATE, free_port, gateway, serving


@pytest.mark.parametrize("streaming", [False, True])
async def test_the_sdk_sends_answers_gets_and_cancels(streaming, tmp_path):
    async def send(text, **ids):
        request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER, **ids))
        events = [event async for event in client.send_message(request)]
        task = await client.get_task(GetTaskRequest(id=events[0].task.id))
        last = events[-1].status_update if streaming else events[-1].task
        assert last.status.state == task.status.state
        return task

    port = free_port()
    with serving([RPCGATE, "demo", "--listen", f"127.0.0.1:{port}"], port, tmp_path) as url:
        async with await create_client(url, ClientConfig(streaming=streaming)) as client:
            task = await send("Refund order 3")
            assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
            assert "def order_refund(" in get_message_text(task.status.message)
            done = await send("result = shop.order_refund(id=3)", task_id=task.id, context_id=task.context_id)
            assert get_data_parts(done.artifacts[0].parts)[0]["status"] == "refunded"

            cancelled = await client.cancel_task(CancelTaskRequest(id=(await send("Refund order 4")).id))
            assert cancelled.status.state == TaskState.TASK_STATE_CANCELED
            with pytest.raises(TaskNotFoundError):
                await client.get_task(GetTaskRequest(id="none"))


async def test_the_gateway_delegates_to_an_agent_on_the_sdk(tmp_path):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    port = free_port()
    (tmp_path / "rpcgate.toml").write_text(f"peers.greeter.url = 'http://127.0.0.1:{port}'")
    with serving([sys.executable, HERE / "a2a_peer.py", port], port, tmp_path), gateway(tmp_path) as url:
        async with Client(f"{url}/mcp/workspace", read_timeout_seconds=PATIENCE) as client:
            [peer] = (await call("list_peers"))["result"]
            assert (peer["status"], peer["skills"][0]["name"]) == ("online", "Greet")
            asked = await call("delegate_task", workspace_id="greeter", task="Greet someone")
            assert (asked["status"], asked["message"]) == ("input_required", "Whom?")
            task = {"workspace_id": "greeter", "task_id": asked["task_id"]}
            done = await call("delegate_task", task="Ada", **task)
            assert (done["status"], done["result"]) == ("completed", "Hello, Ada")
            assert await call("check_task_status", **task) == done
