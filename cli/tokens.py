"""`biotrial token`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import console, harmless, print_json, say, table, warn
from biotrial.schema.errors import UsageError, quote

if TYPE_CHECKING:
    from biotrial.api.tokens import NamedToken


def token(
    trial: Trial,
    action: Annotated[Literal["add", "revoke", "list"], typer.Argument(metavar="add|revoke|list")],
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME", help="The name of the person or station that holds the token."
        ),
    ] = None,
    role: Annotated[
        Literal["station", "viewer", "manager"] | None,
        typer.Option(
            help="A station may log attempts, a viewer may read results, and a manager may also "
            "answer alerts."
        ),
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Let the token see and write only this site.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add, revoke or list the tokens of named people and stations.

    `add` prints the new token, which cannot be shown again. A running server takes up each change
    at once.

    Example: biotrial token trial.db add munich-tablet --role station --site munich
    """
    from biotrial.api.tokens import add_token, list_tokens, revoke_token

    if action != "add" and (role or site is not None):
        raise UsageError("--role and --site go with add")
    if action != "list" and as_json:
        raise UsageError("--json goes with list")
    if action == "list":
        if name is not None:
            raise UsageError("list takes no NAME")
        _show(list_tokens(trial), as_json)
    elif name is None:
        raise UsageError(f"{action} needs the token's NAME")
    elif action == "revoke":
        say(f"Revoked {quote(revoke_token(trial, name).name)}.")
    elif role is None:
        raise UsageError("add needs --role: station, viewer or manager")
    else:
        say(add_token(trial, name, role=role, site=site))
        warn("Only its hash is kept, so it cannot be shown again.")


def _show(tokens: list["NamedToken"], as_json: bool) -> None:
    if as_json:
        from biotrial.api.views import to_plain

        print_json(to_plain(tokens))
    elif not tokens:
        say("There are no named tokens.")
    else:
        shown = table("Name", "Role", "Site", "Added (UTC)", "Revoked (UTC)", left=5)
        for each in tokens:
            times = (f"{at:%Y-%m-%d %H:%M}" if at else "" for at in (each.added, each.revoked))
            shown.add_row(harmless(each.name), each.role, harmless(each.site or "(all)"), *times)
        console().print(shown)
