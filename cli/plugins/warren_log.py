"""The launcher's log: one JSON line for its start, and one for each job."""

import contextlib
import json
import sys
import time
from typing import Dict, List

from flux.hostlist import Hostlist

from warren_call import Json, Layout, WarrenError

LONGEST_REASON = 2000


def log(event: str, record: Json) -> None:
    """A log that cannot be written must not cost a job."""
    whole = {"warren": event, "time": round(time.time(), 3), **record}
    with contextlib.suppress(OSError):
        sys.stderr.write(json.dumps(whole, separators=(",", ":")) + "\n")
        sys.stderr.flush()


def describe(error: Exception) -> str:
    kind = "" if isinstance(error, WarrenError) else f"{type(error).__name__}: "
    return f"{kind}{error}"[:LONGEST_REASON]


def hostlist(names: List[str]) -> str:
    return str(Hostlist(names).encode())


def abridged(layout: Layout) -> Json:
    """A layout with hostlists for its rabbits, since journald cuts a line at 48 KiB."""
    return {name: [abridged_set(each) for each in sets] for name, sets in layout.items()}


def abridged_set(allocation_set: Json) -> Json:
    names: Dict[int, List[str]] = {}
    for entry in allocation_set["storage"]:
        names.setdefault(entry["allocationCount"], []).append(entry["name"])
    return {
        "label": allocation_set["label"],
        "size": allocation_set["allocationSize"],
        "rabbits": {hostlist(rabbits): count for count, rabbits in names.items()},
    }
