"""The `biotrial` command: its table of subcommands, and how errors reach the user."""

import atexit
import gc
import inspect
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from biotrial.cli.addresses import without_passwords
from biotrial.cli.options import grouped
from biotrial.cli.terminal import fail, warn
from biotrial.schema.errors import BiotrialError, BiotrialWarning, UsageError
from biotrial.schema.interrupts import tidy_when_stopped

# Panel of the help -> command -> "module:function" under `biotrial.cli`.
COMMANDS = {
    "Start": {
        "demo": "simulating:demo",
        "simulate": "simulating:simulate",
        "simulate-gate": "gates:simulate_gate",
        "size": "sizing:size",
        "init": "planning:init",
    },
    "Get attempts in": {
        "import": "importing:import_",
        "pairs": "pairs:pairs",
        "imports": "imports:imports",
        "withdraw-import": "imports:withdraw_import",
        "poll": "polling:poll",
        "log": "logging:log",
        "serve": "serving:serve",
        "token": "tokens:token",
        "forward": "serving:forward",
    },
    "Run a trial": {
        "plan": "planning:plan",
        "recruit": "crew:recruit",
        "crew": "crew:crew",
        "console": "console:console",
        "status": "status:status",
    },
    "Look after the records": {
        "export": "records:export",
        "amend": "correcting:amend",
        "exclude": "correcting:exclude",
        "reinstate": "correcting:reinstate",
        "diary": "correcting:diary",
        "history": "correcting:history",
        "merge": "records:merge",
        "backup": "records:backup",
        "restore": "records:restore",
        "check": "records:check",
        "erase": "privacy:erase",
        "retention": "privacy:retention",
        "remove-references": "privacy:remove_references",
    },
    "Get figures out": {
        "analyze": "analyzing:analyze",
        "report": "reporting:report",
        "plot": "reporting:plot",
        "policies": "policies:policies",
        "profiles": "analyzing:profiles",
        "compare": "comparing:compare",
        "curve": "curves:curve",
        "unmatched": "gates:unmatched",
    },
    "Run a site": {
        "monitor": "monitoring:monitor",
        "alerts": "monitoring:alerts",
        "acknowledge": "acting:acknowledge",
        "snooze": "acting:snooze",
        "accept": "acting:accept",
        "maintenance": "acting:maintenance",
        "close": "acting:close",
        "reopen": "acting:reopen",
        "retire": "acting:retire",
        "replace": "acting:replace",
        "test-message": "monitoring:send_test",
        "capacity": "capacity:capacity",
        "simulate-site": "monitoring:simulate_site",
    },
    "Gather many sites in a hub": {
        "sync": "hub:sync",
        "hub-setup": "hub:set_up",
        "hub-allow": "hub:allow",
        "hub-revoke": "hub:revoke",
        "hub-sites": "hub:sites",
        "hub-remove": "hub:remove",
    },
}
_PLACES = {name: (panel, at) for panel, names in COMMANDS.items() for name, at in names.items()}


def _help(command: Any) -> str:
    """Its docstring, with prose left for the terminal to wrap."""
    paragraphs = inspect.cleandoc(command.__doc__).split("\n\n")
    return "\n\n".join(p if p.startswith("Example") else " ".join(p.split()) for p in paragraphs)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    warn(message.message if isinstance(message, BiotrialWarning) else str(message))


def _with_bare_flags(params: list[Any]) -> list[Any]:
    """Typer would show a flag as `--json <bool>`, though it takes no value."""
    for param in params:
        if getattr(param, "is_flag", False):
            param.metavar = ""
    return params


class Subcommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class Commands(TyperGroup):
    """Builds only the subcommand that is asked for, so that each starts quickly."""

    listing = False

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.listing = True  # which needs no command's options
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            args = without_passwords(args)
        except UsageError as error:
            fail(error.message, 2)
        return super().parse_args(ctx, args)

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_PLACES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _PLACES:
            # They are all needed now, to suggest the nearest name.
            self.commands = {name: self.get_command(ctx, name) for name in _PLACES}
            return None
        panel, place = _PLACES[cmd_name]
        module, function = place.split(":")
        callback = getattr(import_module(f"biotrial.cli.{module}"), function)
        if self.listing:
            return TyperCommand(cmd_name, help=_help(callback), rich_help_panel=panel)
        command = typer.Typer(add_completion=False)
        command.command(cmd_name, cls=Subcommand, help=_help(callback))(grouped(callback))
        return typer.main.get_command(command)

    def invoke(self, ctx: Any) -> Any:
        try:
            with warnings.catch_warnings(action="always", category=BiotrialWarning):
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BiotrialError as error:
            fail(error.message, 2 if isinstance(error, UsageError) else 1)
        except BrokenPipeError:
            raise  # Typer ends quietly, as after `| head`
        except OSError as error:
            fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


app = typer.Typer(cls=Commands, add_completion=False, pretty_exceptions_enable=False)


def _version(asked: bool) -> None:
    if asked:
        from biotrial.schema.version import version

        print(f"biotrial {version()}")
        raise typer.Exit


@app.callback(
    no_args_is_help=True,
    epilog="The exit status is 0 for success, 1 for bad data or a failed check, 2 for wrong usage, "
    "and 3 if a requirement is not met or there is an alert.",
)
def biotrial(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Scenario and operational tests of biometric systems.

    To see what it does, run `biotrial demo`. To analyse a log, run `biotrial analyze FILE`.

    To watch a site, run `biotrial import site.db FILE` and then `biotrial monitor site.db`.

    Each command has its own help, as in `biotrial import --help`.
    """


def main() -> None:
    # The matrices here are small, and starting BLAS threads would slow every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, and nothing needs collecting at exit.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with tidy_when_stopped():
            app(prog_name="biotrial")
    except MemoryError:
        fail("there is not enough memory for this job")
    except Exception as error:
        if os.environ.get("BIOTRIAL_DEBUG"):
            raise
        fail(f"biotrial has a bug: {error!r}. Set BIOTRIAL_DEBUG=1 for details to report.")
