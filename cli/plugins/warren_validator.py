"""Refuses a job whose storage can never fit, with warren's causes and fixes

Name this file's path in `[ingest.validator] plugins`.
"""

import argparse
import errno
import json
import sys
import tempfile
from pathlib import Path
from typing import Any, Optional, Tuple

from flux.job.validator import ValidatorPlugin

from warren_call import Json, WarrenError, reasons, seconds, solve
from warren_site import rabbit_files, site_flags

# All that bears on whether a job fits. Its environment, files and command stay here.
SYSTEM_KEYS = ("allow_rabbits", "constraints", "duration", "dw", "queue")


class Validator(ValidatorPlugin):
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--warren-site",
            action="append",
            default=[],
            metavar="PATH",
            help="what Flux does not know of the site, such as its storage profiles",
        )
        parser.add_argument(
            "--warren-timeout",
            type=seconds,
            default=5.0,
            metavar="SECONDS",
            help="admit a job that warren has not judged by then (default: %(default)g)",
        )

    def configure(self, args: argparse.Namespace) -> None:
        self.dumps = args.warren_site
        self.timeout = args.warren_timeout

    def validate(self, job: Any) -> Optional[Tuple[int, str]]:
        try:
            return self.refusal(job.jobspec) if has_directives(job.jobspec) else None
        except Exception as error:
            print(f"warren did not judge a job, so it is admitted: {error}", file=sys.stderr)
            return None

    def refusal(self, jobspec: Json) -> Optional[Tuple[int, str]]:
        if not rabbit_files(self.flux.conf_get(update=True)):
            raise WarrenError("Flux's configuration has no rabbit.mapping or resource.scheduling")
        with tempfile.TemporaryDirectory(prefix="warren-") as scratch:
            folder = Path(scratch)
            (folder / "jobspec.json").write_text(json.dumps(essentials(jobspec)))
            site = site_flags(self.flux, folder, self.dumps)
            plan = solve([*site, "--idle", "--as-flux", "jobspec.json"], folder, self.timeout)
        if plan["status"] != "never":
            return None
        return errno.EINVAL, "\n  ".join(["this job can never run here:", *reasons(plan)])


def has_directives(jobspec: Json) -> bool:
    return bool(jobspec.get("attributes", {}).get("system", {}).get("dw"))


def essentials(jobspec: Json) -> Json:
    system = jobspec["attributes"]["system"]
    tasks = [
        {"command": ["job"], "slot": task["slot"], "count": task["count"]}
        for task in jobspec["tasks"]
    ]
    return {
        "version": jobspec["version"],
        "resources": jobspec["resources"],
        "tasks": tasks,
        "attributes": {"system": {key: system[key] for key in SYSTEM_KEYS if key in system}},
    }
