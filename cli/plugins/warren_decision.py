"""One job's layout: asking warren, and logging what came of it."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional

from warren_call import Json, WarrenError, is_placed, reasons, solve
from warren_kept import keep

# The `allocationSets` of each Servers, by name.
Layout = Dict[str, List[Json]]
ARGUMENTS = ["--cluster=site", "--on=R.json", "breakdowns.json"]


def log(record: Json) -> None:
    print(json.dumps(record, separators=(",", ":")), file=sys.stderr, flush=True)


def describe(error: Exception) -> str:
    if isinstance(error, WarrenError):
        return str(error)
    return f"{type(error).__name__}: {error}"[:2000]


class Decision:
    def __init__(self, options: argparse.Namespace, job: Json, breakdowns: List[Json]) -> None:
        self.options = options
        self.job = job
        self.breakdowns = breakdowns
        self.record: Json = {"warren": "decision", "job": job["jobid"], "shadow": options.shadow}

    def make(self, stock: Layout, list_site: Callable[[Path], None]) -> Optional[Layout]:
        """The layout to write in place of the stock one, if there is one."""
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="warren-") as scratch:
            try:
                layout = self.ask(Path(scratch), stock, list_site)
            except Exception as error:
                layout = None
                self.note_failure(Path(scratch), describe(error))
        used = None if self.options.shadow else layout
        self.record.update(used="warren" if used else "stock", stock=stock, layout=layout)
        log(dict(self.record, ms=milliseconds_since(began)))
        return used

    def ask(self, folder: Path, stock: Layout, list_site: Callable[[Path], None]) -> Layout:
        self.write_job(folder)
        began = time.monotonic()
        list_site(folder / "site")
        self.record["listing_ms"] = milliseconds_since(began)
        plan = solve(ARGUMENTS, folder, self.options.timeout)
        self.record.update(status=plan["status"], notes=plan.get("notes", []))
        if not is_placed(plan):
            raise WarrenError("; ".join([plan["status"], *reasons(plan)]))
        return layout_in(plan, stock)

    def write_job(self, folder: Path) -> None:
        r = self.job["R"]
        (folder / "R.json").write_text(json.dumps(without_processors(r)))
        (folder / "breakdowns.json").write_text("\n".join(map(json.dumps, self.breakdowns)))
        # Only the job's nodes matter, and the site's own R can take hundreds of megabytes.
        nodes = {"version": r["version"], "execution": r["execution"]}
        (folder / "site").mkdir()
        (folder / "site" / "nodes.json").write_text(json.dumps(nodes))

    def note_failure(self, folder: Path, reason: str) -> None:
        self.record["reason"] = reason
        place = self.options.keep / f"fluxjob-{int(self.job['jobid'])}"
        try:
            keep(folder, ARGUMENTS, reason, place)
            self.record["kept"] = str(place)
        except OSError as error:
            self.record["not_kept"] = str(error)[:2000]


def without_processors(r: Json) -> Json:
    """An R with the charge in its graph, but not the cores and GPUs, which are nearly all of it."""
    graph = r.get("scheduling", {}).get("graph")
    if graph is None:
        return r
    kept = [each for each in graph["nodes"] if each["metadata"]["type"] not in ("core", "gpu")]
    return dict(r, scheduling={"graph": {"nodes": kept}})


def milliseconds_since(began: float) -> float:
    return round((time.monotonic() - began) * 1000, 1)


def layout_in(plan: Json, stock: Layout) -> Layout:
    """A plan's layout, if Kubernetes and nnf-sos will take it wherever they take the stock one."""
    layout = {each["metadata"]["name"]: each["spec"]["allocationSets"] for each in plan["servers"]}
    if labels(layout) != labels(stock):
        raise WarrenError("warren's Servers do not have the sets of the job's breakdowns")
    if not all(is_well_formed(each) for sets in layout.values() for each in sets):
        raise WarrenError("warren's Servers have an empty allocation")
    return layout


def labels(layout: Layout) -> Dict[str, List[str]]:
    return {name: [each["label"] for each in sets] for name, sets in layout.items()}


def is_well_formed(allocation_set: Json) -> bool:
    counts: List[Any] = [entry["allocationCount"] for entry in allocation_set["storage"]]
    numbers = [allocation_set["allocationSize"], len(counts), *counts]
    return all(isinstance(number, int) and number > 0 for number in numbers)
