"""What a newcomer reads first."""

import pytest
from support import run

from biotrial.cli.main import COMMANDS


@pytest.mark.parametrize("command", ["", *(name for panel in COMMANDS.values() for name in panel)])
def test_a_flag_is_not_shown_as_taking_a_value(command):
    result = run(*command.split(), "--help")
    assert result.exit_code == 0
    assert "--help" in result.stdout
    assert "<bool>" not in result.stdout
