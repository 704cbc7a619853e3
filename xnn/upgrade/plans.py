"""Bringing the content of a version 3 plan, of `xnn train` or of a sweep, up to version 4."""

import json
import re
from typing import Any

Content = dict[str, Any]

# In a sweep's `asked`, it says that the journal may hold runs under 0.2.0's keys.
BEGUN_BY_OLD_RELEASE = {"begun by": "0.2.0"}
# A shared object is stored once, and later mentions give its path. These paths have moved.
MOVED = {
    r"\.setup\b": ".problem",
    r"\.splits\.": ".scenarios.0.splits.",
    r"\.trials\.(\d+)": r".scenarios.0.candidates.\1.trials.0",
}


def plan_from_3(old: Content) -> Content:
    """Version 3 had a `setup` for the problem and the record, and another form for sweeps."""
    text = json.dumps(old)
    for before, now in MOVED.items():
        text = re.sub(r'(?<=\{"same as": ")' + before, now, text)
    old = json.loads(text)
    setup, record, sample = old["setup"], old["setup"]["record"], old["setup"]["sample"]
    kept = "inputs", "outputs", "standardise", "seed", "class_weights", "left_out"
    problem = {name: setup[name] for name in kept}
    if sample:
        problem |= {"sampled": sample["numbers"], "target_bounds": sample["bounds"]}
    problem["size"] = sample["rows"] if sample else int(record["data"].split()[0].replace(",", ""))
    if "asked" in old:
        splitter = _splitter(old["splitter"])
        scenario = {
            "splitter": splitter if old["has_own_splits"] else _given(splitter),
            "splits": old["splits"],
            "candidates": [{"trials": [trial]} for trial in old["trials"]],
        }
        rest: Content = {"scenarios": [scenario]}
    else:
        scenarios = [_scenario(one) for one in old["scenarios"]]
        rest = {"scenarios": scenarios, "is_ensemble": old["is_ensemble"], "start": old["start"]}
        rest["quoted"] = min(len(scenarios) - 1, 1)
    asked = old.get("asked", {}) | (BEGUN_BY_OLD_RELEASE if old.get("is_released") else {})
    wants = record.get("metric") in ("f1", "balanced_accuracy") and "threshold" not in record
    return {
        "problem": problem,
        "outputs": {"same as": ".problem.outputs"},
        "metric": setup["metric"],
        "is_metric_given": "metric" in record,
        "wants_threshold": wants,
        "record": {"values": record, "notes": setup["notes"], "asked": asked},
        **rest,
    }


def _scenario(old: Content) -> Content:
    familiar = [old["familiar"]] if old["familiar"] else []
    return old | {"splitter": _splitter(old["splitter"]), "familiar": familiar}


def _splitter(old: Content | None) -> Content:
    """The user's own splits had no splitter. Their trials are made, so none is needed now."""
    if old is None:
        return _given({"labels": [], "are_classes": False, "seed": 0})
    kept = {name: value for name, value in old.items() if value is not None and name != "column"}
    return kept | {"columns": [old["column"]] if old["column"] else []}


def _given(found: Content) -> Content:
    common = {name: found[name] for name in ("labels", "are_classes", "seed")}
    return common | {"kind": "given", "found": found}
