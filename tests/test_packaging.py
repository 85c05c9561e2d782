import shutil
import subprocess
import sys
import zipfile

from support import ROOT

PACKAGES = ("analysis", "api", "cli", "collector", "schema", "web")


def test_the_wheel_holds_every_source_file_under_biotrial(tmp_path):
    source = tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        f"biotrial/{p.relative_to(source).as_posix()}" for p in source.rglob("*") if p.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-P", "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from biotrial.cli.main import app; app(['--help'], standalone_mode=False); "
        "print(*{'numpy', 'pandas', 'pyarrow', 'pydantic', 'sqlalchemy'} & sys.modules.keys(), "
        "end='', file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
