"""What the launcher writes and logs when all goes well."""

import time

from launch import JOB, LUSTRE, XFS, LauncherTest, rabbits, sets_asked

TIB = 1 << 40


class Layouts(LauncherTest):
    def test_osts_are_unstacked_and_the_mgt_avoids_the_running_one(self):
        done = self.launch()
        self.assertEqual(rabbits(done, XFS, "xfs"), {"rabbit0": 4, "rabbit1": 3})
        self.assertEqual(rabbits(done, LUSTRE, "ost"), {"rabbit0": 1, "rabbit1": 1})
        self.assertEqual(rabbits(done, LUSTRE, "mgtmdt"), {"rabbit1": 1})
        self.assertEqual((done["listed"], done["reads"]), (["storages", "servers"], 1))
        self.assertFalse((self.folder / "kept").exists())

    def test_a_decision_is_one_line_with_what_was_written(self):
        self.launch()
        start, decision = self.log
        self.assertEqual((start["warren"], start["mode"]), ("start", "production"))
        self.assertAlmostEqual(decision["time"], time.time(), delta=60)
        self.assertEqual(
            [decision[key] for key in ("warren", "job", "nodes", "used")],
            ["decision", JOB, "compute[2-5,16-18]", "warren"],
        )
        self.assertEqual(decision["dw"][1], "#DW jobdw type=lustre capacity=2TiB name=scratch")
        self.assertEqual(
            decision["written"][LUSTRE],
            [
                {"label": "ost", "size": TIB, "rabbits": {"rabbit0,rabbit1": 1}},
                {"label": "mgtmdt", "size": 5 << 30, "rabbits": {"rabbit1": 1}},
            ],
        )

    def test_shadow_logs_warrens_layout_and_writes_the_stock_one(self):
        done = self.launch("--shadow")
        start, decision = self.log
        self.assertEqual(rabbits(done, LUSTRE, "ost"), {"stock": 1})
        self.assertEqual((start["mode"], decision["used"]), ("shadow", "stock"))
        self.assertEqual(decision["written"][LUSTRE][0]["rabbits"], {"stock": 1})
        self.assertEqual(decision["shadow"][LUSTRE][0]["rabbits"], {"rabbit0,rabbit1": 1})

    def test_directives_share_the_charge_unless_it_is_lifted(self):
        # 6.5 TiB are within the charge of 7, but not beside 700 GiB of xfs.
        with self.edit("directivebreakdowns") as breakdowns:
            sets_asked(breakdowns, LUSTRE)[0]["minimumCapacity"] = 13 * TIB // 2
        self.assert_stock(self.launch(), "only what Fluxion charged it")
        self.assertEqual(rabbits(self.launch("--anywhere"), LUSTRE, "ost")["rabbit1"], 1)

    def test_the_charge_is_that_of_the_jobs_graph(self):
        with self.edit("setup") as setup:
            for vertex in setup["R"]["scheduling"]["graph"]["nodes"]:
                if "/chassis1/ssd" in vertex["metadata"]["paths"]["containment"]:
                    vertex["metadata"]["size"] = 200
        self.assertEqual(rabbits(self.launch(), LUSTRE, "ost"), {"rabbit0": 1})

    def test_an_r_needs_no_graph(self):
        with self.edit("setup") as setup:
            del setup["R"]["scheduling"]
        self.assertEqual(rabbits(self.launch(), LUSTRE, "ost"), {"rabbit0": 1, "rabbit1": 1})

    def test_other_keys_are_found_in_other_jobs_breakdowns(self):
        with self.edit("directivebreakdowns") as breakdowns:
            for each in breakdowns["items"]:
                first = each["status"]["storage"]["allocationSets"][0]
                if first["label"] == "ost":
                    first["constraints"]["colocation"] = [{"type": "exclusive", "key": "quiet"}]
        self.assertEqual(rabbits(self.launch(), LUSTRE, "ost"), {"rabbit1": 1})
