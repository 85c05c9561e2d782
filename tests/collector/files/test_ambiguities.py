"""Files that can be read in two ways. Each is read rightly, or refused with a way that is right."""

import io

import numpy as np
import pytest
from reading import read, refused

MATED, NON_MATED = [91, 85, 77, 45, 10], [12, 20, 31, 25, 60]
SIDES = MATED, NON_MATED
TRIALS = [(score, 1) for score in MATED] + [(score, 0) for score in NON_MATED]


def sides(got):
    assert not got.problems
    rows = [row for row in got.rows if "score" in row]
    return tuple([row["score"] for row in rows if row["mated"] == said] for said in ("yes", "no"))


def failures(got):
    return got["acquisition"].count("failed")


def text(rows, mark=" "):
    return "".join(mark.join(map(str, row)) + "\n" for row in rows)


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


@pytest.fixture
def pair(saved):
    def write(line, header=""):
        return [
            saved(header + "".join(line(n, s) + "\n" for n, s in enumerate(scores)), name)
            for name, scores in zip(("genuine.csv", "impostor.csv"), SIDES, strict=True)
        ]

    return write


@pytest.mark.parametrize("header", ["", ",0\n", "index,score\n"])
def test_a_row_number_and_a_whole_score_are_no_decimal(pair, header):
    assert sides(read(*pair(lambda n, s: f"{n},{s}", header))) == SIDES


def test_a_row_number_is_never_the_score(pair):
    assert sides(read(*pair(lambda n, s: f"{n}, {s}"))) == SIDES
    with refused("only the numbers of its rows"):
        read(*pair(lambda n, s: f"{n},"))


def test_an_id_and_a_whole_score_are_asked_about(pair):
    files = pair(lambda n, s: f"{7 + n % 2},{s}")
    with refused("'7,91' could be one number or two.*--decimal comma.*--map score=2"):
        read(*files)
    assert sides(read(*files, map={"score": "2"})) == sides(read(*files, decimal="point")) == SIDES
    assert sides(read(*files, decimal="comma"))[0] == [7.91, 8.85, 7.77, 8.45, 7.1]


def test_a_row_number_after_the_score_is_not_the_score(pair):
    files = pair(lambda n, s: f"{s} {n}")
    with refused("2 columns of scores"):
        read(*files)
    assert sides(read(*files, map={"score": "1"})) == SIDES


def test_decimal_commas_beside_a_key_are_not_two_columns(saved):
    key = str(saved("1\n0\n1\n", "key"))
    assert sides(read(saved("0,5\n0,45\n0,625\n"), key=key)) == ([0.5, 0.625], [0.45])


def test_the_header_that_pandas_gives_a_series_is_asked_about(pair, saved):
    files = pair(lambda n, s: f"{s}", "0\n")
    with refused("add --header; if not, --no-header"):
        read(*files)
    assert sides(read(*files, header=True)) == SIDES
    assert sides(read(*files, header=False)) == ([0, *MATED], [0, *NON_MATED])
    assert sides(read(saved("5\n6\n", "genuine.csv"), files[1]))[1] == [0, *NON_MATED]
    scores, key = saved("0\n0.9\n0.2\n", "s.csv"), str(saved("0\n1\n0\n", "y.csv"))
    with refused("--header"):
        read(scores, key=key)
    assert sides(read(scores, key=key, header=True)) == ([0.9], [0.2])


SAMPLES = np.array(
    [[1, 0.8, 0.1, 0.2], [0.7, 1, 0.3, 0.1], [0.2, 0.4, 1, 0.6], [0.3, 0.2, 0.5, 1]], float
)


def labelled(labels, scores):
    return text([["", *labels], *([a, *row] for a, row in zip(labels, scores, strict=True))], ",")


@pytest.mark.parametrize("diagonal", [1, 0, np.nan, [0.99, 0.9, 0.95, 0.85]])
def test_a_sample_against_itself_is_no_mate_in_a_lopsided_matrix(typed, saved, diagonal):
    scores = SAMPLES.copy()
    np.fill_diagonal(scores, diagonal)
    got = typed(labelled("AABB", scores), format="matrix")
    assert (sides(got)[0], len(got.rows)) == ([0.8, 0.7, 0.6, 0.5], 12)
    with refused("with itself"):
        typed(labelled(["a_1", "a_2", "b_1", "b_2"], scores), format="matrix")


def test_samples_with_no_people_need_a_key(typed, saved):
    with refused("with itself.*--key.$"):
        typed(npy(SAMPLES), format="matrix")
    with refused("with itself"):
        typed(",C,A,B\nA,0.2,1,0.1\nB,0.3,0.4,1\nC,1,0.1,0.2\n", format="matrix")
    features = np.random.default_rng(1).normal(size=(6, 50))
    with refused("with itself.*--set diagonal=mated"):
        typed(npy(features @ features.T), format="matrix")
    got = typed(npy(SAMPLES), format="matrix", set={"diagonal": "mated"})
    assert sides(got)[0] == [1] * 4
    trials = [(a, b, int(a + b in "pqp rsr")) for a in "pqrs" for b in "pqrs" if a != b]
    got = typed(labelled("pqrs", SAMPLES), format="matrix", key=str(saved(text(trials), "key")))
    assert sides(got)[0] == [0.8, 0.7, 0.6, 0.5]


def test_two_sessions_of_the_same_people_keep_their_diagonal(typed):
    scores = SAMPLES.copy()
    np.fill_diagonal(scores, [0.6, 0.9, 0.7, 0.4])
    assert len(sides(typed(labelled("AABB", scores), format="matrix"))[0]) == 8


@pytest.mark.parametrize("corner", ["0", "nan", "0.0"])
def test_numpys_corner_is_no_score(typed, corner):
    got = typed(f"{corner},12,11\n11,0.1,0.9\n12,0.8,0.3\n", format="matrix")
    assert sides(got) == ([0.9, 0.8], [0.1, 0.3])


def test_a_half_filled_with_minus_one_is_unused(typed):
    got = typed("0.9,0.1,0.2\n-1,0.8,0.3\n-1,-1,0.7\n", format="matrix")
    assert sides(got) == ([0.9, 0.8, 0.7], [0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ("mated,score\n1,9\n1,-1.000\n0,2\n0,3\n", None),
        ("1 9\n1 -1\n0 2\n0 3\n", None),
        ("genuine,impostor\n9,2\n-1,3\n", None),
        ("9,2\n3,-1\n", "matrix"),
        (npy([[9, 2], [3, -1]]), "matrix"),
    ],
    ids=["table", "labelled", "side by side", "matrix", "array"],
)
def test_a_lone_minus_one_is_asked_about(typed, content, format):
    with refused("add --map score:-1=FTA; if it is a real score, --map score:-1=-1"):
        typed(content, format=format)
    got = typed(content, format=format, map={"score:-1": "FTA"})
    assert (sides(got), failures(got)) == (([9], [2, 3]), 1)
    assert sides(typed(content, format=format, map={"score:-1": "-1"})) == ([9, -1], [2, 3])


def test_minus_one_among_other_negative_scores_is_a_score(typed):
    assert sides(typed("1 9\n1 -1\n0 2\n0 3\n0 -0.5\n")) == ([9, -1], [2, 3, -0.5])


@pytest.mark.parametrize("map", [{}, {"acquisition": "returnCode"}])
@pytest.mark.parametrize("stand_in", ["-1", "0"])
def test_a_return_code_marks_a_failure(saved, map, stand_in):
    rows = [("a", "x", 0.9, 0, 1), ("b", "y", stand_in, 4, 1), ("c", "z", 0, 0, 0)]
    header = "enrollTempl verifTempl simScore returnCode"
    key = str(saved(text((a, b, y) for a, b, *_, y in rows), "key"))
    keyed = read(saved(f"{header}\n" + text(row[:4] for row in rows)), key=key, map=map)
    whole = read(saved(f"{header} mated\n" + text(rows)), map={"score": "simScore", **map})
    for got in (keyed, whole):
        assert (sides(got), failures(got)) == (([0.9], [0]), 1)


def test_a_return_code_beside_a_decision_is_a_factor(typed):
    got = typed("score,decision,returnCode\n0,non-match,1\n")
    assert (got["score"], got["returnCode"]) == ([0], ["1"])


def test_nan_that_pads_the_shorter_list_is_no_failure(typed):
    padded = "genuine,impostor\n9,1\n8,2\nNaN,3\nNaN,4\n"
    assert len(typed(padded).rows) == 6
    assert failures(typed(padded, map={"score:nan": "FTA"})) == 2
    assert failures(typed("genuine,impostor\n9,1\nNaN,2\n,3\n")) == 1
    with refused("may be padding"):
        typed("genuine,impostor\nNaN,1\n8,2\nNaN,3\n")


def test_a_row_for_each_candidate_is_no_log_of_attempts(typed):
    rows = [(probe, rank, f"G{rank}", 1 - rank / 4) for probe in "pq" for rank in (1, 2, 3)]
    with refused("one candidate of a search"):
        typed("probe rank gallery score\n" + text(rows))
    assert len(typed("rank,score\n1,0.9\n1,0.8\n2,0.4\n1,0.7\n").rows) == 4


@pytest.mark.parametrize("write", [lambda values: text(zip(values)), npy])
@pytest.mark.parametrize("format", [None, "score-lists"])
def test_a_file_of_labels_is_a_key(saved, write, format):
    scores, labels = (
        saved(write(v), n) for v, n in zip(zip(*TRIALS, strict=True), "sy", strict=True)
    )
    for files in ((scores, labels), (labels, scores)):
        with refused("y holds labels.*--key"):
            read(*files, format=format)
    assert sides(read(scores, key=str(labels))) == SIDES


def test_a_row_of_labels_above_a_row_of_scores(typed):
    assert sides(typed(npy(np.array(TRIALS * 200).T[::-1]))) == (MATED * 200, NON_MATED * 200)


def test_two_columns_of_labels_are_asked_about(saved):
    scores = saved("a 0.9\nb 0.8\nc 0.1\n")
    key = str(saved("a bonafide target\nb bonafide nontarget\nc spoof spoof\n", "key"))
    with refused("could be the truth.*--map mated=COLUMN"):
        read(scores, key=key)
    assert sides(read(scores, key=key, map={"mated": "2"})) == ([0.9, 0.8], [0.1])


def test_ids_that_fit_either_way_round_are_asked_about(saved):
    scores = saved("1 1 0.1\n1 2 0.9\n2 1 0.2\n2 2 0.3\n")
    key = str(saved("1 1 imp\n2 1 tgt\n1 2 imp\n2 2 imp\n", "key"))
    with refused("--map join=1,2; if not, --map join=2,1"):
        read(scores, key=key)
    assert sides(read(scores, key=key, map={"join": "2,1"}))[0] == [0.9]
    assert sides(read(scores, key=key, map={"join": "1,2"}))[0] == [0.2]
    key = str(saved("1 1 tgt\n2 1 imp\n1 2 imp\n2 2 tgt\n", "key"))
    assert sides(read(scores, key=key))[0] == [0.1, 0.3]


def test_a_log_is_not_told_that_it_is_a_matrix(typed):
    with refused("--format.$"):
        typed("major,minor,time,serial\n5,75,2026-06-01T09:00:00Z,1\n")


def test_a_status_of_0_and_1_is_asked_about(typed):
    log = "subject,{}\nA,0\nB,1\n"
    with refused("--map result=status.*--set decision=match"):
        typed(log.format("status"))
    both = ["non-match", "match"]
    assert typed(log.format("status"), map={"result": "status"})["decision"] == both
    assert typed(log.format("status"), set={"decision": "match"})["decision"] == ["match"] * 2
    for header in ("result", "success", "pass/fail"):
        assert typed(log.format(header))["decision"] == both


@pytest.mark.parametrize("sign", [1, -1])
def test_an_unlabelled_diagonal_far_from_the_rest_is_asked_about(typed, sign):
    scores = SAMPLES * 100
    np.fill_diagonal(scores, [480, 350, 520, 410])
    for content in (npy(scores * sign), labelled("0123", scores * sign)):
        with refused("stands far apart.*--set diagonal=mated"):
            typed(content, format="matrix")
    told = typed(npy(scores), format="matrix", set={"diagonal": "mated"})
    named = typed(labelled("ABCD", scores), format="matrix")
    assert sides(told)[0] == sides(named)[0] == [480, 350, 520, 410]


def test_a_diagonal_that_only_just_wins_is_mated(typed):
    scores = SAMPLES.copy()
    np.fill_diagonal(scores, [0.9, 0.85, 0.7, 0.95])
    assert sides(typed(npy(scores), format="matrix"))[0] == [0.9, 0.85, 0.7, 0.95]


def test_full_width_digits_make_no_other_person(typed):
    wide = "P\uff12"
    with refused("differ only in the form"):
        typed(f",P1,P2\nP1,0.9,0.1\n{wide},0.2,0.8\n", format="matrix")
    with refused("differ only in the form"):
        typed(f"P1 P1 a 0.9\nP2 {wide} b 0.8\nP1 P2 c 0.1\n")
    log = typed(f"subject,claimed,decision\nP2,{wide},match\n")
    assert any("read as different people" in note for note in log.notes)
