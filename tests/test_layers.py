"""The boundaries that import-linter cannot see, since they are in strings."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def strings_matching(pattern, *packages):
    """Docstrings and the arguments of `Command`, which only the command line shows, are spared."""
    for file in (file for package in packages for file in (ROOT / package).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
        spared = {node.value for node in nodes if isinstance(node, ast.Expr)}
        calls = (node for node in nodes if isinstance(node, ast.Call))
        spared.update(*(call.args for call in calls if getattr(call.func, "id", "") == "Command"))
        for node in nodes:
            text = node.value if isinstance(node, ast.Constant) and node not in spared else None
            if isinstance(text, str) and re.search(pattern, text):
                yield f"{file.relative_to(ROOT)}:{node.lineno}"


def test_only_the_command_line_spells_flags():
    found = strings_matching(
        r"(?<![\w-])--[a-z]{2}", "analysis", "api", "collector", "schema", "web"
    )
    assert list(found) == []


def test_all_sql_is_in_the_schema():
    statement = r"(?<![`\w])(SELECT \w.* FROM|INSERT INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA \w+)"
    assert list(strings_matching(statement, "analysis", "api", "cli", "collector", "web")) == []
    assert list(strings_matching(statement, "schema"))
