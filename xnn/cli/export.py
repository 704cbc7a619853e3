"""`xnn export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from xnn.cli import options
from xnn.cli.folders import refuse_to_overwrite


def export(
    model: options.ModelFile,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
    json: options.Json = False,
) -> None:
    """Write a saved model as ONNX, preprocessing included."""
    from xnn.cli.screen import Screen
    from xnn.export import export_onnx
    from xnn.model_file import load

    screen = Screen("cpu", json)
    refuse_to_overwrite(file, [model])
    export_onnx(load(model, screen.backend), file)
    screen.finish({"model": model, "onnx": str(file)}, [("ONNX", file)])
