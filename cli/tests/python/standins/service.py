"""Stands in for coral2_dws.py, with the same seam: service.py FOLDER...

Each folder has one job's `setup.json` and Kubernetes' lists. For each, it prints what it would
write to Servers. Its own layout puts everything on a rabbit named "stock".
"""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from flux.message import Message


class Kubernetes:
    def __init__(self, folder):
        self.lists = {path.stem: path.read_bytes() for path in folder.glob("*s.json")}
        self.breakdowns = json.loads(self.lists["directivebreakdowns"])["items"]
        self.listed = []
        self.patches = {}

    def list_cluster_custom_object(self, group, version, plural, **options):
        self.listed.append(plural)
        if plural not in self.lists:
            raise ConnectionError(f"no {plural}")
        return SimpleNamespace(data=self.lists[plural])


def fetch_breakdowns(k8s_api, workflow):
    yield from (each for each in k8s_api.breakdowns if workflow in each["metadata"]["name"])


def build_allocation_sets(breakdown_alloc_sets, nodes_per_nnf, compute_node_count, min_alloc_size):
    storage = [{"name": "stock", "allocationCount": 1}]
    return [
        {"label": each["label"], "allocationSize": each["minimumCapacity"], "storage": storage}
        for each in breakdown_alloc_sets
    ]


directivebreakdown = SimpleNamespace(
    fetch_breakdowns=fetch_breakdowns, build_allocation_sets=build_allocation_sets
)
crd = SimpleNamespace(
    RABBIT_CRD=SimpleNamespace(group="", version="", plural="storages"),
    SERVER_CRD=SimpleNamespace(group="", version="", plural="servers"),
    DIRECTIVEBREAKDOWN_CRD=SimpleNamespace(group="", version="", plural="directivebreakdowns"),
)


def setup_cb(handle, _t, msg, args):
    for breakdown in directivebreakdown.fetch_breakdowns(args, f"fluxjob-{msg.payload['jobid']}-"):
        storage = breakdown["status"].get("storage")
        if storage:
            sets = directivebreakdown.build_allocation_sets(storage["allocationSets"], {}, 0, 4)
            args.patches[storage["reference"]["name"]] = sets


def register_services():
    return setup_cb


def set_up(callback, folder):
    api, payload = Kubernetes(folder), json.loads((folder / "setup.json").read_bytes())
    reads = []
    began = time.monotonic()
    callback(None, None, Message(lambda: reads.append(1) or payload), api)
    seconds = time.monotonic() - began
    return {"servers": api.patches, "listed": api.listed, "reads": len(reads), "seconds": seconds}


def main():
    callback = register_services()
    for folder in sys.argv[1:]:
        print(json.dumps(set_up(callback, Path(folder))))


if __name__ == "__main__":
    main()
