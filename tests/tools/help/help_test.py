"""Every --help is fit for a newcomer: the command's, at every level, and the scripts'."""

import os
import re
import shlex
import subprocess
import sys
import unittest
from collections.abc import Iterator

from tests.system.install.installation import run_cases

SCRIPTS = ("tools/gpu_check.py", "tools/capture_tensors.py")
NOTATION = re.compile(
    r"\b(TEXT|U?INT|FLOAT|ENUM|BOOLEAN|POSITIVE|NONNEGATIVE|REQUIRED|Positionals)\b"
    r"|(Excludes|Needs|Env):|[{}]| in \[|:(SIZE|FILE|DIR|PATH|NUMBER)|\[b, kb"
)
OPTION = re.compile(r"(?<![\w-])--?[A-Za-z][-\w]*")
WIDEST = 80


def help_of(*command: str) -> str:
    environment = {**os.environ, "COLUMNS": str(WIDEST)}
    return subprocess.check_output([*command, "--help"], env=environment, text=True)


def section(page: str, heading: str) -> str:
    return page.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]


def command_pages(*words: str) -> Iterator[tuple[str, str]]:
    page = help_of(os.environ["BRAID_TEST_COMMAND"], *words)
    yield " ".join(["braid", *words]), page
    for name in re.findall(r"^  (\S+)", section(page, "Subcommands"), re.MULTILINE):
        yield from command_pages(*words, name)


def options_in(page: str) -> set[str]:
    titles = re.findall(r"^  (-\S+(?:, -\S+)*)", page, re.MULTILINE)
    return set(OPTION.findall(" ".join(titles)))


def examples_in(page: str) -> list[str]:
    """Without comments, and without the command that `braid ab` runs."""
    lines = section(page, "Examples").replace("\\\n", "").splitlines()
    return [" ".join(shlex.split(line, comments=True)).partition(" -- ")[0] + " " for line in lines]


class HelpTest(unittest.TestCase):
    pages: dict[str, str]

    @classmethod
    def setUpClass(cls) -> None:
        cls.pages = dict(command_pages())
        cls.pages.update({script: help_of(sys.executable, "-B", script) for script in SCRIPTS})

    def test_the_walk_reaches_every_level(self) -> None:
        self.assertLessEqual({"braid", "braid report", "braid tuner check"}, set(self.pages))

    def test_each_has_an_example_of_its_own(self) -> None:
        def has_example(name: str) -> bool:
            return any(f"{name} " in example for example in examples_in(self.pages[name]))

        self.assertEqual([name for name in self.pages if not has_example(name)], [])

    def test_examples_use_only_options_that_exist(self) -> None:
        for page in self.pages.values():
            for example in examples_in(page):
                if names := [name for name in self.pages if f"{name} " in example]:
                    name = max(names, key=len)
                    used = set(OPTION.findall(example.partition(name)[2]))
                    self.assertLessEqual(used, options_in(self.pages[name]), example)

    def test_none_has_the_parsers_notation(self) -> None:
        for name, page in self.pages.items():
            self.assertNotRegex(page, NOTATION, name)

    def test_descriptions_fit_a_terminal(self) -> None:
        for name, page in self.pages.items():
            lines = page.partition("\nExamples:\n")[0].splitlines()
            self.assertEqual([line for line in lines if len(line) > WIDEST], [], name)

    def test_what_must_be_given_is_in_the_usage(self) -> None:
        self.assertIn(" --listen ADDRESS:PORT --secret-file PATH\n", self.pages["braid reducer"])
        self.assertIn("Usage: braid results [OPTIONS] LOGS...\n", self.pages["braid results"])


if __name__ == "__main__":
    sys.exit(run_cases(HelpTest))
