"""Metrics and spans, as the Prometheus client and OpenTelemetry's own message types read them."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from mcp import Client
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import fixture_backend
from harness import gateway, metric, text

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.exports.append((self.path, self.headers["X-Team"], export))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


async def test_calls_are_counted_and_their_spans_join_the_callers_trace(tmp_path, monkeypatch):
    backend, collector = fixture_backend.start(), HTTPServer(("127.0.0.1", 0), Collector)
    collector.exports = []
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    # Only the shutdown can send them.
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")

    with gateway(tmp_path, "--backend", f"http://127.0.0.1:{backend.server_port}") as url:
        async with Client(f"{url}/mcp/api") as client:
            traced = await client.call_tool(
                "traceparent", {}, meta={"traceparent": f"00-{TRACE}-{PARENT}-01"}
            )
            await client.call_tool("fail", {})
            await text(client, "math_add", a=1, b=1)
        assert metric(url, "rpcgate_calls_total", service="api", outcome="error") == 1
        assert metric(url, "rpcgate_call_duration_seconds_bucket", service="api", le="60") == 3
    backend.shutdown()
    collector.shutdown()

    [(path, team, export)] = collector.exports
    [batch] = export.resource_spans
    resource = {item.key: item.value.string_value for item in batch.resource.attributes}
    assert (path, team, resource["service.name"]) == ("/v1/traces", "blue", "edge")
    first, failed, _ = batch.scope_spans[0].spans
    assert (first.name, first.trace_id.hex(), first.parent_span_id.hex()) == (
        "api/traceparent",
        TRACE,
        PARENT,
    )
    assert traced.content[0].text == f"00-{TRACE}-{first.span_id.hex()}-01"
    assert (failed.status.code, failed.status.message) == (failed.status.STATUS_CODE_ERROR, "error")
