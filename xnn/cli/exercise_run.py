"""Each exercise from start to finish: run it, save what it made, and write it up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from typer import Context

from xnn.cli.hand_in import HandIn
from xnn.cli.screen import Screen
from xnn.errors import XnnError
from xnn.exercises import digits, gestures, library, perceptron
from xnn.exercises.gestures import GesturesResult
from xnn.exercises.method import Method
from xnn.files import write_atomically
from xnn.model import Model
from xnn.model.predictions import Predictions
from xnn.options import ExerciseOptions
from xnn.report.blocks import Author, Section
from xnn.report.exercises.digits import digits_section
from xnn.report.exercises.gestures import abridged, better_gestures_section, gestures_section
from xnn.report.exercises.perceptron import perceptron_section
from xnn.report.fonts import can_typeset
from xnn.workflows.run.folders import output_folder, save_model
from xnn.workflows.serve.writers import as_csv
from xnn_data import Dataset

T = TypeVar("T")
Sets = tuple[Dataset, Dataset]  # to train on, and to test on
Results = dict[str, Any]
NOT_COMPARED = (
    "scikit-learn would be slow at this size, so it was not compared: xnn gestures --compare does."
)


@dataclass(frozen=True)
class ExerciseRun:
    """Runs exercises with the screen's device and seed, and gathers their write-ups."""

    source: Any
    options: ExerciseOptions
    screen: Screen
    folder: Path
    authors: Sequence[Author]
    hand_in: HandIn | None
    sections: list[Section] = field(default_factory=list)
    _names: list[str] = field(default_factory=list)  # of the exercises that have run
    _saved: list[Path] = field(default_factory=list)  # their models and predictions

    def load_digits(self) -> Sets:
        train, test = digits.load_digits(self.source, self.options)
        self.screen.pass_on(train.notes + test.notes)
        return train, test

    def perceptron(self, sets: Sets, **settings: Any) -> Results:
        result = self._run("Perceptron", perceptron.run_perceptron, sets, **settings)
        self._names.append("perceptron")
        self.show(perceptron_section(result))
        return result.summary()

    def digits(self, sets: Sets, **settings: Any) -> Results:
        result = self._run("Digits", digits.run_digits, sets, **settings)
        saved = self._save("digits", result.model, result.predictions)
        self._names.append("digits")
        self.show(digits_section(result))
        return result.summary() | saved

    def gestures(
        self, sets: Sets, method: Method, compare: bool | None = None, print_all: bool = False
    ) -> Results:
        """If `compare` is None, scikit-learn trains the network too only where that is quick.

        The terminal shows the mistakes, or with `print_all` every prediction.
        """
        result = self._run("Gestures", gestures.run_gestures, sets, method=method)
        saved = self._save("gestures", result.model, result.test)
        if compare is None and not (compare := library.is_quick(result.model, len(sets[0]))):
            self.screen.pass_on([NOT_COMPARED])
        if compare:
            self.screen.say("Training the same network with scikit-learn, to compare.")
            theirs = library.run_library(*sets, result.model, method.recipe, self.screen.seed)
            result = replace(result, library=theirs)
        self._names.append("gestures")
        section = gestures_section(result, after_digits="digits" in self._names)
        if print_all:
            self.show(section)
        else:
            self._show_mistakes("gestures", section, result)
        return result.summary() | saved

    def better_gestures(self, sets: Sets) -> Results:
        method = gestures.METHODS["best"]
        result = self._run("Gestures, best", gestures.run_gestures, sets, method=method)
        saved = self._save("gestures-best", result.model, result.test)
        self._show_mistakes("gestures-best", better_gestures_section(result), result)
        return result.summary() | saved

    def show(self, section: Section) -> None:
        """Print a section now, and keep it for the report."""
        self.screen.show(section)
        self.sections.append(section)

    def publish(self, title: str, results: Results) -> None:
        # Said only now, since the report's sources quote the notes that come before.
        self.screen.pass_on(
            f"The PDF cannot show every letter of “{text}”, and spells some as \\u escapes. To "
            "have them all, print report.html to a PDF from a browser."
            for author in self.authors
            for text in (author.name, author.contribution or "")
            if not can_typeset(text)
        )
        authors = {"authors": [asdict(author) for author in self.authors]}
        archive = self.hand_in.path if self.hand_in else None
        results = results | authors | {"archive": archive and str(archive)}
        results, files = self.screen.write(self.folder, title, self.sections, results, pdf=True)
        if self.hand_in:
            self.hand_in.pack(self.folder, [*files, *self._saved], self._names)
        self.screen.finish(results, files, Packed=archive)

    def _show_mistakes(self, name: str, section: Section, result: GesturesResult) -> None:
        """As `show`, but print only the wrong predictions, and name the file that has all."""
        where = f"All {len(result.test.data):,} predictions are in {self._predictions_file(name)}"
        self.screen.show(abridged(section, result), where)
        self.sections.append(section)

    def _run(self, title: str, run: Callable[..., T], sets: Sets, **settings: Any) -> T:
        seed, device = self.screen.seed, self.screen.backend
        with self.screen.bars() as bars:
            return run(*sets, seed=seed, device=device, report=bars(title), **settings)

    def _save(self, name: str, model: Model, tested: Predictions) -> dict[str, str]:
        path, table = self.folder / f"{name}.safetensors", self._predictions_file(name)
        self.screen.pass_on(save_model(model, path))
        records = tested.records()
        write_atomically(table, as_csv(records, list(records[0])))
        self._saved.extend([path, table])
        return {"model": str(path)}

    def _predictions_file(self, name: str) -> Path:
        return self.folder / f"{name}-predictions.csv"


@contextmanager
def exercise_run(
    context: Context,
    source: Any,
    options: ExerciseOptions,
    authors: Sequence[str] | None,
    as_json: bool,
) -> Iterator[ExerciseRun]:
    named, screen = [_author(text) for text in authors or ()], Screen(options, as_json)
    hand_in = HandIn.asked_for(context)
    with output_folder(str(context.info_name), source, options) as folder:
        yield ExerciseRun(source, options, screen, folder, named, hand_in)


def _author(text: str) -> Author:
    name, _, contribution = (" ".join(part.split()) for part in text.partition(":"))
    if not name:
        raise XnnError(f'--author takes "Your Name" or "Your Name: what you did", not {text!r}')
    return Author(name, contribution or None)
