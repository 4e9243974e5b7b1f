import asyncio
import inspect
from types import SimpleNamespace

import pytest

import fixture_backend
from harness import gateway


def pytest_pyfunc_call(pyfuncitem):
    """Runs async tests. anyio's own plugin would fail one for a harmless race in closing a Unix socket."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The fixture backend behind a gateway, with the arguments that reach it over stdio."""
    folder = tmp_path_factory.mktemp("served")
    backend = fixture_backend.start()
    settings = folder / "rpcgate.toml"
    settings.write_text(
        f"heartbeat = '50ms'\n[services.fixture]\nrefresh = '100ms'\n"
        f"backend = 'http://127.0.0.1:{backend.server_port}'"
    )
    with gateway(folder, "--listen", "unix:gateway.sock") as url:
        yield SimpleNamespace(
            url=f"{url}/mcp/fixture",
            socket=str(folder / "gateway.sock"),
            stdio=["stdio", "fixture", "--config", str(settings)],
            bridge=["stdio", "fixture", "--connect", url],
        )
    backend.shutdown()
