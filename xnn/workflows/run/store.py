"""A run's folder: its plan, a checkpoint for each trial, and a sweep's journal of scores."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from xnn.files import write_atomically
from xnn.model.container import pack, reading_tensors
from xnn.model.serialization import deserialize, serialize
from xnn.training import Progress, load_checkpoint, save_checkpoint
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.trials import Fit, Trial
from xnn.workflows.run.folders import RUNS

CHECKPOINT_SECONDS = 5.0
QUICKLY_REDONE = 0.05  # seconds; a fit that took less is not worth a file
JOURNAL = "runs.jsonl"
OUTCOME = "scores", "seconds", "device"  # of a trial, in the journal
CHECKPOINTS = {
    "train": re.compile(r"checkpoint(-refit)?(-\d+)?\.safetensors"),
    "sweep": re.compile(r"checkpoint-[0-9a-f]{24}\.safetensors"),
}


class Checkpoint:
    """The file of one trial, which is due to be saved every so many `seconds`."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self._seconds, self._due = path, seconds, 0.0

    def load(self) -> Progress | None:
        """Any earlier progress. The time to the first save runs from now."""
        self._due = time.monotonic() + self._seconds
        return load_checkpoint(self.path)[0] if self.path.exists() else None

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, progress: Progress) -> None:
        save_checkpoint(self.path, progress)
        self._due = time.monotonic() + self._seconds


class Store:
    """The files from which a `command` can resume. Without a `folder`, it keeps nothing."""

    def __init__(
        self,
        command: Literal["train", "sweep"],
        folder: Path | None,
        seconds: float = CHECKPOINT_SECONDS,
    ) -> None:
        self.command, self.folder, self._seconds = command, folder, seconds
        self._plan = folder / f"{command}-plan.safetensors" if folder else None

    @classmethod
    def to_resume(
        cls, command: Literal["train", "sweep"], options: Mapping[str, Any]
    ) -> list["Store"]:
        """The store in the folder `out`; or with `resume`, those under runs/, the latest first."""
        if "out" in options or not options.get("resume"):
            return [cls(command, Path(options["out"]))] if "out" in options else []
        folders = sorted(RUNS.glob(f"{command}-*"), key=lambda folder: -folder.stat().st_mtime)
        return [cls(command, folder) for folder in folders]

    @property
    def has_plan(self) -> bool:
        return bool(self._plan and self._plan.exists())

    @property
    def is_unfinished(self) -> bool:
        return self.has_plan or bool(self.checkpoint_paths())

    @property
    def stamp(self) -> tuple[int, int] | None:
        """Tells the plan's file from any that another run writes later; None without one."""
        with suppress(OSError):
            status = self._plan.stat() if self._plan else None
            return status and (status.st_mtime_ns, status.st_size)
        return None

    def save_plan(self, plan: Plan) -> None:
        if self._plan:
            write_atomically(self._plan, pack("plan", *serialize(plan, shared=True)))

    def load_plan(self, settings: Iterable[Mapping[str, Any]]) -> Plan:
        """The plan. A file holds no code, so a user's own maths is taken from these `settings`."""
        assert self._plan is not None
        with reading_tensors(self._plan, "plan") as (content, tensors):
            return deserialize(Plan, content, tensors, setting_values(settings))

    def checkpoint(self, trial: Trial) -> Checkpoint | None:
        if self.folder is None or trial.name is None:
            return None
        name = "checkpoint" if trial.name == "0" else f"checkpoint-{trial.name}"
        return Checkpoint(self.folder / f"{name}.safetensors", self._seconds)

    def checkpoint_paths(self) -> list[Path]:
        """The checkpoints that exist, the first trial's first."""
        paths = self.folder.glob("checkpoint*") if self.folder else ()
        found = (path for path in paths if CHECKPOINTS[self.command].fullmatch(path.name))
        return sorted(found, key=lambda path: (len(path.name), path.name))

    def keep(self, fit: Fit) -> None:
        """Save a finished fit as its trial's last checkpoint."""
        checkpoint = self.checkpoint(fit.trial)
        if checkpoint and fit.history and fit.seconds >= QUICKLY_REDONE:
            checkpoint.save(fit.history)

    def add_to_journal(self, trial: Trial, entry: str) -> None:
        """Note a finished trial by a line of JSON, which takes the place of its checkpoint."""
        if not (self.folder and (checkpoint := self.checkpoint(trial))):
            return
        with (self.folder / JOURNAL).open("ab") as file:
            # The line end comes first, to part this entry from one that was cut short.
            file.write(f"\n{entry}".encode() if file.tell() else entry.encode())
        checkpoint.path.unlink(missing_ok=True)

    def journal(self) -> dict[str, dict[str, Any]]:
        """The entries by their `key`. A line that a crash cut short is skipped."""
        path, entries = self.folder and self.folder / JOURNAL, {}
        for line in path.read_bytes().splitlines() if path and path.exists() else []:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                entry = json.loads(line)
                if entry.keys() >= {*OUTCOME}:
                    entries[entry["key"]] = entry
        return entries

    def finished(self, trials: Iterable[Trial]) -> dict[Trial, dict[str, Any]]:
        """The outcome of each of these `trials` that the journal holds."""
        journal = self.journal()
        return {t: {n: journal[t.name][n] for n in OUTCOME} for t in trials if t.name in journal}

    def clear(self) -> None:
        """Remove the checkpoints and then the plan, so that the run counts as finished."""
        paths: Iterable[Path | None] = [*reversed(self.checkpoint_paths()), self._plan]
        for path in filter(None, paths):
            path.unlink(missing_ok=True)


def setting_values(settings: Iterable[Mapping[str, Any]]) -> list[Any]:
    """Every value in the `settings`, with lists such as each layer's activation flattened."""

    def flat(value: Any) -> list[Any]:
        is_list = isinstance(value, list | tuple) and not hasattr(value, "name")
        return [one for item in value for one in flat(item)] if is_list else [value]

    return flat([list(one.values()) for one in settings])
