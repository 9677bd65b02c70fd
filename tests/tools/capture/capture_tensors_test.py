"""The parts of tools/capture_tensors.py that need no torch."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import capture_tensors

from tests.system.install.installation import run_cases


def refusal(*arguments: str) -> str:
    """Without site packages, so that torch is never there."""
    command = [sys.executable, "-BS", capture_tensors.__file__, "some/model", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


class CaptureTensorsTest(unittest.TestCase):
    def test_slices_reach_from_end_to_end(self) -> None:
        starts = capture_tensors.slice_starts(1005, 10)
        self.assertEqual((len(set(starts)), starts[0], starts[-1]), (32, 0, 990))
        self.assertEqual(capture_tensors.slice_starts(35, 10), [0, 10, 20])
        self.assertEqual(capture_tensors.slice_starts(5, 10), [0])

    def test_refusals_name_the_cure(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.assertIn("pip install torch transformers", refusal(folder))
            text = Path(folder) / "text"
            text.write_bytes(b"\xff\xfe\x00")
            self.assertIn("name a new folder", refusal(folder))
            self.assertIn("is not UTF-8", refusal(f"{folder}/new", "--text", str(text)))


if __name__ == "__main__":
    sys.exit(run_cases(CaptureTensorsTest))
