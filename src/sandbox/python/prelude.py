"""Runs one script. Descriptor 0 is a socket to the gateway, with one JSON message a line."""

from __future__ import annotations

import builtins
import os
import random
import sys
import time
from _blake2 import blake2b
from _json import encode_basestring, make_encoder, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, NoReturn

FILE = "<script>"
CHANNEL = open(0, "rb", closefd=False)  # noqa: SIM115
OUTPUT = open(0, "wb", closefd=False)  # noqa: SIM115


class RpcError(Exception):
    """A call failed."""

    def __init__(self, code: int | None, message: str, data: Any = None) -> None:
        super().__init__(
            f"{message} (code {code})" if data is None else f"{message} (code {code}, data {data!r})"
        )
        self.code, self.message, self.data = code, message, data


class Exact(float):
    """A number with more digits than a float holds. It is passed on as it came."""

    is_in_use = False
    text = ""

    @staticmethod
    def parse(text: str) -> float:
        number = float(text)
        if repr(number) == text or (len(text) < 16 and "e" not in text.lower()):
            return number
        exact = Exact(text)
        exact.text, Exact.is_in_use = text, True
        return exact


class Dialect:
    """What the C half of `json` needs. Importing the other half would take most of a script's start."""

    strict, object_hook, object_pairs_hook = True, None, None
    parse_float, parse_int, parse_constant = staticmethod(Exact.parse), int, float


SCAN = make_scanner(Dialect())  # type: ignore[arg-type]


def read_json(text: str) -> Any:
    return SCAN(text.lstrip(), 0)[0]


def receive() -> Any:
    return read_json((CHANNEL.readline() or os._exit(1)).decode())


START = receive()


class Digits:
    """Stands for the text of a number while its message is written."""

    MARK = f"digits-{START['seed']}:"

    def __init__(self, text: str) -> None:
        self.text = text


def keep_digits(value: Any) -> Any:
    if isinstance(value, dict):
        return {as_key(key): keep_digits(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [keep_digits(item) for item in value]
    return Digits(value.text) if isinstance(value, Exact) and value.text else value


def as_key(key: Any) -> Any:
    if key is None or isinstance(key, (str, int, float)):
        return key
    return key.isoformat() if hasattr(key, "isoformat") else str(getattr(key, "_value_", key))


def as_json(value: Any) -> Any:
    kind = type(value).__name__
    if isinstance(value, Digits):
        return Digits.MARK + value.text
    if kind == "Decimal" and value.is_finite():
        return Digits.MARK + str(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if kind in ["UUID", "timedelta"]:
        return str(value)
    if hasattr(value, "__dataclass_fields__") or isinstance(value, RpcError):
        members = getattr(value, "__dataclass_fields__", ["code", "message", "data"])
        return keep_digits({name: getattr(value, name) for name in members})
    if hasattr(value, "_value_"):
        return value._value_
    if hasattr(value, "__iter__") and not isinstance(value, (bytes, bytearray)):
        return keep_digits(list(value))
    raise TypeError(f"a {kind} cannot be written as JSON")


def write_json(value: Any) -> str:
    return "".join(
        make_encoder({}, as_json, encode_basestring, None, ":", ",", False, False, False)(value, 0)
    )


def send(message: dict[str, Any]) -> None:
    try:
        text = write_json(keep_digits(message) if Exact.is_in_use else message)
    except TypeError:
        text = ""
    # The slower way also takes keys that are not text.
    text = text or write_json(keep_digits(message))
    first, *marked = text.split('"' + Digits.MARK)
    OUTPUT.write(
        "".join([first, *(part.replace('"', "", 1) for part in marked), "\n"]).encode(
            errors="backslashreplace"
        )
    )
    OUTPUT.flush()


class Clock:
    """Moves only with replies, sleeps and its own readings, so that a replay sees the same times."""

    def __init__(self) -> None:
        self.nanos: int = START["now"] * 10**6
        self.is_replaying: bool = START["is_replaying"]
        self.wait = time.sleep

    def read_nanos(self) -> int:
        self.nanos += 1000
        return self.nanos

    def read(self) -> float:
        return self.read_nanos() / 1e9

    def sleep(self, seconds: float) -> None:
        self.wait(min(seconds, 0) if self.is_replaying else seconds)
        self.nanos += int(seconds * 1e9)

    def install(self) -> None:
        def by_default(function: Callable[[float], Any]) -> Callable[..., Any]:
            return lambda seconds=None: function(self.read() if seconds is None else seconds)

        replaced = {name: by_default(getattr(time, name)) for name in ["gmtime", "localtime", "ctime"]}
        for name in ["time", "monotonic", "perf_counter", "process_time"]:
            replaced |= {name: self.read, f"{name}_ns": self.read_nanos}
        strftime, asctime = time.strftime, time.asctime
        replaced["strftime"] = lambda form, when=None: strftime(form, when or time.localtime())
        replaced["asctime"] = lambda when=None: asctime(when or time.localtime())
        vars(time).update(replaced, sleep=self.sleep)
        # These read the real clock. Without them, the library falls back on its own Python.
        sys.modules.update(dict.fromkeys(["_datetime", "_zoneinfo", "_uuid"]))  # type: ignore[arg-type]


CLOCK = Clock()


def seed_randomness() -> None:
    blocks, seed = iter(range(2**63)), random.Random.seed

    def urandom(size: int) -> bytes:
        block = (blake2b(f"{START['seed']} {next(blocks)}".encode()).digest() for _ in range(0, size, 64))
        return b"".join(block)[:size]

    def reseed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        seed(generator, int.from_bytes(urandom(32), "big") if a is None else a, version)

    vars(os)["urandom"] = vars(random)["_urandom"] = urandom
    setattr(random.Random, "seed", reseed)  # noqa: B010
    vars(random)["seed"] = vars(random)["_inst"].seed
    random.seed()


def exchange(message: dict[str, Any]) -> list[Any]:
    """The results, with an `RpcError` in the place of each failure."""
    send(message)
    reply = receive()
    CLOCK.nanos, CLOCK.is_replaying = max(CLOCK.nanos, reply["now"] * 10**6), reply["is_replaying"]
    return [
        RpcError(**answer["error"]) if "error" in answer else answer["result"] for answer in reply["answers"]
    ]


class Tool:
    def __init__(self, service: str, name: str) -> None:
        self.service, self.name = service, name

    def __call__(self, /, *positional: Any, **arguments: Any) -> Any:
        if positional:
            raise TypeError(f"{self.service}.{self.name}() takes only keyword arguments")
        return call(self.service, self.name, arguments)


class Service:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, tool: str) -> Tool:
        if tool.startswith("__") and tool.endswith("__"):
            raise AttributeError(tool)
        return Tool(self.__name, tool)


def parallel(calls: Iterable[tuple[Any, ...]], return_errors: bool = False) -> list[Any]:
    requests = []
    for item in calls:
        if isinstance(item, (tuple, list)) and len(item) == 2 and isinstance(item[0], Tool):
            item = (item[0].service, item[0].name, item[1])
        if (
            not isinstance(item, (tuple, list))
            or [isinstance(*pair) for pair in zip(item, [str, str, dict])] != [True] * 3
        ):
            raise TypeError(
                'a call is (service.tool, {"name": value}) or ("service", "tool", {"name": value})'
            )
        requests.append({"service": item[0], "tool": item[1], "arguments": item[2]})
    answers = exchange({"calls": requests}) if requests else []
    for answer in answers:
        if isinstance(answer, RpcError) and not return_errors:
            raise answer
    return answers


def call(service: str, tool: str, arguments: dict[str, Any] | None = None) -> Any:
    return parallel([(service, tool, {} if arguments is None else arguments)])[0]


def printable(text: object) -> str:
    return str(text).encode(errors="backslashreplace").decode()


def ask(question: str) -> Any:
    return exchange({"ask": printable(question)})[0]


def progress(text: str) -> None:
    send({"progress": printable(text)})


def describe(error: BaseException) -> str:
    import linecache
    import traceback

    linecache.cache[FILE] = (0, None, START["code"].splitlines(True), FILE)
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [frame for frame in link.stack if frame.filename != "<string>"]
        link = link.__cause__ or link.__context__
    return printable("".join(report.format()))


def main() -> NoReturn:
    os.environ.clear()
    sys.path[:] = filter(None, sys.path)
    sys.stdin = None
    getattr(sys, "set_int_max_str_digits", int)(0)
    CLOCK.install()
    seed_randomness()
    script = sys.modules["__main__"] = type(sys)("__main__")
    names = vars(script)
    names |= {name: Service(service) for name, service in START["services"] if not hasattr(builtins, name)}
    names |= {name: globals()[name] for name in ["call", "parallel", "ask", "progress", "RpcError"]}
    names |= {
        "inputs": read_json(START["inputs"]),
        "exit": sys.exit,
        "result": None,
    }
    try:
        try:
            # As in this file, annotations are not evaluated, so they may name the stubs' types.
            exec(compile(START["code"], FILE, "exec"), names)
        except SystemExit as stop:
            if stop.code:
                raise
        send({"result": names.get("result")})
    except BaseException as error:
        # What the script holds may be all the memory there is.
        names.clear()
        send({"error": describe(error)})
    os._exit(0)


main()
