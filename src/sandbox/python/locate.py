"""Says where the real interpreter and its libraries are. It runs before there is a sandbox."""

import json
import os
import sys
import sysconfig

assert sys.version_info >= (3, 9), "it is older than Python 3.9"
time_zones = str(sysconfig.get_config_var("TZPATH")).split(os.pathsep)
program = os.path.realpath(sys.executable)
mapped: set[str] = set()
if os.path.exists("/proc/self/maps"):
    with open("/proc/self/maps") as maps:
        mapped = {line[line.index("/") :].rstrip("\n") for line in maps if ".so" in line and "/" in line}
loaders = [path for path in mapped if os.path.basename(path).startswith("ld-")]
# An extension module may need any library beside those that are loaded already.
folders = {os.path.dirname(path) for path in mapped} | {str(sysconfig.get_config_var("LIBDIR"))}
framework = [sys.base_prefix] if sys.platform == "darwin" else []
readable = [*sys.path, *folders, *framework, *time_zones, "/etc/ld.so.cache", "/etc/mime.types"]
print(
    json.dumps(
        {
            "program": program,
            "runnable": [program, *loaders, *framework],
            "readable": sorted(
                {os.path.realpath(path) for path in readable if os.path.isabs(path) and os.path.exists(path)}
            ),
        }
    )
)
