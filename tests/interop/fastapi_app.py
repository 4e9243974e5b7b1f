"""A service on fastapi-jsonrpc, which makes its own OpenRPC document."""

import fastapi_jsonrpc as jsonrpc
from fastapi import Body, Header
from pydantic import BaseModel

api = jsonrpc.Entrypoint("/api/v1/jsonrpc")


class Line(BaseModel):
    sku: str
    quantity: int = 1


class EmptyBasket(jsonrpc.BaseError):
    CODE = 5000
    MESSAGE = "The basket is empty"


@api.method(errors=[EmptyBasket])
def count_items(lines: list[Line] = Body(...), x_hero_user: str = Header("nobody")) -> str:  # noqa: B008
    """Count the items in a basket."""
    if not lines:
        raise EmptyBasket
    return f"{x_hero_user} has {sum(line.quantity for line in lines)}"


app = jsonrpc.API()
app.bind_entrypoint(api)
