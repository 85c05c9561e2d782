"""The short cut for a large file of bare scores changes nothing that is printed."""

import numpy as np
import pytest
from support import run

from biotrial import api
from biotrial.api import bare_scores


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--json",
        "--json --distance",
        "--json --at-fmr 2% --confidence 0.8 --one-sided",
        "--json --bootstrap --replicates 100",
        "--json --predict 100",
        "--json --threshold 1",
        "--json --set device=x",
        "--json --set acquisition=acquired",
    ],
)
def test_it_gives_what_the_long_way_gives(tmp_path, monkeypatch, sign, options):
    scores = sign * np.random.default_rng(1).normal(2 * np.eye(30), 1)
    np.savetxt(tmp_path / "m.csv", scores, "%.1f", ",")
    arguments = ["analyze", tmp_path / "m.csv", "--format", "matrix", *options.split()]
    long_way = run(*arguments)
    monkeypatch.setattr(bare_scores, "FEWEST", 0)
    short_cut = run(*arguments)
    assert (short_cut.exit_code, short_cut.output) == (long_way.exit_code, long_way.output)


def test_the_api_takes_it_too(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "m.csv", np.random.default_rng(1).normal(2 * np.eye(30), 1), "%.1f", ",")
    read, taken = api.ReadOptions(format="matrix"), []
    long_way = api.analyze(tmp_path / "m.csv", read=read)
    monkeypatch.setattr(bare_scores, "FEWEST", 0)
    monkeypatch.setattr(
        bare_scores, "score_figures", lambda *a, **k: taken.append(a) or long_way.scores
    )
    assert api.analyze(tmp_path / "m.csv", read=read).to_dict() == long_way.to_dict()
    assert [len(side.scores) for side in taken[0][:2]] == [30, 870]
