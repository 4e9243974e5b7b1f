"""The official conformance suite. It fails on a new failure, and on a listed one that now passes."""

import subprocess

import pytest

from harness import HERE, gateway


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


# The tools that the suite calls by name, as templates.
TEMPLATES = {
    "greet": "# input_schema: {'properties': {'name': {}}}\nresult = 'Hello, ' + inputs['name'] + '!'",
    "slow_compute": "# input_schema: {'properties': {'seconds': {}, 'label': {}}}\n"
    "import time\ntime.sleep(inputs['seconds'])",
    "failing_job": "import time\ntime.sleep(1.5)\n1 / 0",
    "confirm_delete": "# input_schema: {'properties': {'filename': {}}}\nresult = ask('Delete it?')",
}
TASK_SCENARIOS = [
    "lifecycle",
    "capability-negotiation",
    "wire-fields",
    "request-state-removal",
    "mrtr-input",
    "request-headers",
    "dispatch-and-envelope",
]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    for name, code in TEMPLATES.items():
        (folder / f"{name}.py").write_text(code.replace("'", '"'))
    (folder / "rpcgate.toml").write_text("workflows_dir = '.'\nagent.wait = '700ms'")
    with gateway(folder) as url:
        yield f"{url}/mcp/agent"


@pytest.mark.parametrize("scenario", TASK_SCENARIOS)
def test_tasks_conform(agent, scenario, tmp_path):
    command = [
        HERE / "node_modules/.bin/conformance",
        "server",
        "--url",
        agent,
        "--scenario",
        f"tasks-{scenario}",
    ]
    baseline = HERE / "conformance/tasks.yaml"
    subprocess.run([*command, "--expected-failures", baseline], cwd=tmp_path, timeout=120, check=True)
