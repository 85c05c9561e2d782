"""Arguments that may name a hub. A password leaves them before anything can print one."""

from pathlib import Path

from biotrial.schema.errors import UsageError
from biotrial.schema.hub import Hub, is_hub

_given: dict[str, Hub] = {}


def without_passwords(arguments: list[str]) -> list[str]:
    def bare(argument: str) -> str:
        flag, mark, value = argument.partition("=") if argument[:2] == "--" else ("", "", argument)
        if not is_hub(value):
            return argument
        hub = Hub(value)
        _given[hub.address] = hub
        return flag + mark + hub.address

    return [*map(bare, arguments)]


def hub_address(text: str) -> Hub:
    return _given.get(text) or Hub(text)


def file_or_hub(text: str) -> Path | Hub:
    return hub_address(text) if is_hub(text) else Path(text)


def file_only(text: str) -> Path:
    if is_hub(text):
        raise UsageError("a site's own file is needed here, and not a hub's address")
    return Path(text)
