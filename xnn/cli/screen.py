"""What a command says while it runs, and when it ends."""

import json
import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from rich.console import Console
from typer import Exit

from xnn.errors import DataWarning
from xnn.options import RunOptions
from xnn.report.blocks import Section, Table, printable
from xnn.report.terminal import print_section, print_table
from xnn.workflows.run.devices import local_backend
from xnn_data.progress import showing_progress

if TYPE_CHECKING:
    from xnn.workflows.plan.plan import Plan
    from xnn.workflows.prepare.rows import Rows

INTERRUPTED = 130
Options = TypeVar("Options", bound=RunOptions)


class Screen:
    """Results go to standard output, as text or as one JSON object; all else to standard error."""

    def __init__(self, options: RunOptions, as_json: bool) -> None:
        device, scheduler = options.get("device", "auto"), options.get("scheduler")
        self.backend = local_backend(options)
        self._workers = scheduler and f"{device}, on the Dask workers of {scheduler}"
        self.as_json, self.seed = as_json, options.get("seed", 0)
        self.notes: list[str] = []
        self._errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._results = Console(quiet=as_json, markup=False, highlight=False, emoji=False)

    @property
    def device(self) -> str:
        return self._workers or self.backend.description

    def running(self, options: Options) -> Options:
        """The `options` with this screen's back end, so that it records what `auto` chose."""
        return options if self._workers else cast(Options, options | {"device": self.backend})

    def say(self, text: str) -> None:
        self._errors.out(printable(text))

    def pass_on(self, notes: Iterable[str]) -> None:
        """Say, once each, what was left out or changed."""
        for note in notes:
            if note not in self.notes:
                self.notes.append(note)
                self.say(note)

    @contextmanager
    def warnings_as_notes(self) -> Iterator[None]:
        """Pass on the warnings about data as notes, and show any others as Python does."""
        show = warnings.showwarning

        def show_or_note(message: Any, category: type[Warning], *others: Any) -> None:
            if category is DataWarning:
                self.pass_on([str(message)])
            else:
                show(message, category, *others)

        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = show_or_note  # type: ignore[assignment]
            yield

    def announce(self, rows: "Rows", plan: "Plan") -> None:
        """Say how the data was read, and what the task is."""
        from xnn.report.data import columns_table, task_sentence

        self.pass_on(rows.notes)
        if table := columns_table(plan.problem):
            print_table(self._errors, table)
        self.say(task_sentence(rows, plan))

    @contextmanager
    def bars(self) -> Iterator[Callable[[str], Callable[[float], None]]]:
        """Yields a function that adds a titled bar, and returns its progress callback."""
        from rich import progress

        columns = progress.Progress.get_default_columns()[:-1]
        with progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=self._errors
        ) as bars:

            def add(title: str) -> Callable[[float], None]:
                task = bars.add_task(title.ljust(16), total=1000)
                return lambda done: bars.update(task, completed=round(1000 * done))

            bars.live.transient = True  # so that an error's message is left on its own
            with showing_progress(add), self.warnings_as_notes():
                yield add
            bars.live.transient = False

    def show(self, *parts: Section | Table | str) -> None:
        """Print results. A text is one line that is never wrapped, so a path in it stays whole."""
        for part in parts:
            if isinstance(part, Section):
                print_section(self._results, part)
                self._results.out()
            elif isinstance(part, Table):
                print_table(self._results, part)
            else:
                self._results.out(printable(part))

    def write(
        self,
        folder: Path,
        title: str,
        sections: list[Section],
        results: dict[str, Any],
        pdf: bool = False,
    ) -> tuple[dict[str, Any], list[Path]]:
        """Write the pages into `folder`. Returns the whole results and the files, for `finish`."""
        from xnn.report.pages import write_pages

        results = self._whole({**results, "seed": self.seed, "out": str(folder)})
        return results, write_pages(folder, title, self.device, sections, results, pdf)

    def finish(
        self, results: dict[str, Any], written: Iterable[Path] = (), **files: Path | None
    ) -> None:
        """Say which device ran and which files were written, or print `results` as JSON."""
        model = results.get("model") if "out" in results else None
        pages = (path for path in written if path.stem == "report")
        lines = [("Model", model), *(("Report", page) for page in pages), *files.items()]
        device = ": ".join(filter(None, [self.device, self.backend.reason]))
        for name, value in [("Device", device), *lines]:
            if value is not None:
                self._results.out(f"{name + ':':8}{printable(str(value))}")
        if self.as_json:
            print(json.dumps(self._whole(results)))

    def _whole(self, results: dict[str, Any]) -> dict[str, Any]:
        device = {"device": self.backend.name, "device_reason": self.backend.reason or None}
        return {**device, **results, "notes": self.notes}


@contextmanager
def resumable(screen: Screen) -> Iterator[None]:
    """Let Ctrl-C or SIGTERM stop some training that keeps its own work, and say how to resume."""
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        screen.say("Stopped. To keep what was done, repeat the command with --resume added.")
        raise Exit(INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
