"""The files that the field exchanges. The ten scores have an EER of 20%: one of five each way."""

import gzip
import io
import pickle
import random

import numpy as np
import pytest
import xlsxwriter
from reading import read, refused
from scipy.io import savemat
from support import ROOT, analyze_json, run

from biotrial.schema import limits

CASES = ROOT / "tests" / "data" / "cases" / "files"
MATED, NON_MATED = [0.91, 0.85, 0.77, 0.45, 0.1], [0.12, 0.2, 0.31, 0.25, 0.6]
TRIALS = [(score, True) for score in MATED] + [(score, False) for score in NON_MATED]


def sides(got):
    assert not got.problems
    rows = list(zip(got["score"], got["mated"], strict=True))
    return tuple([score for score, said in rows if said == truth] for truth in ("yes", "no"))


def systems(got):
    found = {}
    for row in got.content:
        found.setdefault(row["score_scale"].split("/", 1)[1], ([], []))[
            row["mated"] == "no"
        ].append(row["score"])
    return found


def lines(template, labels=("nontarget", "target"), header=""):
    rows = (template.format(n=n, s=s, label=labels[m]) for n, (s, m) in enumerate(TRIALS))
    return header + "".join(row + "\n" for row in rows)


@pytest.mark.parametrize(
    "arguments",
    [
        "one-row_genuine.csv one-row_impostor.csv",
        "one-row_genuine.csv one-row_impostor.csv --format score-lists",
        "fta-zero_genuine.txt fta-zero_impostor.txt",
        "spaces-label-score.txt",
        "key-and-scores_scores.txt --key key-and-scores_trials.txt",
        "arrays_genuine.npy arrays_impostor.npy",
    ],
)
def test_the_cases_have_their_eer(arguments, monkeypatch, tmp_path):
    monkeypatch.chdir(CASES)
    figures = analyze_json(*arguments.split())
    assert (figures["counts"]["attempts"], figures["scores"]["eer"]["value"]) == (10, 0.2)
    for said in ("10 attempts added", "0 attempts added, 10 already stored"):
        assert said in run("import", tmp_path / "t.db", *arguments.split()).stdout


def test_the_case_with_a_header_and_spaces():
    assert read(CASES / "spaces-header.log", map={"score": "simScore"})["score"] == [900, 700, 100]


def test_the_case_of_a_matrix():
    got = read(CASES / "matrix.csv", format="matrix")
    assert sides(got) == ([0.9, 0.8, 0.7], [0.1, 0.2, 0.3, 0.1, 0.2, 0.1])
    assert analyze_json(CASES / "matrix.csv", "--format", "matrix")["scores"]["eer"]["value"] == 0
    with refused("--format matrix"):
        read(CASES / "matrix.csv")


@pytest.mark.parametrize(
    "write",
    [
        lambda scores: " ".join(map(str, scores)),
        lambda scores: "\t".join(map(str, scores)) + "\t\n",
        lambda scores: ",".join(map(str, scores)) + ",,\n",
        lambda scores: ";".join(map(str, scores)).replace(".", ","),
        lambda scores: str(scores),
        lambda scores: "".join(f"{round(score * 100)}%\n" for score in scores),
        lambda scores: "score\n" + "".join(f"{score}\n" for score in scores),
        lambda scores: "".join(f"a.png b{n}.png {score}\n" for n, score in enumerate(scores)),
        lambda scores: "id,score,note\n" + "".join(f"7,{score},x\n" for score in scores),
        lambda scores: ",0\n" + "".join(f"{n + 2},{score}\n" for n, score in enumerate(scores)),
        lambda scores: "".join(f'"{score}"\r\n' for score in scores),
    ],
)
def test_lists_as_people_save_them(saved, write):
    pair = saved(write(NON_MATED), "impostor.txt"), saved(write(MATED), "genuine.txt")
    assert sides(read(*pair)) == (MATED, NON_MATED)


def test_whole_numbers_in_one_row(saved):
    pair = saved("70,71,72,70\n", "genuine.csv"), saved("5,6,7,8,9\n", "impostor.csv")
    assert sides(read(*pair)) == ([70, 71, 72, 70], [5, 6, 7, 8, 9])


def test_an_id_never_stands_in_for_a_lost_score(saved):
    other = saved("0.1\n", "impostor.txt")
    for text in ("1 2 0.5\n3 4\n5 6 0.7\n", "1,2,0.5\n3,4,\n5,6,0.7\n"):
        got = read(saved(text, "genuine.txt"), other)
        assert (got["score"], [p.line for p in got.problems]) == ([0.5, 0.7, 0.1], [2])
    got = read(saved("A,A,p,0.5\nA,,x,p,0.5\nA,B,p,0.1\nB,,p,0.2\nB,B,p,0.9\n"), format="bob")
    assert [problem.line for problem in got.problems] == [2, 4]


def test_a_formulas_error_is_no_comment(saved):
    got = read(saved("# Run 1\n0.9\n#DIV/0!\n0.8\n", "genuine.txt"), saved("1\n", "impostor.txt"))
    assert got.faults == [(3, "score", "#DIV/0!")]


def test_a_bad_line_of_one_list_costs_the_other_nothing(saved):
    pair = saved("0.9\nx\n0.8\n", "genuine.txt"), saved("0.1\n0.2\n0.3\n", "impostor.txt")
    assert analyze_json(*pair, "--skip-bad")["counts"]["attempts"] == 5


def test_lists_find_their_partners_by_name(saved):
    names = ["genuine_a", "genuine_b", "impostor_a", "impostor_b"]
    got = read(*(saved(f"{n}\n", f"{name}.txt") for n, name in enumerate(names)))
    assert systems(got) == {"a": ([0], [2]), "b": ([1], [3])}


def test_labelled_halves_of_one_system_share_a_scale(saved):
    pair = saved("1 0.9\n1 0.8\n", "a_genuine.txt"), saved("0 0.1\n0 0.2\n", "a_impostor.txt")
    assert analyze_json(*pair)["scores"]["eer"]["value"] == 0


def test_a_matrix_of_whole_numbers_is_not_taken_for_bobs_columns(typed):
    with refused("--format matrix"):
        typed("90,10,20,5\n30,80,10,90\n20,10,70,4\n10,30,3,88\n")


def test_a_report_reads_a_key(tmp_path):
    files = CASES / "key-and-scores_scores.txt", "--key", CASES / "key-and-scores_trials.txt"
    assert run("report", *files, "-o", tmp_path / "r.html").exit_code == 0
    assert "20.0%" in (tmp_path / "r.html").read_text("utf-8")


def test_lists_of_one_name_in_two_folders_are_two_systems(tmp_path):
    def pair(folder):
        (tmp_path / folder).mkdir(parents=True)
        for name in ("genuine.txt", "impostor.txt"):
            (tmp_path / folder / name).write_text("1\n")
            yield tmp_path / folder / name

    assert {*read(*pair("a"), *pair("b"))["score_scale"]} == {"a", "b"}
    with refused("would be pooled"):
        read(*pair("c/out"), *pair("d/out"))


def test_several_matchers_side_by_side(saved):
    both = {"face": ([0.9, 0.8], [0.1]), "iris": ([70.5, 60.5], [7.5])}
    sheet = "face_genuine,face_impostor,iris genuine,iris impostor\n0.9,0.1,70.5,7.5\n0.8,,60.5,\n"
    assert systems(read(saved(sheet, "x.csv"))) == {f"x/{name}": both[name] for name in both}
    table = saved(
        "label,face,iris\ngenuine,0.9,70.5\ngenuine,0.8,60.5\nimpostor,0.1,7.5\n", "x.csv"
    )
    with refused("score=face,iris"):
        read(table)
    assert list(systems(read(table, map={"score": "face,iris"})).values()) == list(both.values())
    pair = saved("0.9 70.5\n0.8 60.5\n", "x_gen.txt"), saved("0.1 7.5\n0.1 7.5\n", "x_imp.txt")
    with refused(r"score=1,2.*score=all"):
        read(*pair)
    assert systems(read(*pair, map={"score": "1,2"}))["x/2"] == ([70.5, 60.5], [7.5, 7.5])
    assert sides(read(*pair, map={"score": "all"}))[0] == [0.9, 70.5, 0.8, 60.5]
    pair = saved("A,B\n0.9,70.5\n", "x_gen.csv"), saved("A,B\n0.1,7.5\n", "x_imp.csv")
    assert systems(read(*pair)) == {"x/A": ([0.9], [0.1]), "x/B": ([70.5], [7.5])}


@pytest.mark.parametrize(
    "text",
    [
        lines("{s} {label}"),
        lines("  spk{n}   utt{n} {s}  {label} "),
        lines("spk{n},utt{n},{label},{s}", ("Impostor", "Genuine")),
        lines("u{n} {label} {s}", ("spoof", "bonafide"), "utt key score\n"),
        lines("u{n}\t{label}\t{s}", ("spoof", "genuine"), "# made by run.sh\n"),
        lines("u{n} {label} {s}").replace(".", ","),
        lines("{label} {s}", "01", "label score\n"),
        "genuine,impostor\n" + "".join(f"{a},{b}\n" for a, b in zip(MATED, NON_MATED, strict=True)),
    ],
)
def test_labelled_scores_in_any_layout(typed, text):
    assert sides(typed(text)) == (MATED, NON_MATED)


def test_spoofs_beside_non_targets_are_attacks(typed):
    got = typed("bonafide target 2.5\nbonafide nontarget -1.5\nA07 spoof 1.5\n")
    assert (got["mated"], got["attack"]) == (["yes", "no", None], [None, None, "spoof"])


@pytest.mark.parametrize(
    ("scores", "key"),
    [
        (lines("{s} a{n}.wav a0.wav"), lines("{label} a{n}.wav a0.wav", "01")),
        (lines("u{n} m{n} {s}"), lines("m{n} u{n} {label}", ("imp", "tgt"))),
        (lines("u{n} {s}"), lines("LA_1 u{n} - A01 {label}", ("spoof", "bonafide"))),
        (lines("7 {n} {s}"), lines("7 {n} {label}")),
        (
            lines("1\tseg{n}\ta\t{s}", header="modelid\tsegmentid\tside\tLLR\n"),
            lines("1\tseg{n}\ta\t{label}\tf", header="modelid\tsegmentid\tside\ttargettype\tsex\n"),
        ),
    ],
    ids=["voxceleb", "swapped", "asvspoof", "numbers", "nist"],
)
def test_keys_of_the_field_in_any_order(saved, small_chunks, scores, key):
    rows = key.splitlines(keepends=True)
    header, rows = rows[:-10], rows[-10:]
    random.Random(1).shuffle(rows)
    got = read(saved(scores, "scores"), key=str(saved("".join(header + rows), "key")))
    assert sides(got) == (MATED, NON_MATED)
    assert not header or got["sex"] == ["f"] * 10


def test_scores_with_no_ids_line_up_with_their_key(saved):
    key = str(saved(lines("{label} a{n} b{n}", "01"), "key"))
    assert sides(read(saved(lines("{s}"), "scores"), key=key)) == (MATED, NON_MATED)
    with refused("11 scores must line up with the 10 trials"):
        read(saved(lines("{s}") + "0.5\n", "scores"), key=key)
    with refused("shares no ids"):
        read(saved(lines("a{n}.wav {s}"), "scores"), key=key)


def test_ids_that_do_not_pair_off_are_named(saved):
    scores = saved("a x 0.1\na y 0.2\nb x 0.3\nb x 0.4\nb y 0.5\nc x 0.6\n", "scores")
    key = "a x target\nb x nontarget\nb y target\nb y nontarget\nc y target\nc x nontarget\n"
    got = read(scores, key=str(saved(key, "key")))
    assert sorted((p.value, p.message[11:]) for p in got.problems) == [
        ("a y", "is not in key"),
        *[("b x", "has more than one score")] * 2,
        ("b y", "has two labels in key"),
        ("c y", "has no score (in key)"),
    ]
    assert (got["score"], got["mated"]) == ([0.1, 0.6], ["yes", "no"])


@pytest.mark.parametrize("seed", range(20))
def test_a_join_agrees_with_a_dictionary(saved, seed):
    chance = random.Random(seed)
    pairs = [(f"m{a}", f"u{b}") for a in range(3) for b in range(6)]
    truth = {pair: chance.random() < 0.5 for pair in chance.sample(pairs, 15)}
    scores = {pair: n + 0.5 for n, pair in enumerate(chance.sample(pairs, 15))}
    key = "".join(f"{a} {b} {'non' * (not mated)}target\n" for (a, b), mated in truth.items())
    text = "".join(f"{a} {b} {score}\n" for (a, b), score in scores.items())
    got = read(saved(text, "scores"), key=str(saved(key, "key")))
    assert {row["score"]: row["mated"] == "yes" for row in got.rows} == {
        score: truth[pair] for pair, score in scores.items() if pair in truth
    }
    assert {
        tuple(problem.value.split()) for problem in got.problems
    } == truth.keys() ^ scores.keys()


@pytest.mark.parametrize(
    "text",
    [
        "0.9 0.1\n0.3   0.8\n",
        "0,9;0,1;\n0,3;0,8;\n",
        "Scores\n\n0.9,0.1\n,\n0.3,0.8\n",
        "0,1\n0.9,0.1\n0.3,0.8\n",
        ",0,1\n0,0.9,0.1\n1,0.3,0.8\n",
        "\tA\tB\nA\t0.9\t0.1\nB\t0.3\t0.8\n",
        '"A" "B"\n"A" 0.9 0.1\n"B" 0.3 0.8\n',
        "probe,B,A\nA,0.1,0.9\nB,0.8,0.3\n",
        "probe,102,101\n101,0.1,0.9\n102,0.8,0.3\n",
        ",A,B,C\nA,0.9,0.1,n/a\nB,0.3,0.8,-\nTotal,1.2,0.9,0\n",
        "A,0.9,0.1\nB,0.3,0.8\n",
        "A,B\n90%,10%\n30%,80%\n",
    ],
)
def test_a_matrix_in_any_layout(typed, text):
    assert sides(typed(text, format="matrix")) == ([0.9, 0.8], [0.1, 0.3])


def test_a_matrixs_labels_name_people_and_its_blanks_are_no_failures(typed):
    got = typed(",A,B\nA,0.9,\nA,nan,0.2\nC,0.3,0.4\n", format="matrix")
    assert (got["subject"], got["claimed"]) == (list("AAACC"), list("AABAB"))
    assert got["acquisition"].count("failed") == 1


def test_samples_compared_with_each_other_count_once(typed, saved):
    rows = ["1,0.8,0.1", "0.8,1,0.2", "0.1,0.2,1"]
    with refused("with itself"):
        typed("\n".join(rows), format="matrix")
    text = ",A,A,B\n" + "".join(f"{name},{row}\n" for name, row in zip("AAB", rows, strict=True))
    assert sides(typed(text, format="matrix")) == ([0.8], [0.1, 0.2])
    half = "0.9,0.1,0.2\n0,0.8,0.3\n0,0,0.7\n"
    assert sides(typed(half, format="matrix")) == ([0.9, 0.8, 0.7], [0.1, 0.2, 0.3])
    key = saved("p A target\np B nontarget\nq A nontarget\nq B nontarget\n", "key")
    got = typed(",A,B\np,0.9,0.1\nq,0.2,0.3\n", format="matrix", key=str(key))
    assert sides(got) == ([0.9], [0.1, 0.2, 0.3])


def test_a_matrix_and_lists_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheets = {"m": [[0.9, 0.1], [0.3, 0.8]], "l": [["Genuine", "Impostor"], [5, 2], [None, 3]]}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    got = read(tmp_path / "a.xlsx", format="matrix", sheets=["m"])
    assert sides(got) == ([0.9, 0.8], [0.1, 0.3])
    assert sides(read(tmp_path / "a.xlsx", sheets=["l"])) == ([5], [2, 3])


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [
        ((CASES / "spaces-label-score.txt").read_text(), "bob", "labels or scores where"),
        ((CASES / "spaces-label-score.txt").read_text(), "bob-search", "labels or scores where"),
        ((CASES / "spaces-header.log").read_text(), "bob", "no line whose claimed|not in bob's"),
        ((CASES / "matrix.csv").read_text(), "labelled-scores", "not labelled scores"),
        ((CASES / "no-header.csv").read_text(), "matrix", "not a matrix"),
        ((CASES / "key-and-scores_scores.txt").read_text(), "matrix", "not a matrix|diagonal"),
        ("0.1,0.2,0.3\n0.4,0.5\n0.6,0.7,0.8\n", "matrix", "line 2"),
        ("0.1,0.2,0.3\n0.4,0.5,0.6\n", "matrix", "diagonal"),
        (",A,B\np,0.1,0.2\nq,0.4,0.5\n", "matrix", "none of its scores is mated"),
        ((CASES / "arrays_genuine.npy").read_bytes(), "csv", "it is npy"),
        ("subject,score\nA,1\n", "jsonl", "not JSON Lines"),
    ],
)
def test_a_forced_format_must_fit(typed, text, format, cause):
    with refused(cause):
        typed(text, format=format)


def test_labelled_files_are_no_lists(saved):
    path = saved(lines("{label} {s}"))
    with refused("labels of their own"):
        read(path, path, format="score-lists")


def packed(kind, **arrays):
    out = io.BytesIO()
    savemat(out, arrays, do_compression=True) if kind == "mat" else np.savez(out, **arrays)
    return out.getvalue()


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


@pytest.mark.parametrize("kind", ["npz", "mat"])
def test_named_arrays(typed, kind):
    scores, labels = zip(*TRIALS, strict=True)
    got = typed(packed(kind, gen_scores=np.float32(MATED[:4]), imp_scores=NON_MATED, eer=0.2))
    assert sides(got) == (MATED[:4], NON_MATED)
    assert sides(typed(packed(kind, scores=scores, labels=labels))) == (MATED, NON_MATED)
    unnamed = packed(kind, g=MATED, i=NON_MATED)
    with refused("genuine=COLUMN"):
        typed(unnamed)
    assert sides(typed(unnamed, map={"genuine": "g", "impostor": "i"})) == (MATED, NON_MATED)
    with refused("differ in length"):
        typed(packed(kind, scores=scores[1:], labels=labels))
    square = packed(kind, S=[[0.9, 0.1], [0.3, 0.8]])
    assert sides(typed(square, format="matrix")) == ([0.9, 0.8], [0.1, 0.3])
    got = typed(packed(kind, genuine=[0.9, np.nan], impostor=[0.1, 0.2, 0.3]))
    assert got["acquisition"].count("failed") == 1


def test_other_shapes_of_array(typed, saved):
    assert sides(typed(packed("mat", r={"genuine": MATED, "impostor": NON_MATED})))[0] == MATED
    assert sides(typed(npy([(mated, score) for score, mated in TRIALS]))) == (MATED, NON_MATED)
    pair = saved(gzip.compress(npy([MATED])), "gen.npy.gz"), saved(npy([[7], [8]]), "imp.npy")
    assert sides(read(*pair)) == (MATED, [7, 8])
    scores, labels = zip(*TRIALS, strict=True)
    assert sides(typed(npy(scores), key=str(saved(npy(labels), "y.npy")))) == (MATED, NON_MATED)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(np.array([Trap()])), "never loaded"),
        (packed("npz", genuine=np.array([Trap()])), "never loaded"),
        (pickle.dumps(Trap()), "never loaded"),
        (npy(MATED)[:-9], "cannot be read as .npy"),
        (packed("mat", genuine=MATED)[:150], "cannot be read as .mat"),
        (b"MATLAB 7.3 MAT-file" + bytes(600), "-v7"),
        (npy([1.0]).replace(b"(1,), }" + b" " * 11, b"(900000000000,), }"), "the limit is"),
        (npy([]), "no attempts|no list"),
        (random.Random(1).randbytes(999), "binary file"),
        (np.array(MATED * 9).tobytes(), "binary file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_binary_files_are_refused_for_what_they_are(typed, content, cause):
    with refused(cause) as refusal:
        typed(content)
    assert "--encoding" not in str(refusal.value)


def test_arrays_may_not_unpack_without_limit(typed, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 1000)
    out = io.BytesIO()
    np.savez_compressed(out, genuine=np.zeros(10**6))
    for content in (out.getvalue(), packed("mat", genuine=np.zeros(10**6))):
        with refused("500 times"):
            typed(content)
