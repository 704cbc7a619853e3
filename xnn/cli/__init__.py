"""The `xnn` command. Each subcommand is a function, with a place in `COMMANDS`.

A command imports what it computes with inside its function, so that `xnn --help` answers at once.
"""

import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from xnn import __version__
from xnn.cli import devices, evaluate, exercises, export, forecast, predict, sweep, train
from xnn.errors import XnnError

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "The exercises": [exercises.report, exercises.perceptron, exercises.digits, exercises.gestures],
    "Your own data": [
        train.train,
        sweep.sweep,
        predict.predict,
        forecast.forecast,
        evaluate.evaluate,
        export.export,
    ],
    "This machine": [devices.devices],
}
USER_MISTAKE = 2


def _show_version(asked: bool) -> None:
    if asked:
        print("xnn", __version__)
        raise typer.Exit


def _overall(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show xnn's version.")
    ] = False,
) -> None:
    """Train perceptrons and dense networks, fast. Start with: xnn report"""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_overall,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in COMMANDS.items():
        for command in commands:
            app.command(rich_help_panel=panel)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A mistake that the user can mend gives one message and the status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(arguments, prog_name="xnn")
    except Exception as error:
        from xnn.report.blocks import printable
        from xnn_backends import DeviceError
        from xnn_data import DataError

        if not isinstance(error, XnnError | DataError | DeviceError | OSError | MemoryError):
            raise
        print(f"xnn: {printable(_explain(error))}", file=sys.stderr)
        sys.exit(USER_MISTAKE)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"not enough memory: use smaller layers or fewer examples. {error}"
    return str(error)
