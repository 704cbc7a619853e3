"""The manual's `sh` and `python` examples run, page by page, and its links lead somewhere.

An example that needs a download, a cluster or another program is fenced as `text` or `py`.
"""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from xnn.cli import main
from xnn_data import load_mnist

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NOT_FOR_USERS = {"architecture.md", "performance.md"}
COMMAND = re.compile(r"^xnn (.*)", re.MULTILINE)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the examples take a reader to have."""
    folder, digits = tmp_path_factory.mktemp("manual"), load_mnist("test").take(slice(60))
    pictures = [Image.fromarray(np.uint8(row.reshape(28, 28) * 255)) for row in digits.x]

    def write(names, lists=()):
        for name, picture in zip(names, pictures, strict=False):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(folder / name)
        for path, part in zip(lists, (names[:40], names[40:]), strict=False):
            (folder / path).write_text("\n".join(Path(name).name for name in part))

    write(["seven.png", "cover.pdf"])
    write([f"photos/{label}/{n}.png" for n, label in enumerate(digits.y)])
    write([f"scan_{label}_{n}.pgm" for n, label in enumerate(digits.y)], ["scans.list", "new.list"])
    hands = [f"hands/{n}_{'down' if label == 1 else 'up'}.pgm" for n, label in enumerate(digits.y)]
    write(hands, [f"hands/downgesture_{part}.list" for part in ("train", "test")])
    rows = (f"{n % 5 + 1},{40 + 3 * n},{900.5 * n + n % 5}\n" for n in range(60))
    (folder / "homes.csv").write_text("rooms,area,price\n" + "".join(rows))
    days = enumerate(np.arange("2024-01-01", "2024-04-01", dtype="datetime64[D]"))
    kinds = [f"{shop},{product}" for shop in ("north", "south") for product in ("tea", "jam")]
    rows = (f"{day},{x},{n % 7 * 4.5 + n + k}\n" for n, day in days for k, x in enumerate(kinds))
    (folder / "sales.csv").write_text("date,shop,product,sold\n" + "".join(rows))
    shutil.copy(ROOT / "tests/model/version1-digits.safetensors", folder / "rival.safetensors")
    return folder


@every_page
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_examples_run(page, files, tmp_path, monkeypatch):
    examples, names = EXAMPLE.findall(page.read_text("utf-8")), {}
    if not find_spec("ndonnx") and any("xnn export" in code for _, code in examples):
        pytest.skip("exporting needs ndonnx")
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    for language, code in examples:
        if language == "python":
            exec(code, names)
        for line in COMMAND.findall(code) if language == "sh" else ():
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(line, comments=True))
            assert stop.value.code == 0, line


def test_every_page_for_users_has_an_example_that_runs():
    def has_example(page):
        examples = EXAMPLE.findall(page.read_text("utf-8"))
        return any(language == "python" or COMMAND.search(code) for language, code in examples)

    assert {page.name for page in PAGES if not has_example(page)} <= NOT_FOR_USERS


@every_page
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
