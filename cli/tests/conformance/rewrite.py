"""Prints a jobspec as flux-coral2 rewrites it: rewrite.py CORAL2_SOURCE < jobspec.json.

No Kubernetes runs here, so this stands in for it, with the breakdowns of nnf-sos's example profile.
"""

import json
import sys
from unittest import mock

sys.dont_write_bytecode = True
sys.path.insert(0, f"{sys.argv[1]}/src/python")
for module in ("kubernetes", "kubernetes.client", "kubernetes.client.rest"):
    sys.modules[module] = mock.Mock()

from flux_k8s.directivebreakdown import apply_breakdowns  # noqa: E402

GIB = 1 << 30


def breakdown(directive):
    keys = dict(word.split("=") for word in directive.split()[2:])
    status = {"ready": True}
    if "capacity" in keys:
        size = int(keys["capacity"].removesuffix("GiB")) * GIB
        if keys["type"] == "lustre":
            sets = [("ost", "AcrossServers", size), ("mgtmdt", "AcrossServers", 5 * GIB)]
        else:
            sets = [(keys["type"], "PerCompute", size + (300 << 20))]
        status["storage"] = {
            "allocationSets": [
                {"label": label, "allocationStrategy": f"Allocate{how}", "minimumCapacity": least}
                for label, how, least in sets
            ]
        }
    return {"kind": "DirectiveBreakdown", "status": status}


jobspec = json.load(sys.stdin)
directives = jobspec["attributes"]["system"]["dw"]
api = mock.Mock()
api.get_namespaced_custom_object.side_effect = map(breakdown, directives)
workflow = {"status": {"directiveBreakdowns": [{"namespace": "", "name": ""} for _ in directives]}}
jobspec["resources"] = apply_breakdowns(api, workflow, jobspec["resources"], 4)
json.dump(jobspec, sys.stdout)
