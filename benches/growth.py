"""Time and memory as the map grows to 1 MiB, and with many large reviews at once."""

import collections
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.measure import header, memory_mib, row, standalone
from harness import maps
from harness.guard import post, unverified_connection
from harness.maps import Json, config_map

MIB = 1 << 20
FULL = 6800


def nodes(count: int) -> str:
    return "".join(maps.node(f"n{n}") for n in range(count))


def approved(count: int) -> Json:
    return config_map("[]", {maps.ALLOW_REMOVAL: ",".join(f"{maps.ROLE}n{n}" for n in range(count))})


SHAPES: dict[str, Callable[[int], tuple[Json, Json]]] = {
    "One entry added": lambda count: (config_map(nodes(count - 1)), config_map(nodes(count))),
    "Every entry respelt": lambda count: (config_map(nodes(count)), config_map(nodes(count).replace("    -", "  -"))),
    "Every entry lost": lambda count: (config_map(nodes(count)), config_map("[]")),
    "Every entry shadowed": lambda count: (
        config_map(nodes(count // 2)),
        config_map(nodes(count // 2) + nodes(count // 2).replace("system:nodes", "system:nodez")),
    ),
    "Every entry a duplicate": lambda count: (config_map(nodes(1)), config_map(nodes(1) * count)),
    "Duplicates of one huge entry": lambda count: (
        config_map(""),
        config_map(nodes(1) * (count // 2) + nodes(1) + "".join(f"    - g{n}\n" for n in range(count * 5))),
    ),
    "Every entry in an override": lambda count: (config_map(nodes(count)), approved(count)),
}


def largest() -> bytes:
    def padded(roles: str) -> Json:
        padded = config_map(roles, {"padding": "\x01" * (MIB // 4 - 10)})
        padded["data"]["padding"] = "\x01" * (MIB - len(roles))
        return padded

    return encoded(padded(maps.GOOD), padded(maps.NO_NODES))


def densest() -> bytes:
    """The most values that the limits let through, on both sides."""
    entry = f"- {{rolearn: {maps.ROLE}a, x: [{'{a},' * 125_000}], groups: [system:masters]}}\n"
    both = config_map(entry)
    both["data"]["mapUsers"] = "[" + "a," * 270_000 + "]"
    return encoded(both, both)


def encoded(old: Json, new: Json) -> bytes:
    return json.dumps(maps.review(old, new)).encode()


def alone(folder: Path, body: bytes) -> str:
    """The best of five answers, and the peak memory of a fresh server."""
    with standalone(folder) as guard:
        connection, times = unverified_connection(guard.port), []
        for _ in range(5):
            started = time.perf_counter()
            assert post(connection, body)[0] == 200
            times.append(time.perf_counter() - started)
        return f"{min(times) * 1000:.0f} ms, {memory_mib(guard):.0f} MiB"


def at_once(folder: Path, name: str, body: bytes, callers: int = 64) -> None:
    with standalone(folder) as guard, ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(post, unverified_connection(guard.port), body) for _ in range(callers)]
        slowest_check = 0.0
        while not all(call.done() for call in calls):
            started = time.perf_counter()
            assert guard.get("/healthz")[0] == 200
            slowest_check = max(slowest_check, time.perf_counter() - started)
            time.sleep(0.02)
        statuses = collections.Counter(call.result()[0] for call in calls)
        assert set(statuses) <= {200, 503}, statuses
        peak = f"{memory_mib(guard):.0f} MiB"
    row(name, f"{len(body) / 1e6:.1f} MB", alone(folder, body), statuses[200], peak, f"{slowest_check * 1000:.0f} ms")


def run(folder: Path) -> None:
    header("Write", "256 KiB", "512 KiB", "1 MiB")
    for name, shape in SHAPES.items():
        row(name, *[alone(folder, encoded(*shape(FULL // part))) for part in (4, 2, 1)])
    print()
    header("Review", "Size", "Alone", "Of 64 at once, judged", "Peak memory", "Slowest /healthz")
    at_once(folder, "Largest legal", largest())
    at_once(folder, "Full maps", encoded(*SHAPES["One entry added"](FULL)))
    at_once(folder, "Densest YAML", densest())
