import csv
import io
import json

import pytest
from support import WORKED_EXAMPLE, run

from biotrial import api

SEARCHES = """kind,subject,mated,site,candidates
identify,A,yes,x,A:9|B:3
identify,B,yes,x,A:8|B:7
identify,X,no,x,A:5|B:2
identify,Y,no,y,A:8|B:2
"""


@pytest.fixture
def searches(tmp_path):
    path = tmp_path / "searches.csv"
    path.write_text(SEARCHES)
    return path


def test_transaction_curves_hold_the_worked_answers():
    text = run("curve", WORKED_EXAMPLE, "--transactions", "--threshold", 0.6).stdout
    rows = {(r["max_attempts"], r["threshold"]): r for r in csv.DictReader(io.StringIO(text))}
    names = "frr_at_least", "frr_at_most", "far_at_least", "far_at_most", "mated", "non_mated"
    assert [float(rows["3", "0.4"][name]) for name in names] == [1 / 8, 1 / 8, 1 / 4, 1 / 4, 8, 4]
    assert [float(rows["3", "0.6"][name]) for name in names] == [4 / 8, 5 / 8, 0, 1 / 4, 8, 4]
    assert len(api.curve_table(WORKED_EXAMPLE, of="transactions")) == len(rows) - 3


def test_the_open_set_det(searches):
    found = json.loads(run("curve", searches, "--searches", "--rank", 2, "--json").stdout)
    assert found["threshold"] == [5, 7, 8, 9, 10]
    assert found["fnir_at_least"] == found["fnir_at_most"] == [0, 0, 0.5, 0.5, 1]
    assert found["fpir_at_most"] == [1, 0.5, 0.5, 0, 0]


def test_the_cmc_of_each_group_that_has_one(searches):
    result = run("curve", searches, "--cmc", "--by", "site")
    assert result.stdout.splitlines()[1:] == ['"x",1,0.5,1,2', '"x",2,1,2,2']
    assert "No curve for site 'y': the log has no mated searches" in result.stderr


def test_a_missing_curve_says_why(searches):
    assert "no searches" in run("curve", WORKED_EXAMPLE, "--cmc").stderr
    result = run("curve", searches, "--transactions")
    assert (result.exit_code, "no verifications" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "options",
    ["--cmc --searches", "--max-attempts 1", "--rank 2", "--cmc --corners", "--points 1"],
)
def test_an_option_with_no_bearing_is_refused(options):
    assert run("curve", WORKED_EXAMPLE, *options.split()).exit_code == 2
