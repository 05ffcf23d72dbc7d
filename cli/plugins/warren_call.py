"""Calling the warren binary, within a time limit."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Dict, List

Json = Dict[str, Any]
# The `allocationSets` of each Servers, by name.
Layout = Dict[str, List[Json]]


class WarrenError(Exception):
    """warren gave no plan, not even a refusal."""


def solve(arguments: List[str], folder: Path, timeout: float) -> Json:
    """The plan of `warren solve` in a folder, whether or not the job fits."""
    # The search stops early enough for warren to print what it has.
    limit = f"--time-limit={timeout * 0.6:.3f}s"
    command = [binary(), "solve", *arguments, limit, "--output=json"]
    try:
        process = subprocess.Popen(
            command,
            cwd=str(folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise WarrenError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        printed, complaint = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise WarrenError(f"warren gave no answer in {timeout:g} s") from None
    finally:
        end(process)
    return plan_from(process.returncode, printed, complaint)


def binary() -> str:
    """$WARREN, or else the one on the PATH. A relative path must survive a change of folder."""
    name = os.environ.get("WARREN") or "warren"
    return os.path.abspath(name) if os.sep in name else name


def end(process: "subprocess.Popen[bytes]") -> None:
    """Kills a process that still runs, with its children, since $WARREN may be a script."""
    if process.returncode is not None:
        return
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=1)


def plan_from(code: int, printed: bytes, complaint: bytes) -> Json:
    if code < 0:
        raise WarrenError(f"warren was killed by signal {-code}")
    if code not in (0, 1, 3):
        said = complaint.decode(errors="replace").strip()[-2000:]
        raise WarrenError(f"warren exited with {code}: {said}")
    with contextlib.suppress(ValueError):
        plan = json.loads(printed)
        if isinstance(plan, dict) and plan.get("kind") == "Plan":
            return plan
    raise WarrenError(f"warren exited with {code} and printed no plan")


def is_placed(plan: Json) -> bool:
    return plan["status"] in ("optimal", "feasible")


def reasons(plan: Json) -> List[str]:
    """A refusal's causes, and then its fixes."""
    why = plan.get("why") or {}
    causes = [cause["message"] for cause in why.get("causes", [])]
    return causes + ["instead, " + fix["message"] for fix in why.get("fixes", [])]


def seconds(text: str) -> float:
    """A timeout on a command line."""
    value = float(text)
    if not 0 < value <= 3600:
        raise ValueError(text)
    return value
