"""What one rank's NCCL log and Braid's metrics say carried its data. NCCL falls back in silence."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Evidence:
    networks: list[str]  # One for each communicator.
    braid_loaded: bool
    sent_bytes: dict[str, int]  # By transport.
    reconnects: int
    warnings: list[str]
    wire_bytes: int = 0

    @classmethod
    def read(cls, folder: Path) -> Evidence:
        log, metrics = _text_of(folder, "*.log"), _text_of(folder, "*.prom")
        return cls(
            networks=re.findall(r"NCCL INFO Using network (\S+)", log),
            braid_loaded="NET/Braid" in log,
            sent_bytes=dict(_senders_totals(metrics, "bytes")),
            reconnects=sum(_senders_totals(metrics, "reconnects").values()),
            warnings=list(dict.fromkeys(re.findall(r"NCCL WARN .*", log))),
            wire_bytes=sum(_senders_totals(metrics, "wire_bytes").values()),
        )

    def doubt_of_stock(self) -> str | None:
        if self.braid_loaded:
            return "loaded Braid where stock NCCL should run alone"
        return None if self.networks else "used no network"

    def doubt_of_braid(self, transport: str, least_bytes: int) -> str | None:
        if set(self.networks) != {"Braid"}:
            return f"used {', '.join(sorted(set(self.networks))) or 'no network'}; see `braid doctor`"
        others = sorted(set(self.sent_bytes) - {transport})
        if others:
            return f"sent over {', '.join(others)} instead of {transport}"
        sent = self.sent_bytes.get(transport, 0)
        if sent < max(least_bytes, 1):
            return f"sent only {sent} bytes through Braid, where its work needs at least {least_bytes}"
        return None


def compression_ratio(ranks: list[Evidence]) -> float | None:
    wire = sum(rank.wire_bytes for rank in ranks)
    return sum(sum(rank.sent_bytes.values()) for rank in ranks) / wire if wire else None


def _text_of(folder: Path, pattern: str) -> str:
    return "\n".join(path.read_text(errors="replace") for path in sorted(folder.glob(pattern)))


def _senders_totals(metrics: str, name: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for text, value in re.findall(rf"^braid_{name}_total{{(.*)}} (\d+)$", metrics, re.MULTILINE):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
        if labels["direction"] == "send":
            totals[labels["transport"]] += int(value)
    return +totals
