"""tools/gpu_check.py without a GPU: on Gloo, on the built library, and on the logs of stock NCCL."""

import contextlib
import io
import json
import math
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from unittest.mock import patch

from gpu_acceptance import nccl, sockets
from gpu_acceptance.command import accept
from gpu_acceptance.evidence import Evidence, compression_ratio
from gpu_acceptance.jobs import STOCK, Facts, Failure, Job, Launcher, Outcome
from gpu_acceptance.steps import NAMES, Skipped, Step, compare_training

from tests.system.install.installation import plain_environment, tally

TORCH_PYTHON = os.environ.get("BRAID_TEST_TORCH_PYTHON", "build/torch/bin/python")
BRAID = Path(os.environ.get("BRAID_TEST_COMMAND", "build/braid")).resolve()


def run(*command: str | Path, **variables: str) -> "subprocess.CompletedProcess[str]":
    environment = plain_environment(**variables)
    environment.pop("PYTHONPATH", None)  # The script must find its package by itself.
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="braid-gpu-check-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def launcher(self, *command: str, seconds: float = 200) -> Launcher:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        deadline = time.monotonic() + 600
        return Launcher(folder, 2, "gloo", "socket", seconds, deadline, command, BRAID.parent)

    def rigged(self, fault: str = "none") -> Launcher:
        return self.launcher(TORCH_PYTHON, "-B", "-m", "tests.system.gpu_check.rigged_rank", fault)

    def report(self) -> Facts:
        return dict(json.loads((self.folder / "report.json").read_text()))


class CommandTest(Case):
    def check(self, python: str, *options: str, **variables: str) -> "subprocess.CompletedProcess[str]":
        files = ["--logs", str(self.folder), "--json", str(self.folder / "report.json")]
        return run(python, "tools/gpu_check.py", *files, *options, **variables)

    def test_a_rehearsal_runs_every_step_and_claims_nothing_of_braid(self) -> None:
        result = self.check(
            TORCH_PYTHON, "--backend", "gloo", "--workers", "2", "--ranks", "2", "--timeout", "590"
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn("REHEARSED: collectives, ddp, fsdp, workers; skipped windows, reset.", result.stdout)
        self.assertEqual(result.stdout.count("losses and weights equal stock's\n  median step: stock"), 2)
        steps = {step["name"]: step for step in self.report()["steps"]}
        self.assertEqual((self.report()["status"], tuple(steps)), ("rehearsed", NAMES))
        self.assertGreater(steps["fsdp"]["step_milliseconds"]["braid"], 0)
        self.assertEqual(list(steps["workers"]["gigabytes_per_second"]), ["stock", "2"])

    def test_it_finds_the_named_library_and_says_that_there_is_no_gpu(self) -> None:
        result = self.check(TORCH_PYTHON, "--plugin", str(BRAID.parent), CUDA_VISIBLE_DEVICES="")
        self.assertEqual((result.returncode, self.report()["status"]), (1, "failed"))
        self.assertIn("PyTorch sees no GPU", result.stdout)

    def test_wrong_options_are_refused(self) -> None:
        for option in (
            "--steps=dpp",
            "--workers=17",
            "--workers=",
            "--ranks=1",
            "--timeout=0",
            "--plugin=docs",
        ):
            self.assertEqual(self.check(sys.executable, option).returncode, 2, option)
        result = self.check(sys.executable, "--json", str(self.folder / "absent/report.json"))
        self.assertRegex(result.stderr, "^FAILED: .*absent/report.json")


class RiggedTest(Case):
    def test_a_corrupted_element_fails_the_run(self) -> None:
        launcher = self.rigged("corrupt")
        with patch.object(launcher, "describe_machine", dict), contextlib.redirect_stdout(io.StringIO()):
            self.assertEqual(accept(launcher, ["collectives"], [], self.folder / "report.json"), 1)
        self.assertEqual(self.report()["status"], "failed")
        self.assertRegex(
            self.report()["steps"][0]["summary"][0],
            "^collectives-socket: .*rank 1 .*wrong results in all-to-all .* 1 of 2000 elements; element 777",
        )

    def test_a_differing_loss_fails_the_step(self) -> None:
        launcher = self.rigged("gradients")
        launcher.rehearsal = True  # DDP calls Gloo from C++, past the rig's Braid.
        with self.assertRaisesRegex(Failure, "rank 0's loss at step 1 is"):
            Step(launcher, []).ddp()

    def test_braid_recovers_from_real_resets(self) -> None:
        self.assertRegex(Step(self.rigged(), []).reset()[0], r"^broke \d+ sockets by reset in 4 rounds")

    def test_a_sandbox_that_refuses_resets_gets_shutdowns(self) -> None:
        self.assertRegex(Step(self.rigged("sandbox"), []).reset()[0], r"^broke \d+ sockets by shutdown")

    def test_a_reset_that_braid_never_felt_fails_the_step(self) -> None:
        with self.assertRaisesRegex(Failure, "only 0 reconnects after 4 resets"):
            Step(self.rigged("no-reset"), []).reset()

    def test_data_passes_through_a_window(self) -> None:
        self.assertRegex(Step(self.rigged(), []).windows()[1], r"Braid carried \d{8} bytes over socket")

    def test_a_release_without_windows_is_named(self) -> None:
        outcome = self.rigged("old-nccl").run(Job("windows", "socket"))
        self.assertIn("NCCL 2.26.2 lacks ncclCommWindowRegister", outcome.results[0]["skipped"])

    def test_the_sweep_starts_the_workers_that_it_names(self) -> None:
        step = Step(self.rigged(), [3])
        step.workers()
        self.assertEqual(step.facts["jobs"]["workers-socket-3"]["results"][1]["workers"], 3)


class LauncherTest(Case):
    def assert_fails(self, launcher: Launcher, pattern: str) -> None:
        with self.assertRaisesRegex(Failure, pattern):
            launcher.run(Job("collectives", "socket"))

    def test_a_job_that_hangs_is_ended(self) -> None:
        launcher = self.launcher("sh", "-c", "exec sleep 60", seconds=0.5)
        self.assert_fails(launcher, "did not end within .* --job-timeout")
        with self.assertRaises(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)

    def test_no_job_outlasts_the_run(self) -> None:
        for seconds, pattern in ((2, "did not end within .* --timeout"), (0, "not started")):
            launcher = self.launcher("sh", "-c", "exec sleep 60")
            launcher.deadline = time.monotonic() + seconds
            self.assert_fails(launcher, pattern)

    def test_a_rank_that_dies_is_named_without_waiting_for_the_rest(self) -> None:
        script = 'test "$RANK" = 1 && kill -KILL $$; exec sleep 600'
        self.assert_fails(
            self.launcher("sh", "-c", script), r"^collectives-socket: rank 1 was killed \(Killed\)"
        )

    def test_ranks_that_do_nothing_do_not_pass(self) -> None:
        self.assert_fails(self.launcher("true"), "without writing")

    def test_right_results_over_another_network_do_not_pass(self) -> None:
        script = """echo NCCL INFO Using network Socket >"$NCCL_DEBUG_FILE"
            echo '{"least_sent_bytes": 1}' >"$NCCL_BRAID_METRICS_DIR/result.json" """
        self.assert_fails(self.launcher("sh", "-c", script), "rank 0 used Socket")

    def test_a_jobs_variables_take_neither_network_off_loopback_nor_braid_into_stock(self) -> None:
        given = {"NCCL_NET": "Braid", "NCCL_NET_PLUGIN": "braid", "NCCL_SOCKET_IFNAME": "eth0"}
        with patch.dict(os.environ, given):
            stock, braid = (self.launcher().environment(Job("ddp", net), 0) for net in (STOCK, "socket"))
        self.assertEqual((stock.get("NCCL_NET"), stock["NCCL_NET_PLUGIN"]), (None, "none"))
        self.assertEqual({stock["NCCL_SOCKET_IFNAME"], braid["NCCL_SOCKET_IFNAME"]}, {"lo"})


class StockNcclTest(Case):
    def try_over(self, network: str) -> tuple[Evidence, str]:
        folder = self.folder / network
        options = ["--net", network, "-b", "1M", "-e", "1M", "-n", "1", "-w", "0", "--logs", str(folder)]
        result = run(BRAID, "try", *options, NCCL_BRAID_METRICS_DIR=str(folder))
        self.assertEqual(result.returncode, 0, result.stderr)
        return Evidence.read(folder), result.stdout

    def test_real_logs_tell_what_carried_the_data(self) -> None:
        (braid, _), (stock, _) = self.try_over("braid"), self.try_over("stock")
        self.assertIsNone(braid.doubt_of_braid("socket", 1 << 20))
        self.assertIsNone(stock.doubt_of_stock())
        self.assertEqual(braid.doubt_of_braid("ib", 1), "sent over socket instead of ib")
        self.assertIn("sent only", str(braid.doubt_of_braid("socket", 1 << 30)))
        self.assertIn("used Socket", str(stock.doubt_of_braid("socket", 1)))
        self.assertIn("loaded Braid", str(braid.doubt_of_stock()))

    def test_real_metrics_tell_how_far_the_traffic_shrank(self) -> None:
        ratios = []
        for inputs in ([], ["--random-bytes"]):
            folder = self.folder / str(len(inputs))
            options = ["-b", "1M", "-e", "1M", "-n", "1", "-w", "0", *inputs]
            run(BRAID, "try", *options, NCCL_BRAID_METRICS_DIR=str(folder), NCCL_BRAID_COMPRESS="1")
            ratios.append(compression_ratio([Evidence.read(folder)]) or 0)
        self.assertGreater(ratios[0], 1.3)
        self.assertAlmostEqual(ratios[1], 1, delta=0.01)

    def test_the_calls_for_windows_are_found_in_the_loaded_nccl(self) -> None:
        version, path = re.findall(r"^# NCCL (\S+): (.*)", self.try_over("stock")[1], re.MULTILINE)[0]
        library = nccl.Nccl(path)
        self.assertTrue(Path(path).samefile(str(nccl.loaded_library("libnccl.so"))))
        self.assertEqual(library.version(), version)
        self.assertEqual(all(map(library.has, nccl.SIGNATURES)), int(version.split(".")[1]) >= 27)


class JudgingTest(Case):
    def step_over(self, *results: Facts) -> Step:
        """Whose jobs return these in turn, on one rank."""
        launcher = self.launcher()
        outcomes = patch.object(launcher, "run", side_effect=[Outcome([result], []) for result in results])
        outcomes.start()
        return Step(launcher, [2])

    def test_training_must_match_to_the_bit_on_two_ranks_and_closely_on_more(self) -> None:
        good = {"losses": [1.0, 0.5], "weights": "a"}
        close = {"losses": [1.0, 0.500001], "weights": "a"}
        compare_training([good] * 3, [close] * 3, replicated=True)
        for stock, braid, pattern in (
            ([good] * 2, [good, close], "rank 1's loss at step 1"),
            ([good] * 2, [{**good, "weights": "b"}] * 2, "final weights differ"),
            ([good] * 3, [{**good, "losses": [1.0, 0.501]}] * 3, "loss at step 1"),
            ([good] * 3, [good, good, {**good, "weights": "b"}], "different weights"),
            ([good] * 2, [{**good, "losses": [1.0, math.nan]}] * 2, "is nan"),
            ([{**good, "losses": [1.0, 1.0]}] * 2, [{**good, "losses": [1.0, 1.0]}] * 2, "did not fall"),
        ):
            with self.assertRaisesRegex(Failure, pattern):
                compare_training(stock, braid, replicated=True)

    def test_windows_are_skipped_only_if_stock_has_none_either(self) -> None:
        refused = {"skipped": "no window"}
        with self.assertRaisesRegex(Skipped, "no window"):
            self.step_over(refused, refused).windows()
        with self.assertRaisesRegex(Failure, "works over stock NCCL, but over Braid: no window"):
            self.step_over({"bytes": 1}, refused).windows()

    def test_a_reset_must_strike_connections_that_are_in_use(self) -> None:
        with self.assertRaisesRegex(Failure, "found no connection"):
            self.step_over({"resets": [{"sockets": [], "under_way": True}]}).reset()
        with self.assertRaisesRegex(Failure, "no reset came while"):
            self.step_over({"resets": [{"sockets": ["reset"], "under_way": False}]}).reset()

    def test_a_sweep_whose_workers_never_started_fails(self) -> None:
        result = {"bytes": 1, "seconds": [1.0], "workers": 0}
        with self.assertRaisesRegex(Failure, r"NTHREADS=2, the ranks started \[0\] workers"):
            self.step_over(result, result).workers()

    def test_a_reset_spares_listeners_and_other_ports(self) -> None:
        ports = sockets.free_ports(2)
        with contextlib.ExitStack() as held:
            listeners = [held.enter_context(socket.create_server(("127.0.0.1", port))) for port in ports]
            callers = [held.enter_context(socket.create_connection(("127.0.0.1", port))) for port in ports]
            self.assertEqual(sockets.reset_connections(ports[:1]), ["reset"])
            struck, spared = (held.enter_context(listener.accept()[0]) for listener in listeners)
            with self.assertRaises(ConnectionResetError):
                struck.recv(1)
            callers[1].send(b"x")
            self.assertEqual(spared.recv(1), b"x")


def main() -> int:
    if not Path(TORCH_PYTHON).exists():
        sys.exit(f"{TORCH_PYTHON} is missing; tests/run puts a Python with PyTorch there")
    result = unittest.main(exit=False).result
    failed = len(result.failures) + len(result.errors)
    return tally(result.testsRun - failed, failed)


if __name__ == "__main__":
    sys.exit(main())
