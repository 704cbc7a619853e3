"""Each exercise from start to finish: run it, save what it made, and write it up."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from xnn.cli.screen import Screen
from xnn.experiments.digits import run_digits
from xnn.experiments.gestures import METHODS, run_gestures
from xnn.experiments.perceptron import run_perceptron
from xnn.jobs.sources import Source, load_digits
from xnn.model import Model
from xnn.report.blocks import Section
from xnn.report.digits import digits_section
from xnn.report.gestures import better_gestures_section, gestures_section
from xnn.report.perceptron import perceptron_section, write_weights
from xnn_data import Dataset

Parts = tuple[Dataset, Dataset]


class Outcome(NamedTuple):
    section: Section
    results: dict[str, Any]


class Exercises:
    """Runs them on the screen's device and seed. `options` go to the experiment."""

    def __init__(self, screen: Screen, folder: Path) -> None:
        self.screen, self.folder = screen, folder

    def load_digits(self, source: Source, test: Source | None, frame: bool = False) -> Parts:
        parts = load_digits(source, test, self.screen.seed, frame)
        self.screen.pass_on_notes(parts)
        return parts

    def perceptron(self, parts: Parts, **options: Any) -> Outcome:
        result = self._run("Perceptron", run_perceptron, parts, options)
        write_weights(self.folder, result)
        return self._shown(perceptron_section(result), result.summary())

    def digits(self, parts: Parts, **options: Any) -> Outcome:
        result = self._run("Digits", run_digits, parts, options)
        saved = self._save("digits", result.model)
        return self._shown(digits_section(result), result.summary() | saved)

    def gestures(self, parts: Parts, **options: Any) -> Outcome:
        result = self._run("Gestures", run_gestures, parts, options)
        saved = self._save("gestures", result.model)
        return self._shown(gestures_section(result), result.summary() | saved)

    def better_gestures(self, parts: Parts) -> Outcome:
        result = self._run("Gestures, best", run_gestures, parts, {"method": METHODS["best"]})
        saved = self._save("gestures-best", result.model)
        return self._shown(better_gestures_section(result), result.summary() | saved)

    def publish(self, title: str, outcome: Outcome) -> None:
        self.screen.publish(self.folder, title, [outcome.section], outcome.results)

    def _run(self, title: str, run: Callable[..., Any], parts: Parts, options: Any) -> Any:
        screen = self.screen
        with screen.bars() as watch:
            return run(
                *parts, seed=screen.seed, device=screen.backend, report=watch(title), **options
            )

    def _save(self, name: str, model: Model) -> dict[str, str]:
        path = self.folder / f"{name}.safetensors"
        model.save(path)
        return {"model": str(path)}

    def _shown(self, section: Section, results: dict[str, Any]) -> Outcome:
        self.screen.show(section)
        return Outcome(section, results)
