"""What is installed: the libraries' names, the manual page and the shells' completion."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from tests.system.install.installation import Installation, installed, plain_environment, run_cases

SMALL_TRY = ("try", "-b", "8", "-e", "8", "-n", "1", "-w", "0")


def run(*command: str | Path, **variables: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, env=plain_environment(**variables), capture_output=True, text=True)


class InstallTest(unittest.TestCase):
    braid: Installation
    nccl: str

    def options_by_command(self, *words: str) -> Iterator[tuple[tuple[str, ...], set[str]]]:
        """Of this command and all below it, as --help has them."""
        text = run(self.braid.command, *words, "--help").stdout
        subcommands = text.partition("\nSubcommands:\n")[2]
        names = re.findall(r"^  (-[-\w]+(?:, -[-\w]+)*)", text, re.MULTILINE)
        yield words, {spelling for name in names for spelling in name.split(", ")}
        for name in re.findall(r"^  ([a-z]\S*)", subcommands.partition("\n\n")[0], re.MULTILINE):
            yield from self.options_by_command(*words, name)

    def complete(self, *words: str) -> set[str]:
        line = shlex.join([str(self.braid.command), *words])
        script = f"""source "$0"; COMP_WORDS=({line}); COMP_CWORD={len(words)}
            _braid "${{COMP_WORDS[0]}}"; echo "${{COMPREPLY[@]}}" """
        return set(run("bash", "-c", script, self.braid.find("completions/braid")).stdout.split())

    def test_no_library_has_a_name_that_nccl_opens_unasked(self) -> None:
        libraries = list(self.braid.root.rglob("*.so*"))
        names = {f"libnccl-{kind}-braid.so" for kind in ("env", "net", "tuner")}
        self.assertEqual({path.name for path in libraries}, names)
        for path in libraries:  # ldconfig publishes a library under its SONAME alone.
            self.assertIn(f"soname: [{path.name}]", run("readelf", "-d", path, LC_ALL="C").stdout)

    def test_both_names_lead_to_one_copy(self) -> None:
        paths = (self.braid.find("libnccl-tuner-braid.so"), self.braid.plugin)
        # Apart, because Meson puts the build's own copy on this process's library path.
        script = """import ctypes, sys
for path in sys.argv[1:]:
    print(ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(path), "ncclTunerPlugin_v1")))"""
        first, second = run(sys.executable, "-c", script, *paths).stdout.split()
        self.assertEqual(first, second)

    def test_the_command_finds_the_plugin_that_came_with_it(self) -> None:
        result = run(self.braid.command, *SMALL_TRY, "--nccl", self.nccl)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn(f"# Plugin: {self.braid.plugin}\n", result.stdout)

    def test_a_job_uses_it_only_when_asked(self) -> None:
        job: list[str | Path] = [self.braid.command, *SMALL_TRY, "--nccl", self.nccl, "--as-is"]
        variables = {"LD_LIBRARY_PATH": str(self.braid.plugin.parent), "NCCL_IB_DISABLE": "1"}
        self.assertIn("used the network Socket instead", run(*job, **variables).stderr)
        self.assertEqual(run(*job, **variables, NCCL_NET_PLUGIN="braid").returncode, 0)

    def test_the_command_and_the_plugin_name_the_same_build(self) -> None:
        version = run(self.braid.command, "--version").stdout.split()[1]
        self.assertRegex(version, r"^\d+\.\d+\.\d+\+")
        with tempfile.TemporaryDirectory() as logs:
            run(self.braid.command, *SMALL_TRY, "--nccl", self.nccl, "--logs", logs)
            self.assertIn(f"Braid : version {version}, transport", Path(logs, "braid-rank0.log").read_text())

    def test_the_version_names_the_commit_and_grows_with_each(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a/plugin/version").mkdir(parents=True)
            for name in (".gitattributes", "plugin/version/describe"):
                shutil.copy(name, f"{folder}/a/{name}")
            script = """cd "$0/a"; git init -q; git add .
                commit() { git -c user.name=a -c user.email=a@b commit -q --allow-empty -m "$1"; }
                commit one; commit two; git rev-parse --short=7 HEAD; plugin/version/describe
                git clone -q --depth 1 "file://$PWD" ../shallow; ../shallow/plugin/version/describe
                git archive --prefix=archive/ HEAD | tar -x; archive/plugin/version/describe
                echo >>.gitattributes; plugin/version/describe
                rm -rf .git; plugin/version/describe"""
            commit, *versions = run("sh", "-ec", script, folder).stdout.split()
        expected = [f"2.g{commit}", f"g{commit}", f"g{commit}", f"2.g{commit}.dirty", "unknown"]
        self.assertEqual([version.partition("+")[2] for version in versions], expected)

    def test_the_page_and_the_completion_have_every_option(self) -> None:
        page = self.braid.find("man1/braid.1").read_text().replace("\\-", "-")
        sections = {part.partition("\n")[0]: part for part in page.split("\n.SS ")}
        commands = dict(self.options_by_command())
        self.assertIn("--nodes", commands["tuner", "explain"])
        for words, options in commands.items():
            self.assertEqual(self.complete(*words, "-"), options, words)
            if words:
                self.assertIn(words[-1], self.complete(*words[:-1], ""))
                described = re.findall(r"\\fB(-[-\w]+)\\fR", sections[" ".join(["braid", *words])])
                self.assertEqual({"-h", "--help", *described}, options, words)

    def test_completion_knows_values_and_leaves_files_to_the_shell(self) -> None:
        self.assertEqual(self.complete("try", "--proto", "ll"), {"ll", "ll128"})
        self.assertEqual(self.complete("try", "red"), {"reduce", "reduce-scatter"})
        self.assertEqual(self.complete("try", "--logs", ""), set())
        self.assertEqual(self.complete("ab", "--", "-"), set())
        self.assertEqual(self.complete("compl"), set())

    def test_the_check_of_binaries_refuses_what_is_not_portable(self) -> None:
        check = "tools/packaging/check-binaries"
        self.assertEqual(run(check, "9.0", *self.braid.root.rglob("*.so")).returncode, 0)
        self.assertIn("newer than 2.3", run(check, "2.3", self.braid.plugin).stderr)
        result = run(check, "9.0", self.braid.command)
        self.assertEqual(result.returncode, 1)
        self.assertIn("needs libdw.so.1", result.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build = parser.parse_args().build
    # The installed command does not look in the build folder, where the tests' NCCL may be.
    found = re.search(r"^# NCCL \S+: (.*)", run(build / "braid", *SMALL_TRY).stdout, re.MULTILINE)
    if not found:
        sys.exit(f"{build}/braid try finds no NCCL that it can run")
    InstallTest.nccl = found[1]
    with installed(build) as InstallTest.braid:
        return run_cases(InstallTest)


if __name__ == "__main__":
    sys.exit(main())
