"""Finished runs on the disk, a line of JSON each, so that a sweep can go on from them."""

import json
from contextlib import suppress
from pathlib import Path

from xnn.sweep.problem import Trial
from xnn.sweep.space import spelled
from xnn.sweep.trainer import Outcome

JOURNAL = "runs.jsonl"


def read_journal(folder: Path) -> dict[str, Outcome]:
    """The outcomes by key. A line that a crash cut short is skipped, so its run is done again."""
    path, outcomes = folder / JOURNAL, {}
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            outcomes[entry["key"]] = Outcome(entry["score"], entry["seconds"], entry["device"])
    return outcomes


def add_to_journal(folder: Path, key: str, trial: Trial, outcome: Outcome) -> None:
    entry = {
        "key": key,
        "params": trial.settings,
        "seed": trial.seed,
        "fold": trial.fold,
        "score": outcome.score,
        "seconds": outcome.seconds,
        "device": outcome.device,
    }
    with (folder / JOURNAL).open("ab") as file:
        # The line end comes first, to part this entry from one that was cut short.
        file.write(b"\n" * bool(file.tell()) + json.dumps(entry, default=spelled).encode())
