"""`xnn devices`"""

import platform
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from xnn.cli.parameters import Json

if TYPE_CHECKING:
    from xnn_backends import Backend

Check = Annotated[
    bool, Option("--check", help="Also compare each device's results with NumPy's, and time it.")
]


def devices(check: Check = False, json: Json = False) -> None:
    """List the devices, and say what any GPU lacks and how to mend it."""
    from xnn.cli.screen import Screen
    from xnn_backends.cpu.backend import Cpu
    from xnn_backends.cuda.cards import survey

    screen, rows = Screen({}, json), list[dict[str, Any]]()
    say = (lambda _: None) if json else print
    for name, found in [("cpu", Cpu(always=True)), *survey()]:
        usable = not isinstance(found, str)
        detail = found if isinstance(found, str) else found.description
        rows.append({"name": name, "usable": usable, "detail": detail})
        say(f"{detail} is ready" if usable else f"{name} cannot be used: {detail}")
        if check and not isinstance(found, str):
            rows[-1]["checks"] = _checks(found, say)
    if not check:
        return screen.finish({"devices": rows})
    passed = all(one["passed"] for row in rows for one in row.get("checks", ()))
    if not any(row["usable"] for row in rows[1:]):
        say("No GPU can be used, so only the CPU was checked.")
    versions = _versions()
    say(", ".join(f"{name} {version}" for name, version in versions.items()))
    say("Every check passed." if passed else "A check FAILED. Please report all these lines.")
    if json:
        screen.finish({"devices": rows, "passed": passed, "versions": versions})
    raise Exit(0 if passed else 1)


def _checks(backend: "Backend", say: Callable[[str], object]) -> list[dict[str, Any]]:
    from xnn.training.device_check import check

    findings = []
    for one in check(backend):
        say(f"  {'ok' if one.passed else 'FAILED':7}{one.name}: {one.detail}")
        findings.append(one._asdict())
    return findings


def _versions() -> dict[str, str]:
    from importlib.metadata import version

    from xnn_backends.cuda.driver import driver_version

    names = [name for name in ("numpy", "llvmlite", "cupy") if sys.modules.get(name)]
    versions = {"xnn": version("xnn")} | {name: sys.modules[name].__version__ for name in names}
    if driver := driver_version():
        versions["driver for CUDA"] = str(driver)
    return versions | {"Python": platform.python_version(), "system": platform.platform()}
