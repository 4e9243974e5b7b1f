"""FastMCP's bridge from OpenAPI, with the benchmark's one tool. The argument is its port."""

import sys

import httpx2
from fastmcp import FastMCP

properties = {"sku": {"type": "string"}, "quantity": {"type": "integer", "minimum": 1}}
schema = {"type": "object", "properties": properties, "required": list(properties)}
operation = {
    "operationId": "order_create",
    "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
    "responses": {"200": {"description": "The order"}},
}
spec = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "paths": {"/rpc": {"post": operation}}}
client = httpx2.AsyncClient(base_url="http://shop", transport=httpx2.AsyncHTTPTransport(uds="backend.sock"))
options = {"path": "/mcp/shop", "json_response": True, "log_level": "error", "show_banner": False}
FastMCP.from_openapi(spec, client).run("http", host="127.0.0.1", port=int(sys.argv[1]), **options)
