"""Each exercise from start to finish: run it, save what it made, and write it up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from typer import Context

from xnn.cli.hand_in import HandIn
from xnn.cli.screen import Screen
from xnn.errors import XnnError
from xnn.exercises import digits, gestures, library, perceptron
from xnn.exercises.method import Method
from xnn.exercises.sets import load_digits
from xnn.files import write_atomically
from xnn.model import Model
from xnn.model.predictions import Predictions
from xnn.options import ExerciseOptions
from xnn.report.blocks import Author, Section
from xnn.report.exercises.digits import digits_section
from xnn.report.exercises.gestures import better_gestures_section, gestures_section
from xnn.report.exercises.perceptron import perceptron_section
from xnn.report.fonts import can_typeset
from xnn.training import Recipe
from xnn.workflows.run.folders import output_folder, save_model
from xnn.workflows.serve.writers import as_csv
from xnn_data import Dataset

T = TypeVar("T")
Parts = tuple[Dataset, Dataset]
NOT_COMPARED = (
    "scikit-learn would be slow at this size, so it was not compared: xnn gestures --compare does."
)


class WriteUp(NamedTuple):
    section: Section
    results: dict[str, Any]


@dataclass(frozen=True)
class Exercises:
    """Runs them on the screen's device and seed."""

    source: Any
    options: ExerciseOptions
    screen: Screen
    folder: Path
    authors: Sequence[Author]
    hand_in: HandIn | None
    _parts: list[str] = field(default_factory=list)  # the exercises that have run
    _saved: list[Path] = field(default_factory=list)  # their models and predictions

    def load_digits(self) -> Parts:
        train, test = load_digits(self.source, self.options)
        self.screen.pass_on(train.notes + test.notes)
        return train, test

    def perceptron(
        self,
        parts: Parts,
        digit: str = "7",
        sizes: Sequence[int] | None = None,
        runs: int = 5,
        recipe: Recipe = perceptron.RECIPE,
    ) -> WriteUp:
        run = partial(perceptron.run_perceptron, digit=digit, sizes=sizes, runs=runs, recipe=recipe)
        result = self._run("Perceptron", partial(run, *parts))
        self._parts.append("perceptron")
        return self._shown(perceptron_section(result), result.summary())

    def digits(
        self,
        parts: Parts,
        method: Method = digits.METHODS["fast"],
        sizes: Sequence[int] | None = None,
    ) -> WriteUp:
        result = self._run("Digits", partial(digits.run_digits, *parts, method, sizes=sizes))
        saved = self._save("digits", result.model, result.predictions)
        self._parts.append("digits")
        return self._shown(digits_section(result), result.summary() | saved)

    def gestures(self, parts: Parts, method: Method, compare: bool | None = None) -> WriteUp:
        """Unless `compare` says, scikit-learn trains the network too if it would be quick."""
        result = self._run("Gestures", partial(gestures.run_gestures, *parts, method))
        saved = self._save("gestures", result.model, result.test)
        if compare is None and not (compare := library.is_quick(result.model, len(parts[0]))):
            self.screen.pass_on([NOT_COMPARED])
        if compare:
            self.screen.say("Training the same network with scikit-learn, to compare.")
            theirs = library.run_library(*parts, result.model, method.recipe, self.screen.seed)
            result = replace(result, library=theirs)
        self._parts.append("gestures")
        return self._shown(gestures_section(result), result.summary() | saved)

    def better_gestures(self, parts: Parts) -> WriteUp:
        run = partial(gestures.run_gestures, *parts, gestures.METHODS["best"])
        result = self._run("Gestures, best", run)
        saved = self._save("gestures-best", result.model, result.test)
        return self._shown(better_gestures_section(result), result.summary() | saved)

    def publish(self, title: str, sections: list[Section], results: dict[str, Any]) -> None:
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
        results, files = self.screen.write(self.folder, title, sections, results, pdf=True)
        if self.hand_in:
            self.hand_in.pack(self.folder, [*files, *self._saved], self._parts)
        self.screen.finish(results, files, Packed=archive)

    def _run(self, title: str, run: Callable[..., T]) -> T:
        with self.screen.bars() as bars:
            return run(seed=self.screen.seed, device=self.screen.backend, report=bars(title))

    def _save(self, name: str, model: Model, tested: Predictions) -> dict[str, str]:
        path, table = (self.folder / f"{name}{end}" for end in (".safetensors", "-predictions.csv"))
        self.screen.pass_on(save_model(model, path))
        records = tested.records()
        write_atomically(table, as_csv(records, list(records[0])))
        self._saved.extend([path, table])
        return {"model": str(path)}

    def _shown(self, section: Section, results: dict[str, Any]) -> WriteUp:
        self.screen.show(section)
        return WriteUp(section, results)


@contextmanager
def exercises(
    context: Context,
    source: Any,
    options: ExerciseOptions,
    authors: Sequence[str] | None,
    as_json: bool,
) -> Iterator[Exercises]:
    named, screen = [_author(text) for text in authors or ()], Screen(options, as_json)
    hand_in = HandIn.asked_for(context)
    with output_folder(str(context.info_name), source, options) as folder:
        yield Exercises(source, options, screen, folder, named, hand_in)


def _author(text: str) -> Author:
    name, _, contribution = (" ".join(part.split()) for part in text.partition(":"))
    if not name:
        raise XnnError(f'--author takes "Your Name" or "Your Name: what you did", not {text!r}')
    return Author(name, contribution or None)
