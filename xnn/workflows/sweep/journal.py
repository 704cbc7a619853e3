"""Finished runs on the disk, a line of JSON each, so that a sweep can resume from them."""

import json
from contextlib import suppress
from pathlib import Path

from xnn.workflows.folders import RUNS
from xnn.workflows.problem import Trial
from xnn.workflows.sweep.space import spelled
from xnn.workflows.trainer import Outcome

JOURNAL = "runs.jsonl"


def read_journal(folder: Path) -> dict[str, Outcome]:
    """The outcomes by key. A line that a crash cut short is skipped, so its run is done again."""
    path, outcomes = folder / JOURNAL, {}
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            outcomes[entry["key"]] = Outcome(entry["seconds"], entry["device"], entry["scores"])
    return outcomes


def latest_folder(keys: list[str]) -> Path | None:
    """The newest folder of a sweep that holds some of these runs."""
    folders = sorted(RUNS.glob("sweep-*"), key=lambda folder: -folder.stat().st_mtime)
    return next((folder for folder in folders if read_journal(folder).keys() & keys), None)


def add_to_journal(folder: Path, key: str, trial: Trial, outcome: Outcome) -> None:
    entry = {
        "key": key,
        "params": trial.settings,
        "seed": trial.seed,
        "fold": trial.fold,
        "scores": outcome.scores,
        "seconds": outcome.seconds,
        "device": outcome.device,
    }
    with (folder / JOURNAL).open("ab") as file:
        # The line end comes first, to part this entry from one that was cut short.
        file.write(b"\n" * bool(file.tell()) + json.dumps(entry, default=spelled).encode())
