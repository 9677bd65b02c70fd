"""TCP on loopback: the standard cases, iperf3, and many connections."""

import json
import os
import statistics
import subprocess

from tests.figures.measuring import (
    BRAID,
    ROOT,
    Case,
    bench,
    figure,
    in_own_network,
    paired_ratios,
    print_table,
    with_range,
)
from tests.system.install.installation import plain_environment

ROUNDS = 11
AS_NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
CUBIC_FOR_ALL = "ip route change local 127.0.0.1 dev lo table local congctl cubic"


def plot(columns: dict[str, list[Case]]) -> None:
    lines = ["case " + " ".join(f'"{name}"' for name in columns)]
    for cases in zip(*columns.values()):
        power = 1 if cases[0]["kind"] == "throughput" else -1
        lines.append(cases[0]["name"] + "".join(f" {case['ratio']['median'] ** power:.2f}" for case in cases))
    script = (
        "$figures << END\n" + "\n".join(lines) + "\nEND\n" + (ROOT / "tests/figures/speed-ups.gp").read_text()
    )
    (ROOT / "docs/performance.svg").write_bytes(subprocess.check_output("gnuplot", input=script.encode()))


def standard_cases() -> None:
    columns = {
        name: bench("--rounds", str(ROUNDS), prefix=in_own_network(set_up) + user)
        for name, set_up, user in [
            ("BBR for both", "", AS_NOBODY),
            ("CUBIC for both", CUBIC_FOR_ALL, AS_NOBODY),
        ]
    }
    rows = []
    for case, *others in zip(*columns.values()):
        stock = case["better_stock"]
        absolutes = [f"{figure(case, arm):.3g} {case['unit']}" for arm in ("braid", stock)]
        ratios = [f"{other['ratio']['median']:.2f}" for other in others]
        rows.append([f"`{case['name']}`", *absolutes, with_range(paired_ratios(case, stock)), *ratios])
    print_table(["Case", "Braid", "Stock", *columns], rows)
    plot(columns)


def iperf_rate() -> float:
    """In GB/s each way."""
    server = "iperf3 --server --one-off --bind 127.0.0.1 >/dev/null &\nsleep 0.3"
    client = ["iperf3", "--client", "127.0.0.1", "--bidir", "--congestion", "cubic", "--time", "1", "--json"]
    end = json.loads(subprocess.check_output(in_own_network(server) + client))["end"]
    ways = [end[way]["bits_per_second"] / 8e9 for way in ("sum_received", "sum_received_bidir_reverse")]
    return float(statistics.mean(ways))


def against_iperf() -> None:
    options = ["--no-stock", "--rounds", "1", "--seconds", "1", "--case", "throughput-1MiB-x2"]
    pairs = [(figure(bench(*options, prefix=in_own_network(""))[0]), iperf_rate()) for _ in range(7)]
    rates = [f"{statistics.median(arm):.3g} GB/s" for arm in zip(*pairs)]
    ratio = with_range([ours / theirs for ours, theirs in pairs])
    print_table(["Braid", "`iperf3 --bidir`", "Ratio"], [[*rates, ratio]])


def peak_kib(idle: int) -> int:
    """Of the larger rank, which has a connection each way for each idle one."""
    case = f"latency-8B-idle{idle}" if idle else "latency-8B"
    command = [str(BRAID), "bench", "--no-stock", "--rounds", "1", "--case", case]
    process = subprocess.Popen(command, env=plain_environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_maxrss


def many_connections() -> None:
    rows = []
    for count in (100, 1000):
        names = f"throughput-64B-x{count},throughput-4KiB-x{count}"
        cases = bench("--rounds", "3", "--seconds", "0.5", "--case", names)
        costs = [
            " / ".join(
                f"{figure(case, arm, 'cpu_ns_per_byte') * case['bytes'] / 1000:.1f}"
                for arm in ("braid", case["better_stock"])
            )
            for case in cases
        ]
        rows.append([f"{count:,}", *costs, f"{peak_kib(count) / 1024:.0f} MiB"])
    print_table(["Connections", "64 B (us)", "4 KiB (us)", "Memory"], rows)
