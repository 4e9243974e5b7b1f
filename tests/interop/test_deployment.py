"""The files in config/, against nginx and Kubernetes' schemas."""

import asyncio
import contextlib
import itertools
import json
import subprocess

import httpx2
import kubernetes_validate
import yaml
from mcp import Client

import fixture_backend
from harness import HERE, PATIENCE, RPCGATE, free_port, metric, nginx, serving, text, wait_until

ADMIN = {"X-Api-Key": "t" * 32}
CONFIG = HERE.parent.parent / "config"


def balancer(folder, port, replicas):
    site = (CONFIG / "nginx.conf").read_text()
    for shipped, used in zip([9988, 9001, 9002], [port, *replicas], strict=True):
        site = site.replace(f":{shipped}", f":{used}")
    return nginx(folder, port, site)


async def test_two_replicas_serve_the_official_clients_while_each_is_restarted(tmp_path):
    backend, ports = fixture_backend.start(), [free_port(), free_port()]
    settings = tmp_path / "rpcgate.toml"
    settings.write_text(f"""
        signing_key = '{"k" * 32}'
        limits.shutdown_delay = '300ms'
        auth.anonymous = {{}}
        admin_token = '{ADMIN["X-Api-Key"]}'
        services.fixture.backend = 'http://127.0.0.1:{backend.server_port}'
    """)
    replicas = {port: contextlib.ExitStack() for port in ports}

    def restart(port):
        """Each start has an empty state folder, so only the setting can carry sessions over."""
        replicas[port].close()
        folder = tmp_path / f"{port}-{next(starts)}"
        folder.mkdir()
        replicas[port].enter_context(
            serving([RPCGATE, "serve", "--config", settings, "--listen", port], port, folder)
        )

    def wait_for_calls(port):
        url = f"http://127.0.0.1:{port}"
        wait_until(
            lambda: metric(url, "rpcgate_calls_total", ADMIN, service="fixture", outcome="ok") >= 100, "calls"
        )

    def roll():
        for port in ports:
            wait_for_calls(port)
            restart(port)
            wait_for_calls(port)

    async def python_client(url, mode):
        async with Client(url, mode=mode, read_timeout_seconds=PATIENCE) as client:
            for count in itertools.count():
                if rolling.done():
                    return count
                assert json.loads(await text(client, "math_add", a=count, b=1)) == {"sum": count + 1}

    starts = itertools.count()
    with contextlib.ExitStack() as stack:
        stack.callback(backend.shutdown)
        for port in ports:
            stack.enter_context(replicas[port])
            restart(port)
        url = stack.enter_context(balancer(tmp_path, free_port(), ports)) + "/mcp/fixture"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        nodes = [
            stack.enter_context(subprocess.Popen(["node", HERE / "sdk_load.js", mode, url], **pipes))
            for mode in ["v1", "auto"]
        ]
        assert [node.stdout.readline() for node in nodes] == ["connected\n"] * 2

        rolling = asyncio.create_task(asyncio.to_thread(roll))
        counts = await asyncio.gather(python_client(url, "legacy"), python_client(url, "2026-07-28"))
        await rolling
        counts += [int(node.communicate("", timeout=PATIENCE)[0]) for node in nodes]
        assert min(counts) > 0 and len(backend.sums) == sum(counts)


def test_the_manifests_are_valid_and_their_settings_serve_from_their_volumes(tmp_path):
    files = sorted((CONFIG / "kubernetes").glob("*.yaml"))
    objects = {item["kind"]: item for file in files for item in yaml.safe_load_all(file.read_text())}
    for item in objects.values():
        kubernetes_validate.validate(item, "1.34", strict=True)

    container = objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]
    mounts = {mount["name"]: tmp_path / mount["mountPath"].lstrip("/") for mount in container["volumeMounts"]}
    port, ops = free_port(), free_port()
    settings = objects["ConfigMap"]["data"]["rpcgate.toml"].replace("http://shop/rpc", "unix:shop.sock")
    for shipped, used in zip(container["ports"], [port, ops], strict=True):
        settings = settings.replace(f"0.0.0.0:{shipped['containerPort']}", f"127.0.0.1:{used}")
    for volume, name, content in [
        ("settings", "rpcgate.toml", settings.replace('"5s"', '"1ms"')),
        ("specs", "shop.json", (CONFIG.parent / "specs/shop.json").read_text()),
        *[("secrets", name, name * 4) for name in ["signing-key", "admin-token", "agent-key"]],
    ]:
        mounts[volume].mkdir(parents=True, exist_ok=True)
        (mounts[volume] / name).write_text(content)

    with serving([RPCGATE, *container["args"]], port, tmp_path / container["workingDir"].lstrip("/")) as url:
        for probe in ["readinessProbe", "livenessProbe"]:
            assert (
                httpx2.get(f"http://127.0.0.1:{ops}{container[probe]['httpGet']['path']}").status_code == 200
            )
        headers = {"Host": "rpcgate", "X-Api-Key": "agent-key" * 4}
        assert httpx2.get(f"{url}/shop/openrpc.json", headers=headers).json()["methods"]
