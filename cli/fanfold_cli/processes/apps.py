"""Finding the app that `serve` is asked for."""

import sys
import traceback
from importlib import import_module
from pathlib import Path

from fanfold import App
from fanfold_cli.processes.service_process import SERVICES
from fanfold_contracts.engine.errors import UsageError


def load_app(service: str) -> App:
    module_name, colon, name = service.partition(":")
    if service in SERVICES:
        module_name, name = f"fanfold_{service}", "app"
    elif not (colon and all(part.isidentifier() for part in [*module_name.split("."), name])):
        raise UsageError(
            f"{service!r} is none of {', '.join(SERVICES)}, nor a MODULE:APP such as billing:app."
        )
    else:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = import_module(module_name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise UsageError(f"There is no module {module_name}, here or installed.") from None
        traceback.print_exc()
        raise UsageError(f"The module {module_name} could not be imported.") from None
    if not isinstance(app := getattr(module, name, None), App):
        raise UsageError(f"The module {module_name} has no fanfold.App named {name}.")
    return app
