"""Whatever goes wrong, the whole job gets the stock layout and the log says why."""

import json
import os
import shutil
import time
import unittest

from launch import JOB, LUSTRE, SERVICE, XFS, LauncherTest, rabbits, sets_asked


class Failures(LauncherTest):
    def test_a_broken_warren(self):
        good = 'warren "$@" | tr -d " \\n"'
        for script, reason in [
            ("kill -9 $$", "killed by signal 9"),
            ("echo sorry >&2; exit 101", "exited with 101: sorry"),
            ("echo '[]'", "printed no plan"),
            ('warren "$@" | head -c 500', "printed no plan"),
            ('echo \'{"kind": "Plan"}\'', "KeyError"),
            (f"{good} | sed s/mgtmdt/mdt/g", "do not have the sets"),
            (f"{good} | sed 's/Count\":1/Count\":0/g'", "an empty allocation"),
        ]:
            with self.subTest(script):
                self.replace_warren(script)
                self.assert_stock(self.launch(), reason)
                self.assertEqual(self.log[-1]["used"], "stock")
                self.assertEqual(self.log[-1]["written"][LUSTRE][0]["rabbits"], {"stock": 1})

    def test_a_missing_warren(self):
        self.environment["WARREN"] = "no-such-warren"
        self.assert_stock(self.launch(), "cannot run no-such-warren")

    def test_a_failed_listing(self):
        (self.folder / "job" / "servers.json").unlink()
        self.assert_stock(self.launch(), "ConnectionError: no servers")

    def test_a_crash_costs_one_job_its_layout(self):
        flag = self.folder / "crashed"
        self.replace_warren(f'[ -e {flag} ] && exec warren "$@"; touch {flag}; exit 101')
        self.launch(jobs=["job", "job"])
        self.assertEqual([line["used"] for line in self.log[1:]], ["stock", "warren"])

    def test_a_hung_warren_is_ended_and_delays_only_one_job(self):
        self.replace_warren(f"(sleep 2; touch {self.folder}/alive) & wait")
        done = self.launch("--timeout=1", jobs=["job", "job"])
        self.assertEqual(self.log[1]["reason"], "warren gave no answer in 1 s")
        self.assert_stock(done, "warren is not asked")
        time.sleep(1.5)
        self.assertFalse((self.folder / "alive").exists())

    @unittest.skipUnless(os.path.exists("/dev/full"), "needs /dev/full")
    def test_a_full_disk_for_the_log(self):
        with open("/dev/full", "w") as full:
            ran = self.run_launcher("--timeout=30", SERVICE, "job", stderr=full)
        self.assertEqual(rabbits(json.loads(ran.stdout), LUSTRE, "mgtmdt"), {"rabbit1": 1})

    def test_an_unknown_service(self):
        for old, new, reason in [
            ("setup_cb", "on_setup", "has no attribute 'setup_cb'"),
            ("min_alloc_size", "least", "build_allocation_sets has other parameters"),
            ("directivebreakdown.fetch_breakdowns", "globals()['fetch_breakdowns']", "not use"),
            ("register_services()\n", "setup_cb\n", "main does not use register_services"),
            ("SERVER_CRD", "SERVERS", "crd has no SERVER_CRD"),
        ]:
            with self.subTest(reason):
                (self.folder / "later.py").write_text(SERVICE.read_text().replace(old, new))
                self.assert_stock(self.launch(service="later.py"), reason)
                self.assertEqual([line["mode"] for line in self.log], ["stock"])

    def test_a_service_that_asks_for_other_sets(self):
        copying = SERVICE.read_text().replace('["allocationSets"], {}', '["allocationSets"][:], {}')
        (self.folder / "later.py").write_text(copying)
        self.assert_stock(self.launch(service="later.py"), "not those of its breakdowns")

    def test_bad_arguments(self):
        for arguments in (["absent.py"], ["--timeout=0", SERVICE], ["--timeout=nan", SERVICE], []):
            self.assertEqual(self.run_launcher(*arguments).returncode, 2)


class KeptInputs(LauncherTest):
    def test_a_refusal_reruns_as_a_scenario(self):
        with self.edit("directivebreakdowns") as breakdowns:
            sets_asked(breakdowns, XFS)[0]["minimumCapacity"] = 2 << 40
        self.assert_stock(self.launch(), "(xfs) needs")
        self.assertEqual(self.log[-1]["kept"], f"kept/fluxjob-{JOB}")
        self.assertEqual((self.folder / "kept").stat().st_mode & 0o777, 0o700)
        self.run_here("warren", "test", "kept", "--update", check=True)
        self.run_here("warren", "test", "kept", check=True)
        (snapshot,) = (self.folder / "kept").glob("**/*.snap")
        printed = snapshot.read_text().split("$ warren solve")[1]
        self.assertIn(self.log[-1]["reason"].split("; ")[1], " ".join(printed.split()))

    def test_only_the_newest_are_kept(self):
        self.replace_warren("exit 101")
        for age in range(25):
            script = self.folder / "kept" / f"fluxjob-{age}" / "scenario.txt"
            script.parent.mkdir(parents=True)
            script.touch()
            os.utime(script, (0, 1000 - age))
        (self.folder / "kept").chmod(0o700)
        (self.folder / "kept" / "notes").touch()
        self.launch()
        newest = {f"fluxjob-{id}" for id in [JOB, *range(19)]}
        self.assertEqual(set(os.listdir(self.folder / "kept")), newest | {"notes"})

    def test_nothing_goes_where_others_can_write(self):
        self.replace_warren("exit 101")
        kept = self.folder / "kept"
        kept.mkdir()
        kept.chmod(0o777)
        self.assert_stock(self.launch(), "exited with 101")
        self.assertIn("only this user", self.log[-1]["not_kept"])
        self.assertEqual(os.listdir(kept), [])

        shutil.rmtree(kept)
        kept.symlink_to("plugins")
        self.launch()
        self.assertIn("only this user", self.log[-1]["not_kept"])
