"""The two tokens of a collector: a station's, which may write, and a viewer's, which may read."""

import hmac
import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from biotrial.api.stations import private_output
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError, UsageError

Role = Literal["station", "viewer"]
ROLES: tuple[Role, ...] = ("station", "viewer")
# Easy to type on a tablet: one case, and no characters that look alike.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"


@dataclass(frozen=True)
class Tokens:
    station: str = field(repr=False)
    viewer: str = field(repr=False)

    def __post_init__(self) -> None:
        for role in ROLES:
            token = getattr(self, role)
            if not (token and token.isascii() and token.isprintable()):
                raise UsageError(f"the {role} token must be printable ASCII, to fit in a header")
        if self.station == self.viewer:
            raise UsageError("the station and viewer tokens must differ: one writes, one reads")

    def role_of(self, token: str) -> Role | None:
        given = token.encode()
        return next(
            (r for r in ROLES if hmac.compare_digest(given, getattr(self, r).encode())), None
        )


def variable(role: Role) -> str:
    return f"BIOTRIAL_{role.upper()}_TOKEN"


def from_environment(role: Role) -> str:
    return os.environ.get(variable(role), "").strip()


def token_file(trial: Path) -> Path:
    """Beside the trial and not in it, since trials are handed on."""
    return Path(f"{trial}.tokens")


def tokens_for(trial: Path, *, renew: bool = False) -> Tokens:
    """Those of the environment, or else generated ones.

    These are kept, so that a restart does not lock out stations that hold unsent attempts.
    """
    tokens = {role: from_environment(role) for role in ROLES}
    if not all(tokens.values()):
        path = token_file(trial)
        kept = _generate(path) if renew or not path.exists() else _read(path)
        tokens = {role: token or getattr(kept, role) for role, token in tokens.items()}
    return Tokens(tokens["station"], tokens["viewer"])


def _generate(path: Path) -> Tokens:
    def token() -> str:  # 99 bits
        return "-".join("".join(secrets.choice(_ALPHABET) for _ in range(5)) for _ in range(4))

    tokens = Tokens(token(), token())
    with private_output(path) as draft:
        draft.write_text(json.dumps(vars(tokens), indent=2) + "\n")
    return tokens


def _read(path: Path) -> Tokens:
    try:
        return Tokens(**json.loads(path.read_bytes()))
    except (ValueError, TypeError, AttributeError):
        advice = Advice("; ", Option("new_tokens", True), " writes it afresh")
        raise BiotrialError(f"{path} is damaged", advice) from None
