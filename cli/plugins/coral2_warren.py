"""Starts flux-coral2's service with warren laying out each job's storage.

    flux python coral2_warren.py [--shadow] PATH/coral2_dws.py ARGS...

Whenever warren has no layout for a job, the whole job gets the stock one.
"""

import argparse
import functools
import importlib.machinery
import inspect
import os
import sys
import tempfile
import time
import types
from pathlib import Path
from typing import Any, Dict, Iterator, List, NoReturn, Optional

from flux.message import Message

from warren_call import Json, seconds
from warren_decision import Decision, Pause
from warren_log import describe, log

# The private functions of flux-coral2 that are replaced, with their parameters.
SETUP_PARAMETERS = ["handle", "_t", "msg", "args"]
SWAPPED = {
    "fetch_breakdowns": ["k8s_api", "workflow"],
    "build_allocation_sets": [
        "breakdown_alloc_sets",
        "nodes_per_nnf",
        "compute_node_count",
        "min_alloc_size",
    ],
}
# Servers store no keys. warren takes any MGT to hold this one, and finds others in breakdowns.
MGT_KEY = "lustre-mgt"
ALWAYS_LISTED = ["RABBIT_CRD", "SERVER_CRD"]
LISTED = [*ALWAYS_LISTED, "DIRECTIVEBREAKDOWN_CRD"]


class ParsedOnce(Message):
    """Flux parses a payload each time that it is read, which takes seconds for a large job's R."""

    parsed: Any = None

    @property
    def payload(self) -> Any:
        if self.parsed is None:
            self.parsed = super().payload
        return self.parsed


class Setup:
    """Stands in for two functions of `directivebreakdown` while one job is set up.

    The service asks for one breakdown's sets at a time, but a job's breakdowns share its charge.
    So the first question decides them all.
    """

    def __init__(
        self, service: Any, options: argparse.Namespace, pause: Pause, message: Any
    ) -> None:
        self.service = service
        self.options = options
        self.pause = pause
        self.message = message
        self.stock = {name: getattr(service.directivebreakdown, name) for name in SWAPPED}
        self.api: Any = None
        self.breakdowns: List[Json] = []
        self.answers: Optional[Dict[int, List[Json]]] = None

    def __enter__(self) -> None:
        for name in SWAPPED:
            setattr(self.service.directivebreakdown, name, getattr(self, name))

    def __exit__(self, *_: Any) -> None:
        for name, function in self.stock.items():
            setattr(self.service.directivebreakdown, name, function)

    def fetch_breakdowns(self, k8s_api: Any, workflow: Json) -> Iterator[Json]:
        self.api = k8s_api
        self.breakdowns = list(self.stock["fetch_breakdowns"](k8s_api, workflow))
        return iter(self.breakdowns)

    def build_allocation_sets(
        self, breakdown_alloc_sets: List[Json], *rest: Any, **named: Any
    ) -> Any:
        def stock(sets: List[Json]) -> Any:
            return self.stock["build_allocation_sets"](sets, *rest, **named)

        if self.answers is None:
            self.answers = {}
            try:
                self.answers = self.decide(breakdown_alloc_sets, stock)
            except Exception as error:
                job = self.message.payload["jobid"]
                log("decision", {"job": job, "used": "stock", "reason": describe(error)})
        return self.answers.get(id(breakdown_alloc_sets)) or stock(breakdown_alloc_sets)

    def decide(self, first: List[Json], stock: Any) -> Dict[int, List[Json]]:
        """warren's sets by the identity of those asked for, since two breakdowns can be equal."""
        storages = [each["status"].get("storage") for each in self.breakdowns]
        asked = {each["reference"]["name"]: each["allocationSets"] for each in storages if each}
        if not any(sets is first for sets in asked.values()):
            raise LookupError("the service asks for sets that are not those of its breakdowns")
        decision = Decision(self.options, self.message.payload, self.breakdowns)
        stock_layout = {name: stock(sets) for name, sets in asked.items()}
        layout = decision.make(stock_layout, self.list_site, self.pause)
        return {id(asked[name]): sets for name, sets in layout.items()}

    def list_site(self) -> Dict[str, bytes]:
        """Lists afresh, since the last job's keys must count. Only warren parses the lists."""
        deadline = time.monotonic() + self.options.timeout
        names = LISTED if has_other_keys(self.breakdowns) else ALWAYS_LISTED
        lists = {}
        for crd in (getattr(self.service.crd, name) for name in names):
            left = max(deadline - time.monotonic(), 0.001)
            response = self.api.list_cluster_custom_object(
                crd.group,
                crd.version,
                crd.plural,
                _preload_content=False,
                _request_timeout=(left, left),
            )
            lists[crd.plural] = response.data
        return lists


def has_other_keys(breakdowns: List[Json]) -> bool:
    return any(
        rule.get("key") != MGT_KEY
        for breakdown in breakdowns
        for each in breakdown["status"].get("storage", {}).get("allocationSets", [])
        for rule in each.get("constraints", {}).get("colocation", [])
    )


def unknown_internals(service: Any) -> Optional[str]:
    """How the service differs from the one that this file was written for, if it does."""
    setup = inspect.unwrap(service.setup_cb)
    functions = [(setup, SETUP_PARAMETERS)]
    functions += [(getattr(service.directivebreakdown, name), SWAPPED[name]) for name in SWAPPED]
    for function, known in functions:
        if list(inspect.signature(function).parameters) != known:
            return f"{function.__name__} has other parameters than {', '.join(known)}"
    uses = [(setup, name) for name in ["directivebreakdown", *SWAPPED]]
    uses += [(service.register_services, "setup_cb"), (service.main, "register_services")]
    for function, name in uses:
        if name not in function.__code__.co_names:
            return f"{function.__name__} does not use {name}"
    return next((f"crd has no {name}" for name in LISTED if not hasattr(service.crd, name)), None)


def load(path: str) -> Any:
    loader = importlib.machinery.SourceFileLoader("coral2_dws", path)
    service = sys.modules[loader.name] = types.ModuleType(loader.name)
    service.__file__ = path
    loader.exec_module(service)
    return service


def wrap_setup(service: Any, options: argparse.Namespace) -> None:
    stock, pause = service.setup_cb, Pause(options.timeout)

    @functools.wraps(stock)
    def setup_cb(handle: Any, watcher: Any, message: Any, args: Any) -> None:
        message = ParsedOnce(handle=message.handle)
        with Setup(service, options, pause, message):
            stock(handle, watcher, message, args)

    service.setup_cb = setup_cb


def run_stock(reason: str) -> NoReturn:
    log("start", {"mode": "stock", "reason": f"unknown flux-coral2: {reason}"})
    os.execv(sys.executable, [sys.executable, *sys.argv])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument(
        "--shadow", action="store_true", help="log warren's layouts, and write the stock ones"
    )
    parser.add_argument(
        "--anywhere", action="store_true", help="use any free space; unsafe if Fluxion has ssds"
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=5.0,
        metavar="SECONDS",
        help="the wait for Kubernetes' lists, and then for warren (default: %(default)g)",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path(tempfile.gettempdir(), f"warren-kept-{os.geteuid()}"),
        metavar="DIR",
        help="where the inputs of the last failed decisions go (default: %(default)s)",
    )
    parser.add_argument("service", help="the path of coral2_dws.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the service's own")
    options = parser.parse_args()
    if not os.path.isfile(options.service):
        parser.error(f"{options.service} is not a file; give the path of coral2_dws.py")
    return options


def main() -> None:
    options = parse_arguments()
    # The service sees what it would if Python had started it.
    sys.argv = [options.service, *options.arguments]
    sys.path[0] = os.path.dirname(os.path.realpath(options.service))
    try:
        service = load(options.service)
        difference = unknown_internals(service)
    except Exception as error:
        difference = describe(error)
    if difference:
        run_stock(difference)
    wrap_setup(service, options)
    log("start", {"mode": "shadow" if options.shadow else "production"})
    service.main()


if __name__ == "__main__":
    main()
