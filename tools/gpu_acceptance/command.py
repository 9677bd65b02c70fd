"""The command line, and the report in words and in JSON."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from gpu_acceptance.jobs import Facts, Failure, Launcher
from gpu_acceptance.rank import PLUGIN
from gpu_acceptance.steps import NAMES, Skipped, Step

FORMAT_VERSION = 1
MOST_RANKS = 8
MOST_WORKERS = 16
DESCRIPTION = """\
Checks Braid under PyTorch's NCCL, beside stock NCCL. Each process poses as a
host, so all data goes through the network on loopback, and one card is enough.
It has not yet run on a GPU."""
EXAMPLES = """\
Examples:
  python tools/gpu_check.py --plugin build/libnccl-net.so --json report.json
  python tools/gpu_check.py --steps collectives,ddp --ranks 4"""


def _steps(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(NAMES):
        raise argparse.ArgumentTypeError(f"the steps are {','.join(NAMES)}")
    return list(dict.fromkeys(names))


def _worker_counts(text: str) -> list[int]:
    if not all(word.isdecimal() and int(word) <= MOST_WORKERS for word in text.split(",")):
        raise argparse.ArgumentTypeError(f"give a comma list of numbers from 0 to {MOST_WORKERS}")
    return list(dict.fromkeys(map(int, text.split(","))))


def _seconds(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 86_400:
        raise argparse.ArgumentTypeError("give a whole number of seconds from 1 to 86400")
    return int(text)


def _ranks(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text) <= MOST_RANKS:
        raise argparse.ArgumentTypeError(f"give a number from 2 to {MOST_RANKS}")
    return int(text)


def _plugin(text: str) -> Path:
    path = Path(text)
    for candidate in (path, path / PLUGIN, path / "libnccl-net.so"):
        if candidate.is_file():
            return candidate.resolve()
    raise argparse.ArgumentTypeError(f"{text} is neither Braid's library nor a folder that holds it")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="%(prog)s [OPTIONS]",
        description=DESCRIPTION,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def add(name: str, value: str, text: str, **more: Any) -> None:
        default = " (default: %(default)s)" if "default" in more else ""
        parser.add_argument(name, metavar=value, help=text + default, **more)

    add("--plugin", "PATH", "Braid's library or its folder (default: where the loader looks)", type=_plugin)
    add("--json", "FILE", "where the report goes (default: report.json with the logs)", type=Path)
    add("--logs", "DIR", "the run's folder is made in this one (default: $TMPDIR)", type=Path)
    add("--steps", "NAME,...", "the checks to run", type=_steps, default=",".join(NAMES))
    add("--ranks", "N", f"how many processes take part, from 2 to {MOST_RANKS}", type=_ranks, default=2)
    add("--workers", "N,...", "numbers of worker threads to try", type=_worker_counts, default="0,1,2,4,8")
    add(
        "--transport",
        "NAME",
        "what must carry the data: socket, ib, erdma or ofi "
        "(default: the one that NCCL_BRAID_TRANSPORT names, else socket)",
        choices=("socket", "ib", "erdma", "ofi"),
    )
    add(
        "--backend",
        "NAME",
        "nccl, or gloo to rehearse on the CPU without Braid",
        choices=("nccl", "gloo"),
        default="nccl",
    )
    add("--timeout", "N", "seconds for the whole run", type=_seconds, default=460)
    add("--job-timeout", "N", "seconds for one job of a step", type=_seconds, default=90)
    return parser


def _run_step(name: str, step: Step) -> Facts:
    start = time.monotonic()
    try:
        status, lines = "passed", step.run(name)
    except Skipped as reason:
        status, lines = "skipped", [str(reason)]
    except (Failure, OSError) as failure:
        status, lines = "failed", [str(failure)]
    seconds = round(time.monotonic() - start, 1)
    print(f"{name}: {status} ({seconds:.0f} s)", *lines, sep="\n  ", flush=True)
    return {"name": name, "status": status, "seconds": seconds, "summary": lines, **step.facts}


def _verdict(report: Facts) -> tuple[str, str]:
    def named(status: str) -> str:
        return ", ".join(step["name"] for step in report["steps"] if step["status"] == status)

    if named("failed"):
        return "failed", named("failed")
    if not named("passed"):
        return "failed", "every step was skipped"
    text = named("passed") + (f"; skipped {named('skipped')}" if named("skipped") else "")
    if report["backend"] == "gloo":
        return "rehearsed", f"{text}. Gloo ran in place of both networks, so this says nothing about Braid"
    return "passed", text


def accept(launcher: Launcher, steps: list[str], worker_counts: list[int], report_file: Path) -> int:
    """Returns the exit status."""
    report: Facts = {
        "format_version": FORMAT_VERSION,
        "status": "unfinished",
        "backend": launcher.backend,
        "transport": launcher.transport,
        "ranks": launcher.ranks,
        "logs": str(launcher.folder),
        "steps": [],
    }

    def save() -> None:
        report_file.write_text(json.dumps(report, indent=1) + "\n")

    save()  # And after each step, so that a run that is killed leaves what it has.
    print(f"The logs are in {launcher.folder}, and the report is {report_file}", flush=True)
    try:
        report["machine"] = launcher.describe_machine()
    except Failure as failure:
        report["status"], report["summary"] = "failed", str(failure)
    else:
        print(", ".join(f"{name} {value}" for name, value in report["machine"].items()), flush=True)
        for name in steps:
            report["steps"].append(_run_step(name, Step(launcher, worker_counts)))
            save()
        report["status"], report["summary"] = _verdict(report)
    save()
    print(f"{report['status'].upper()}: {report['summary']}")
    return 1 if report["status"] == "failed" else 0


def main() -> int:
    options = _parser().parse_args()
    named = os.environ.get("NCCL_BRAID_TRANSPORT", "").lower()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the ranks are ended too.
    try:
        if options.logs:
            options.logs.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="braid-gpu-check-", dir=options.logs)).resolve()
        with tempfile.TemporaryDirectory(prefix="braid-scratch-") as scratch:
            if options.plugin:  # Of the ways to name a plugin, only the bare suffix works in every release.
                Path(scratch, PLUGIN).symlink_to(options.plugin)
            # Where PyTorch is installed without bytecode, each job would compile it again.
            bytecode = "-B" if options.backend == "gloo" else f"-Xpycache_prefix={scratch}/bytecode"
            launcher = Launcher(
                folder=folder,
                ranks=options.ranks,
                backend=options.backend,
                transport=options.transport or ("socket" if named in ("", "auto") else named),
                job_seconds=options.job_timeout,
                deadline=time.monotonic() + options.timeout,
                rank_command=(sys.executable, bytecode, "-m", "gpu_acceptance.rank"),
                library_folder=Path(scratch) if options.plugin else None,
                rehearsal=options.backend == "gloo",
            )
            return accept(launcher, options.steps, options.workers, options.json or folder / "report.json")
    except OSError as error:
        sys.exit(f"FAILED: {error}")
    except KeyboardInterrupt:
        sys.exit("FAILED: interrupted")
