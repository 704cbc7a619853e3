"""`xnn export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xnn.cli.parameters import Json, ModelFile
from xnn.errors import XnnError


def export(
    model: ModelFile,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
    raw: Annotated[
        bool, Option("--raw", help="Take a table's own columns, one input each.")
    ] = False,
    json: Json = False,
) -> None:
    """Write a saved model as ONNX, preprocessing included."""
    from xnn.cli.screen import Screen
    from xnn.export import export_onnx
    from xnn.model import load

    screen = Screen({"device": "cpu"}, json)
    if file.suffix.lower() != ".onnx" or file.resolve() == Path(model).resolve():
        raise XnnError(f"{file}: ONNX is the only format of export; name a new file FILE.onnx")
    export_onnx(load(model, screen.backend), file, raw)
    screen.finish({"model": model, "onnx": str(file)}, ONNX=file)
