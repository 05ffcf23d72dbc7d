"""One job's layout: asking warren, and logging what came of it."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, List

from warren_call import Json, Layout, WarrenError, is_placed, reasons, solve
from warren_kept import keep
from warren_log import abridged, describe, hostlist, log

# Gives Kubernetes' lists as they came, by plural.
Lister = Callable[[], Dict[str, bytes]]


class Pause:
    """Leaves warren alone after a timeout. Setups queue, so each would wait for all before it."""

    TIMEOUTS = 10

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.end = 0.0

    def check(self) -> None:
        left = self.end - time.monotonic()
        if left > 0:
            raise WarrenError(f"a decision timed out, so warren is not asked for {left:.0f} s more")

    def begin_if_late(self, began: float) -> None:
        if time.monotonic() - began >= self.timeout:
            self.end = time.monotonic() + self.TIMEOUTS * self.timeout


class Decision:
    def __init__(self, options: argparse.Namespace, job: Json, breakdowns: List[Json]) -> None:
        self.options = options
        self.job = job
        self.breakdowns = breakdowns
        self.arguments = ["--cluster=site", "--on=R.json", "breakdowns.json"]
        self.arguments += ["--anywhere"] if options.anywhere else []
        self.record: Json = {
            "job": job["jobid"],
            "nodes": hostlist(job["R"]["execution"]["nodelist"]),
            "dw": [each["spec"]["directive"] for each in breakdowns],
        }

    def make(self, stock: Layout, list_site: Lister, pause: Pause) -> Layout:
        """The layout to write."""
        began = time.monotonic()
        used, written = "stock", stock
        try:
            pause.check()
            layout = self.ask_or_keep(stock, list_site)
            if self.options.shadow:
                self.record["shadow"] = abridged(layout)
            else:
                used, written = "warren", layout
        except Exception as error:
            self.record["reason"] = describe(error)
            pause.begin_if_late(began)
        self.record.update(used=used, written=abridged(written), ms=milliseconds_since(began))
        log("decision", self.record)
        return written

    def ask_or_keep(self, stock: Layout, list_site: Lister) -> Layout:
        began = time.monotonic()
        lists = list_site()
        self.record["listing_ms"] = milliseconds_since(began)
        with tempfile.TemporaryDirectory(prefix="warren-") as scratch:
            self.write_inputs(Path(scratch), lists)
            try:
                return self.ask(Path(scratch), stock)
            except Exception as error:
                self.keep_inputs(Path(scratch), describe(error))
                raise

    def ask(self, folder: Path, stock: Layout) -> Layout:
        plan = solve(self.arguments, folder, self.options.timeout)
        self.record.update(status=plan["status"], notes=plan.get("notes", []))
        if not is_placed(plan):
            raise WarrenError("; ".join([plan["status"], *reasons(plan)]))
        return layout_in(plan, stock)

    def write_inputs(self, folder: Path, lists: Dict[str, bytes]) -> None:
        r = self.job["R"]
        (folder / "R.json").write_text(json.dumps(without_processors(r)))
        (folder / "breakdowns.json").write_text("\n".join(map(json.dumps, self.breakdowns)))
        # Only the job's nodes matter, and the site's own R can take hundreds of megabytes.
        nodes = {"version": r["version"], "execution": r["execution"]}
        (folder / "site").mkdir()
        (folder / "site" / "nodes.json").write_text(json.dumps(nodes))
        for plural, listed in lists.items():
            (folder / "site" / f"{plural}.json").write_bytes(listed)

    def keep_inputs(self, folder: Path, reason: str) -> None:
        place = self.options.keep / f"fluxjob-{int(self.job['jobid'])}"
        try:
            keep(folder, self.arguments, reason, place)
            self.record["kept"] = str(place)
        except OSError as error:
            self.record["not_kept"] = describe(error)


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
