"""Keeping an unfinished `xnn train` on the disk."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from xnn.errors import XnnError
from xnn.training import Progress, Training
from xnn.training.checkpoint import load_checkpoint, save_checkpoint
from xnn.training.lbfgs import Lbfgs

Run: TypeAlias = Training | Lbfgs

# A run has a first stage, and on small data a second that uses the held-out examples too.
FIRST, REFIT = "checkpoint.safetensors", "checkpoint-refit.safetensors"


class Interrupted(Exception):
    """Training was asked to stop, and has left a checkpoint."""


class Checkpoints:
    """Those in `folder`, for the run that has this `fingerprint`. `stop()` asks it to break off."""

    def __init__(
        self,
        folder: Path,
        fingerprint: dict[str, str],
        seconds: float = 0,
        stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.folder, self.fingerprint, self.seconds, self.stop = folder, fingerprint, seconds, stop
        self._due = 0.0

    def load(self, stage: str) -> tuple[Progress | None, list[float]]:
        """Where the stage stood, if it had begun, and its validation score after each epoch."""
        path = self.folder / stage
        if not path.exists():
            return None, []
        progress, saved = load_checkpoint(path)
        before = saved.get("fingerprint", {}) if isinstance(saved, dict) else {}
        for name, now in self.fingerprint.items():
            if before.get(name) != now:
                raise XnnError(
                    f"{path}: belongs to another run: its {name} was {before.get(name)}, and is "
                    f"now {now}. To resume it, repeat its command with --resume added"
                )
        return progress, saved["scores"]

    def save(self, stage: str, training: Run, scores: list[float]) -> None:
        saved = {"fingerprint": self.fingerprint, "scores": scores}
        save_checkpoint(self.folder / stage, training.snapshot(), saved)
        self._due = time.monotonic() + self.seconds

    def keep_up(self, stage: str, training: Run, scores: list[float]) -> None:
        """Save if it is time to, or if training is to stop; then raise `Interrupted`."""
        stopping = self.stop()
        if stopping or time.monotonic() >= self._due:
            self.save(stage, training, scores)
        if stopping:
            raise Interrupted

    def remove(self) -> None:
        for stage in (REFIT, FIRST):
            (self.folder / stage).unlink(missing_ok=True)


def is_unfinished(folder: Path) -> bool:
    return (folder / FIRST).exists()


def find_unfinished(folders: Iterable[Path], fingerprint: dict[str, str]) -> Path:
    """The folder most lately used by the run that has this `fingerprint`."""
    errors = []
    unfinished = filter(is_unfinished, folders)
    for folder in sorted(unfinished, key=lambda folder: -folder.stat().st_mtime):
        try:
            Checkpoints(folder, fingerprint).load(FIRST)
            return folder
        except XnnError as error:
            errors.append(error)
    raise (
        errors[0] if errors else XnnError("no unfinished run was found: name its folder with --out")
    )
