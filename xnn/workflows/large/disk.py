"""The rows of a large table that its sample lacks: converted once, and trained on from disk.

They are dealt at random into blocks. An epoch takes the blocks in a random order and shuffles the
rows within each, so the order of the file does not matter.
"""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from xnn.encoders import Encoder
from xnn.errors import XnnError
from xnn.files import draft_in
from xnn.model.predictions import labels_of
from xnn.training.feeds import DiskBlock, DiskBlocks
from xnn.training.training_set import TrainingSet
from xnn.workflows.large.census import is_within
from xnn.workflows.large.means import CategoryMeans, encoded_categories, folds_of
from xnn.workflows.plan.plan import Plan, Scenario
from xnn.workflows.plan.trials import Candidate, Trial
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn_data import Dataset, Table
from xnn_data.request import Request
from xnn_data.table_files import open_table, read_in_parts

BLOCK_BYTES = 2**23
MOST_BLOCKS = 2048  # past which they grow, since each part is written in so many pieces
SPARE_BYTES = 2**26  # for the checkpoints and the model
ADVICE = "set XNN_SCRATCH to a folder on another disk"


def scratch_folder() -> Path:
    """XNN_SCRATCH, or else the user's cache: the system's temporary folder may be in memory."""
    return Path(os.environ.get("XNN_SCRATCH") or user_cache_path("xnn", appauthor=False))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise XnnError(f"{scratch_folder()}: cannot hold the rows ({cause}); {ADVICE}") from None


def check_space(size: int) -> None:
    """Refuse to start unless the scratch folder can take so many bytes."""
    folder = scratch_folder()
    with _explaining():
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with draft_in(folder) as trial:
            trial.touch()
        free = shutil.disk_usage(folder).free
    if free < size + SPARE_BYTES:
        raise XnnError(
            f"{folder}: has {free / 1e9:.2f} GB free, but training on this table needs "
            f"{(size + SPARE_BYTES) / 1e9:.2f} GB there; make room, or {ADVICE}"
        )


class Scratch:
    """Room for so many `rows` of a structured `dtype`. Threads may read it at once.

    Its file is the user's alone, and the system removes it when the process ends in any way.
    """

    def __init__(self, rows: int, dtype: np.dtype) -> None:
        check_space(rows * dtype.itemsize)
        self.blocks = min(max(-(-rows * dtype.itemsize // BLOCK_BYTES), 1), MOST_BLOCKS)
        self._dtype, self._capacity = dtype, -(-rows // self.blocks)
        self._sizes, self._lock = np.zeros(self.blocks, np.int64), Lock()
        self._random = np.random.default_rng(0)
        with _explaining():
            self._file = tempfile.TemporaryFile(prefix="xnn-", dir=scratch_folder())  # noqa: SIM115

    def deal(self, records: np.ndarray) -> np.ndarray:
        """Spread the `records` evenly over the blocks, and return the block of each."""
        order, first = self._random.permutation(len(records)), int(self._sizes.sum())
        blocks = np.empty(len(records), np.intp)
        for turn in range(min(self.blocks, len(records))):
            block, rows = (first + turn) % self.blocks, order[turn :: self.blocks]
            if self._sizes[block] + len(rows) > self._capacity:
                raise XnnError("the table has grown since training began; start again")
            with _explaining():
                self._seek(block, int(self._sizes[block]))
                self._file.write(records.take(rows).view(np.uint8).data)
                self._file.flush()
            blocks[rows] = block
            self._sizes[block] += len(rows)
        return blocks

    def read(self, block: int) -> np.ndarray:
        records = np.empty(self._sizes[block], self._dtype)
        with self._lock, _explaining():
            self._seek(block, 0)
            self._file.readinto(records.view(np.uint8).data)
        return records

    def close(self) -> None:
        with self._lock, suppress(OSError):  # a full disk refuses what is still buffered
            self._file.close()

    def _seek(self, block: int, row: int) -> None:
        self._file.seek((block * self._capacity + row) * self._dtype.itemsize)


class DiskRows:
    """The rows outside the sample, each marked with the splits that must not train on it.

    The `scenarios` hold the splits of the `sample`. A copy that is sent to another machine reads
    the table there, by its full path.
    """

    def __init__(self, sample: Rows, scenarios: Sequence[Scenario], request: Request) -> None:
        assert sample.table is not None
        self._table, self._request, self._problem = sample.table, request, sample.problem
        self._path, self._checksum = sample.table.path.resolve(), sample.table.checksum
        self._mean_weight = sample.mean_weight
        self._marks: dict[int, list[int]] = {_key(sample.whole): []}  # that keep a row out
        self._exclusions, marks = [], 0
        for scenario in scenarios:
            splits = scenario.splits
            holds_out = all(len(split.held) for split in splits)
            exclusion = scenario.splitter.exclusion(sample, splits) if holds_out else None
            self._exclusions += [exclusion] if exclusion else []
            for split in splits:
                self._marks.setdefault(_key(split), []).extend([marks] if exclusion else [])
                marks += bool(exclusion)
        self._means = _category_means(sample, scenarios)
        y, is_weighted = _stored_labels(sample), sample.loss_weights(np.arange(1)) is not None
        self._dtype = np.dtype(
            [
                ("x", np.float32, sample.x.shape[1:]),
                ("y", y.dtype, y.shape[1:]),
                ("weight", np.float32, (int(is_weighted),)),
                ("marks", bool, (marks,)),
                ("fold", np.uint8, (int(bool(self._means)),)),
            ],
            align=True,
        )
        self._scratch: Scratch | None = None
        self._counts: dict[int, np.ndarray] = {}  # for each split, its rows in each block
        self._lock = Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_table": None, "_scratch": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())

    def convert(self) -> Scratch:
        """Write the rows to disk, unless that is done."""
        with self._lock:
            if self._scratch is None:
                scratch = Scratch(self._problem.size, self._dtype)
                try:
                    self._fill(scratch)
                except BaseException:
                    scratch.close()
                    raise
                self._scratch = scratch
            return self._scratch

    def close(self) -> None:
        if self._scratch:
            self._scratch.close()

    def refitted(self, sample: Rows, plan: Plan) -> Plan:
        """The `plan`, with its categories' target encodings fitted on the whole table."""
        if not self._means:
            return plan
        scratch, y = self.convert(), _stored_labels(sample)
        for block in range(scratch.blocks):
            records = scratch.read(block)
            weight = records["weight"].prod(axis=1)
            for key, means in self._means.items():
                allowed = weight * self._allows(key, records)
                means.add(records["x"], records["y"], allowed, records["fold"][:, 0])
        splits = {_key(trial.split): trial.split.train for trial in _trials(plan.scenarios)}
        for key, means in self._means.items():
            x, weight = sample.x[splits[key]], sample.loss_weights(splits[key])
            means.add(x, y[splits[key]], np.ones(len(x)) if weight is None else weight, folds_of(x))
            means.finish()
        encoders: dict[Encoder, Encoder] = {}  # so that trials go on sharing them

        def refit(trial: Trial) -> Trial:
            if (means := self._means_of(trial)) and trial.encoder not in encoders:
                encoders[trial.encoder] = means.refitted(trial.encoder, sample.x)
            return replace(trial, encoder=encoders.get(trial.encoder, trial.encoder))

        def candidates(scenario: Scenario) -> Iterator[Candidate]:
            for one in scenario.candidates:
                trials, refits = (tuple(map(refit, own)) for own in (one.trials, one.refits))
                yield replace(one, trials=trials, refits=refits)

        scenarios = (replace(one, candidates=tuple(candidates(one))) for one in plan.scenarios)
        return replace(plan, scenarios=tuple(scenarios))

    def rows(self, split: Split) -> int:
        """How many rows of the whole table a `split` of the sample trains on."""
        self.convert()
        return len(split.train) + int(self._counts[_key(split)].sum())

    def blocks(self, trial: Trial, sample: TrainingSet) -> DiskBlocks:
        """All that the `trial` trains on. Each block gets a share of the `sample`'s rows too."""
        scratch, key, means = self.convert(), _key(trial.split), self._means_of(trial)
        places = np.random.default_rng(0).permutation(len(trial.split.train))
        shares = [np.sort(places[block :: scratch.blocks]) for block in range(scratch.blocks)]

        def read(block: int) -> DiskBlock:
            records, own = scratch.read(block), shares[block]
            if self._marks[key]:
                records = records.compress(self._allows(key, records))
            rows, encoder, weight = trial.split.train[own], trial.encoder, None
            if encoder.cross_fitted is not None:
                fitted = encoder.cross_fitted[own]
                encoder = replace(encoder, rows=np.arange(len(own)), cross_fitted=fitted)
            if means:  # Otherwise the targets of the rows on disk are in no mean.
                encoder = means.for_training(encoder, np.pad(records["fold"][:, 0], (len(own), 0)))
            if sample.weight is not None:
                weight = np.concatenate([sample.weight[rows], records["weight"]])
            targets = [trial.outputs.encode(sample.y[rows], np.float32)] if len(rows) else []
            targets += [_targets(trial, records)] if len(records) else []
            x = np.concatenate([sample.x[rows], records["x"]])
            return DiskBlock(encoder, x, np.concatenate(targets), weight)

        return DiskBlocks(self._counts[key] + [len(own) for own in shares], read, trial.seed)

    def _means_of(self, trial: Trial) -> CategoryMeans | None:
        has_any = encoded_categories(trial.encoder, self._problem.inputs.columns)
        return self._means.get(_key(trial.split)) if has_any else None

    def _fill(self, scratch: Scratch) -> None:
        table = self._table or open_table(self._path, self._request)
        if table is None or table.checksum != self._checksum:
            raise XnnError(
                f"{self._path}: a worker does not find the same table there; every machine of the "
                "cluster must have it at that path"
            )
        self._counts, rows = {key: np.zeros(scratch.blocks, np.int64) for key in self._marks}, 0
        for part in read_in_parts(table, self._request, "Converting"):
            records, rows = self._records(part), rows + len(part)
            blocks = scratch.deal(records)
            for key, counts in self._counts.items():
                counts += np.bincount(blocks[self._allows(key, records)], minlength=len(counts))
        if rows != self._problem.size:
            raise XnnError(f"{self._path}: has changed since training began; start again")

    def _records(self, part: Dataset) -> np.ndarray:
        """The records of a `part`, without sampled rows, rows of no weight, and outliers."""
        problem = self._problem
        assert isinstance(part.values, Table)
        assert problem.sampled is not None and problem.target_bounds is not None
        data = problem.inputs.conform(part, str(self._path))
        rows = Rows(problem, data).with_outputs(problem.outputs)
        records = np.zeros(len(part), self._dtype)
        records["x"], records["y"] = rows.x, _stored_labels(rows)
        if (weight := rows.loss_weights(np.arange(len(part)))) is not None:
            records["weight"] = (weight * rows.mean_weight / self._mean_weight)[:, None]
        if self._exclusions:
            records["marks"] = np.hstack([exclusion(rows) for exclusion in self._exclusions])
        if self._means:
            records["fold"] = folds_of(rows.x)[:, None]
        numbers = part.values.row_numbers
        first, last = np.searchsorted(problem.sampled, [numbers[0], numbers[-1] + 1])
        is_kept = ~np.isin(numbers, problem.sampled[first:last])
        if part.weight is not None:
            is_kept &= part.weight > 0
        if problem.is_regression:
            targets = labels_of(rows.train).reshape(len(part), -1)
            is_kept &= is_within(targets, problem.target_bounds)
        return records.compress(is_kept)

    def _allows(self, key: int, records: np.ndarray) -> np.ndarray:
        return np.count_nonzero(records["marks"][:, self._marks[key]], axis=1) == 0


def _trials(scenarios: Iterable[Scenario]) -> list[Trial]:
    candidates = (one for scenario in scenarios for one in scenario.candidates)
    return [trial for one in candidates for trial in (*one.trials, *one.refits)]


def _category_means(sample: Rows, scenarios: Sequence[Scenario]) -> dict[int, CategoryMeans]:
    """Empty sums for each split whose trials target-encode categories.

    Members for new groups keep the sample's means, since these folds would divide a group.
    """
    if not sample.problem.encodes_all_rows:
        return {}
    sizes: dict[int, dict[int, int]] = {}
    found, y = {}, _stored_labels(sample)
    for trial in _trials(one for one in scenarios if one.splitter.for_encoders.groups is None):
        if own := encoded_categories(trial.encoder, sample.problem.inputs.columns):
            found[key := _key(trial.split)] = trial
            sizes.setdefault(key, {}).update(own)
    return {key: CategoryMeans(sizes[key], t.outputs, y[t.split.train]) for key, t in found.items()}


def _stored_labels(rows: Rows) -> np.ndarray:
    """Encoded classes, or values for each trial to scale itself."""
    if rows.problem.is_regression:
        return rows.y.reshape(len(rows.y), -1)
    return rows.problem.outputs.encode(rows.y, np.float32)


def _targets(trial: Trial, records: np.ndarray) -> np.ndarray:
    y = records["y"]
    if trial.outputs.classes is not None:
        return y
    if trial.level and trial.trend:
        y = trial.level.taken_out(records["x"][:, trial.trend.column], y)
    return trial.outputs.encode(y, np.float32)


def _key(split: Split) -> int:
    """A hash of a split's training rows, which is the same in every process."""
    return len(split.train) << 32 | zlib.crc32(split.train.astype(np.int64).data)
