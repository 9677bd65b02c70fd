"""What one rank's NCCL log and Braid's records say carried its data. NCCL falls back in silence."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any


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
        log = "\n".join(path.read_text(errors="replace") for path in sorted(folder.glob("*.log")))
        records = [json.loads(path.read_text()) for path in folder.glob("*.routine.json")]
        senders = [one for record in records for one in record["connections"] if one["direction"] == "send"]
        return cls(
            networks=re.findall(r"NCCL INFO Using network (\S+)", log),
            braid_loaded="NET/Braid" in log,
            sent_bytes=dict(_totals(senders, "bytes")),
            reconnects=sum(_totals(senders, "reconnects").values()),
            warnings=list(dict.fromkeys(re.findall(r"NCCL WARN .*", log))),
            wire_bytes=sum(_totals(senders, "wire_bytes").values()),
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


def _totals(connections: list[dict[str, Any]], name: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for connection in connections:
        totals[connection["transport"]] += connection[name]
    return +totals
