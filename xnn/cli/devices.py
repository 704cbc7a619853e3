"""`xnn devices`"""

from xnn.cli.parameters import Json


def devices(json: Json = False) -> None:
    """List the devices, and say what any GPU lacks and how to mend it."""
    from xnn.cli.screen import Screen
    from xnn_backends import get_backend
    from xnn_backends.cuda.cards import survey

    screen, rows = Screen({}, json), []
    for name, found in [("cpu", get_backend("cpu")), *survey()]:
        usable = not isinstance(found, str)
        detail = found if isinstance(found, str) else found.description
        rows.append({"name": name, "usable": usable, "detail": detail})
        if not json:
            print(f"{detail} is ready" if usable else f"{name} cannot be used: {detail}")
    screen.finish({"devices": rows})
