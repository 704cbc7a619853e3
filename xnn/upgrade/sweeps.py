"""Taking up the sweeps of 0.2.0, which had no plan, other defaults and other journal keys."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np

from xnn.errors import XnnError
from xnn.files import write_atomically
from xnn.training import Recipe
from xnn.upgrade.plans import BEGUN_BY_OLD_RELEASE
from xnn.upgrade.runs import AS_RELEASED, fingerprint
from xnn.workflows.plan.space import Settings
from xnn.workflows.plan.sweep import Search, Sweep, plan_search
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.run.store import JOURNAL, Store
from xnn_backends import Backend
from xnn_data import DataError

RECIPE_FIELDS = 32  # that 0.2.0 had
BATCHES = {400: 32, 7000: 64, 60_000: 256, 200_000: 512, math.inf: 1024}  # by most rows


def old_sweep(store: Store, search: Search, backend: Backend) -> Sweep | None:
    """The sweep that 0.2.0 began in the `store`, if that has some of the runs of the `search`.

    Those get today's keys in the journal. Once every run has one, the plan is an ordinary one.
    """
    if not (store.folder and (journal := store.journal())):
        return None
    marked = search.asked | BEGUN_BY_OLD_RELEASE
    with suppress(XnnError, DataError):  # it is another sweep's
        if store.has_plan and store.load_plan(search.choices).record.asked != marked:
            return None
        as_then = replace(search, options=search.options | AS_RELEASED)
        rows, plan = plan_search(read_rows(search.source, as_then.reading), as_then, backend)
        sweep = _OldSweep(rows, plan, search)
        new_keys = dict(zip(sweep.old_keys(), (trial.name for trial in sweep.runs), strict=True))
        entries = [entry | {"key": new_keys.get(key, key)} for key, entry in journal.items()]
        if (keys := {one["key"] for one in entries}).intersection(new_keys.values()):
            write_atomically(store.folder / JOURNAL, "\n".join(map(json.dumps, entries)).encode())
            asked = marked if keys.difference(new_keys.values()) else search.asked
            sweep.plan = replace(sweep.plan, record=replace(plan.record, asked=asked))
            return sweep
    return None


class _OldSweep(Sweep):
    def default_recipe(self, settings: Settings) -> Recipe:
        """The recipe with the settings in which 0.2.0's defaults for tables differed."""
        problem, rows = self.rows.problem, len(self.scenario.splits[0].train)
        if not problem.encodes_table or settings.get("solver", "adam") != "adam":
            return super().default_recipe(settings)
        count, classes = problem.size, problem.outputs.classes
        is_large, numeric = count > 7000, sum(c.kind == "amount" for c in problem.inputs.columns)
        width = 96 if not is_large else 256 if classes is not None and len(classes) >= 6 else 128
        batch = settings.get("batch_size", next(n for most, n in BATCHES.items() if count <= most))
        epochs = max(8, math.ceil((600 if is_large else 1500) / math.ceil(rows / batch)))
        bins = min(max(min(512 // (numeric or 1), count // 8, 64), 4), 4096 // (numeric or 1))
        defaults = {
            "hidden": (width, width),
            "bins": 0 if settings.get("hidden") == () else bins,
            "rate": 0.01,
            "dropout": 0.0,
            "averaging": 0.04,
            "weight_decay": round(1.12 * min(math.sqrt(30_000 / count), 1), 3),
            "adaptive_decay": "weight_decay" not in settings,
            "epochs": max(min(epochs, 100, 4_000_000 // rows), 2),
        }
        return super().default_recipe(defaults | settings)

    def old_keys(self) -> list[str]:
        """The key that 0.2.0 gave each of the runs."""
        rows, splits = self.rows, self.scenario.splits
        fold_of = np.full(len(rows.train), -1, np.int32)
        for fold, split in enumerate(() if rows.validation else splits):
            fold_of[split.held] = fold
        common = repr(fingerprint(rows, splits)) + hashlib.sha256(fold_of.data).hexdigest()
        names, keys = [one.name for one in fields(Recipe)][:RECIPE_FIELDS], []
        for trial, (settings, fold) in self.runs.items():
            recipe = ", ".join(f"{name}={getattr(trial.recipe, name)!r}" for name in names)
            text = f"({common!r}, Recipe({recipe}), {settings.get('size')}, {trial.seed}, {fold})"
            keys.append(hashlib.sha256(text.encode()).hexdigest()[:24])
        return keys
