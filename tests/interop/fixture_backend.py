"""A JSON-RPC server over HTTP, with the methods that the client tests call."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE

_gates = {}


def gate(name):
    """The event that the method `wait` waits for."""
    return _gates.setdefault(name, threading.Event())


def method(name, **params):
    described = [{"name": key, "required": True, "schema": schema} for key, schema in params.items()]
    return {"name": name, "summary": f"The {name} fixture.", "params": described}


METHODS = [
    method("math.add", a={"type": "integer"}, b={"type": "integer"}),
    method("fail"),
    method("whoami"),
    method("authorization"),
    method("traceparent"),
    method("wait", gate={"type": "string"}),
    method("open", gate={"type": "string"}),
    # The conformance suite calls these by name.
    method("test_simple_text"),
    method("test_error_handling"),
    method("test_tool_with_progress"),
    method("test_logging_tool"),
    method("test_streaming_elicitation"),
    method("test_trigger_tool_change"),
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.answer(request["method"], request.get("params", {}))
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, name, params):
        match name:
            case "rpc.discover":
                methods = METHODS + self.server.added
                return {"result": {"openrpc": "1.3.2", "info": {"title": "Fixture"}, "methods": methods}}
            case "test_trigger_tool_change":
                return {"result": self.server.added.append(method(f"added_{len(self.server.added)}"))}
            case "math.add":
                self.server.sums.append(params)
                return {"result": {"sum": params["a"] + params["b"]}}
            case "whoami":
                return {"result": [self.headers[f"X-Hero-{part}"] for part in ["User", "Context", "Claims"]]}
            case "authorization":
                self.server.authorization = self.headers[name]
                return {"result": self.headers[name]}
            case "traceparent":
                return {"result": self.headers[name]}
            case "wait":
                return {"result": gate(params["gate"]).wait(PATIENCE)}
            case "open":
                return {"result": gate(params["gate"]).set()}
            case "test_tool_with_progress":
                # The method is slow on purpose: the suite wants three heartbeats before the result.
                time.sleep(1)
                return {"result": "Done"}
            case "test_simple_text" | "test_logging_tool" | "test_streaming_elicitation":
                return {"result": "A line of text"}
            case _:
                return {"error": {"code": 7, "message": "Failed as asked"}}

    def log_message(self, *_):
        pass


def start():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.added, server.sums = [], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
