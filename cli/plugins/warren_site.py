"""The site as Flux knows it, for plugins that run without Kubernetes."""

import json
import os
from pathlib import Path
from typing import Any, List

import flux.resource


def site_flags(handle: Any, folder: Path, dumps: List[str]) -> List[str]:
    """Writes the instance's R and configuration, and gives the -c flags for those and `dumps`."""
    config = handle.conf_get(update=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "R.json").write_text(flux.resource.resource_list(handle).get().all.encode())
    others = [os.path.abspath(path) for path in [*rabbit_files(config), *dumps]]
    return [f"--cluster={source}" for source in ["R.json", "config.json", *others]]


def rabbit_files(config: Any) -> List[str]:
    """The files that Flux's configuration names for Fluxion's graph and the rabbit mapping."""
    named = [config.get("resource", {}).get("scheduling"), config.get("rabbit", {}).get("mapping")]
    return [path for path in named if path]


def state_flags(handle: Any, folder: Path) -> List[str]:
    """Writes what is allocated and what is down, and gives the flags for them."""
    resources = flux.resource.resource_list(handle).get()
    (folder / "allocated.json").write_text(resources.allocated.encode())
    (folder / "down.json").write_text(resources.down.encode())
    return ["--busy=allocated.json", "--down=down.json"]
