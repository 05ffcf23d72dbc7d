"""Runs the launcher as `warren plugins` writes it, on objects recorded from a real control plane.

One Lustre job runs there, with its MGT on rabbit0. The job to set up has four nodes on rabbit0
and three on rabbit1, and asks for xfs and 2 TiB of Lustre. Fluxion charged it 1 TiB for each node.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SERVICE = HERE / "standins" / "service.py"
JOB = json.loads((HERE / "recorded" / "setup.json").read_bytes())["jobid"]
XFS, LUSTRE = f"fluxjob-{JOB}-0", f"fluxjob-{JOB}-1"


class LauncherTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        shutil.copytree(HERE / "recorded", self.folder / "job")
        (self.folder / "tmp").mkdir()
        self.environment = dict(os.environ, PYTHONPATH=SERVICE.parent, TMPDIR=self.folder / "tmp")
        self.environment.pop("WARREN", None)
        self.run_here("warren", "plugins", "plugins", check=True)

    def run_here(self, *command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "universal_newlines": True}
        options = {**pipes, "cwd": self.folder, "env": self.environment, "timeout": 60, **options}
        return subprocess.run(command, **options)

    def run_launcher(self, *arguments, **options):
        launcher = [sys.executable, "-B", "plugins/coral2_warren.py", "--keep=kept"]
        return self.run_here(*launcher, *arguments, **options)

    def launch(self, *flags, service=SERVICE, jobs=("job",)):
        """What the service did for the last job. The launcher's lines go to `self.log`."""
        ran = self.run_launcher("--timeout=30", *flags, service, *jobs)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        self.log = [json.loads(line) for line in ran.stderr.splitlines()]
        self.assertEqual(os.listdir(self.folder / "tmp"), [])
        return json.loads(ran.stdout.splitlines()[-1])

    @contextlib.contextmanager
    def edit(self, name):
        path = self.folder / "job" / f"{name}.json"
        content = json.loads(path.read_bytes())
        yield content
        path.write_text(json.dumps(content))

    def replace_warren(self, script):
        path = self.folder / "other"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        self.environment["WARREN"] = "./other"

    def assert_stock(self, done, reason):
        sets = [each for sets in done["servers"].values() for each in sets]
        self.assertEqual([each["storage"][0]["name"] for each in sets], ["stock"] * 3)
        self.assertIn(reason, self.log[-1]["reason"])


def rabbits(done, servers, label):
    (found,) = (each for each in done["servers"][servers] if each["label"] == label)
    return {entry["name"]: entry["allocationCount"] for entry in found["storage"]}


def sets_asked(breakdowns, name):
    (found,) = (each for each in breakdowns["items"] if each["metadata"]["name"] == name)
    return found["status"]["storage"]["allocationSets"]
