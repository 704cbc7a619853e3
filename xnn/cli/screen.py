"""What a command says while it runs, and when it ends."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from rich.console import Console

from xnn.report.blocks import Document, Section, Table, printable
from xnn.report.terminal import print_section, print_table
from xnn_backends import get_backend
from xnn_data import Dataset

Watch = Callable[[str], Callable[[float], None]]


class Screen:
    """Results go to standard output, as text or as one JSON object; all else to standard error."""

    def __init__(self, device: str, as_json: bool, seed: int = 0) -> None:
        self.backend, self.as_json, self.seed = get_backend(device), as_json, seed
        self.device = self.backend.description
        self.notes: list[str] = []
        self._errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._results = Console(quiet=as_json, markup=False, highlight=False, emoji=False)

    def say(self, text: str) -> None:
        self._errors.out(printable(text))

    def pass_on_notes(self, datasets: Iterable[Dataset | None]) -> None:
        """Say, once each, what the readers left out or changed."""
        for note in (note for data in datasets if data is not None for note in data.notes):
            if note not in self.notes:
                self.notes.append(note)
                self.say(note)

    @contextmanager
    def bars(self) -> Iterator[Watch]:
        """Yields a function that adds a titled bar, and returns the means to move it."""
        from rich import progress

        columns = progress.Progress.get_default_columns()[:-1]
        with progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=self._errors
        ) as bars:

            def watch(title: str) -> Callable[[float], None]:
                task = bars.add_task(title.ljust(16), total=1000)
                return lambda done: bars.update(task, completed=round(1000 * done))

            bars.live.transient = True  # so that an error's message is left on its own
            yield watch
            bars.live.transient = False

    def show(self, part: Section | Table) -> None:
        if isinstance(part, Section):
            print_section(self._results, part)
        else:
            print_table(self._results, part)

    def publish(
        self,
        folder: Path,
        title: str,
        sections: list[Section],
        results: dict[str, Any],
        pdf: bool = False,
    ) -> None:
        """Write the pages into `folder`, and finish."""
        from xnn.report.pages import write_pages

        made = f"Made with xnn on {date.today()} · {self.device} · seed {self.seed}"
        results = {**results, "seed": self.seed, "out": str(folder)}
        pages = write_pages(folder, Document(title, made, sections), self._whole(results), pdf)
        self._results.out()
        models = [("Model", results["model"])] if "model" in results else []
        self.finish(results, [*models, *(("Report", page) for page in pages)])

    def finish(self, results: dict[str, Any], files: Iterable[tuple[str, object]] = ()) -> None:
        """Say which device ran and which files were written, or print `results` as JSON."""
        for name, value in [("Device", self.device), *files]:
            self._results.out(f"{name + ':':8}{printable(str(value))}")
        if self.as_json:
            print(json.dumps(self._whole(results)))

    def _whole(self, results: dict[str, Any]) -> dict[str, Any]:
        return {"device": self.backend.name, **results, "notes": self.notes}
