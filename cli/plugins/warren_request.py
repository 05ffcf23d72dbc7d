"""Adds --warren-request to flux run, submit, alloc and batch."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, List

import flux
from flux.cli.plugin import CLIPlugin

from warren_call import Json, WarrenError, is_placed, reasons, solve
from warren_site import site_flags, state_flags

TIMEOUT = 30.0
RESOURCE_OPTIONS = ("nodes", "ntasks", "nslots", "cores", "cores_per_task", "gpus_per_task")
LOWERED_KEYS = ("allow_rabbits", "duration", "dw", "queue")


class WarrenRequest(CLIPlugin):
    """Takes the job's resources and storage from a file that Flux alone could not run.

    The file is a jobspec that needs only `resources`, and may have `across`, ranges and
    storage tiers. warren settles them for what is free now, or else for the idle machine.
    Flux still picks the nodes. The command comes from the command line.

        flux run --warren-request=request.yaml app
    """

    def __init__(self, prog: str, prefix: str = "warren") -> None:
        super().__init__(prog, prefix=prefix)
        self.add_option(
            "--request",
            metavar="FILE",
            help="Take resources and storage from FILE, with across, ranges and storage tiers",
        )

    def preinit(self, args: Any) -> None:
        if not getattr(args, "request", None) or getattr(args, "warren_began", False):
            return
        if any(getattr(args, name, None) for name in RESOURCE_OPTIONS):
            raise ValueError("--warren-request gives the resources; leave out -N, -n, -c and -g")
        # Flux builds no jobspec without a size. This one is replaced.
        args.nodes, args.warren_began = 1, True
        # Under --cc and bulksubmit, Flux passes on only the options that are set on this copy.
        args.request = args.request

    def modify_jobspec(self, args: Any, jobspec: Any) -> None:
        if not getattr(args, "request", None):
            return
        system = jobspec.jobspec["attributes"]["system"]
        request = [os.path.abspath(args.request), *request_flags(system, args.requires)]
        try:
            with tempfile.TemporaryDirectory(prefix="warren-") as scratch:
                lowered = lower(request, Path(scratch))
        except WarrenError as error:
            raise ValueError(f"--warren-request: {error}") from None
        adopt(jobspec.jobspec, lowered)


def request_flags(system: Json, requires: Any) -> List[str]:
    """What the command line adds to the file."""
    directives = system.get("dw") or []
    if not isinstance(directives, list):
        directives = [directives]
    flags = [f"--dw={directive}" for directive in directives]
    if requires:
        flags.append("--requires=" + " ".join(requires))
    if system.get("queue"):
        flags.append(f"--queue={system['queue']}")
    if system.get("duration"):
        flags.append(f"--duration={system['duration']}s")
    return flags


def lower(request: List[str], folder: Path) -> Json:
    """The first jobspec that warren has: for now or for later, as planned or as Flux charges."""
    handle = flux.Flux()
    dumps = [path for path in os.environ.get("WARREN_SITE", "").split(":") if path]
    common = [*site_flags(handle, folder, dumps), *request, "--unpinned", "--out=out"]
    jobspec = folder / "out" / "jobspec.json"
    for state in (state_flags(handle, folder), ["--idle"]):
        plan = first = solve([*common, *state], folder, TIMEOUT)
        if is_placed(plan) and not jobspec.exists():
            plan = solve([*common, *state, "--as-flux"], folder, TIMEOUT)
        if jobspec.exists():
            for note in jobspec_notes(plan):
                print(f"warren: {note}", file=sys.stderr)
            lowered: Json = json.loads(jobspec.read_bytes())
            return lowered
    why = jobspec_notes(first) if is_placed(first) else reasons(first)
    verdict = "Flux cannot be asked for it" if is_placed(first) else first["status"]
    raise WarrenError("\n  ".join([verdict, *why]))


def jobspec_notes(plan: Json) -> List[str]:
    return [note for note in plan.get("notes", []) if "jobspec.json" in note]


def adopt(jobspec: Json, lowered: Json) -> None:
    """Takes what warren settled. The command, environment and options stay the user's."""
    jobspec["resources"] = lowered["resources"]
    for key in ("slot", "count"):
        jobspec["tasks"][0][key] = lowered["tasks"][0][key]
    system, settled = jobspec["attributes"]["system"], lowered["attributes"]["system"]
    system.update({key: settled[key] for key in LOWERED_KEYS if settled.get(key)})
    constraints = [each["constraints"] for each in (system, settled) if each.get("constraints")]
    if constraints:
        system["constraints"] = {"and": constraints}
