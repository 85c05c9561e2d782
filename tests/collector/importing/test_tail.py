"""A log that is followed by its tail gives the trial that reading it whole each time gives."""

import json
import random
from datetime import datetime, timedelta

import pytest
from support import open_or_create

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.importing import follow, tail
from biotrial.collector.importing.follow import Follower

OPTIONS = ReadOptions(timezone="Europe/London")
STATE = (
    "SELECT * FROM attempt_log",
    "SELECT key, caveats FROM transactions",
    "SELECT name, digest, size, added, series, series_length, series_sample FROM sources",
    "SELECT line, problem, text FROM skipped_rows",
    "SELECT code, number FROM remarks",
)


def moment(row, start="2026-05-30", step=1800):
    return datetime.fromisoformat(start) + timedelta(seconds=row * step)


def score(draw):
    """Now and then it is a bad one, or a failure."""
    return draw.choices([f"0.{draw.randrange(10, 99)}", "oops", "FTA"], [95, 3, 2])[0]


def numbered(draw, row):
    return f"T{row // 3},{row % 3 + 1},P{row // 3 % 7},{score(draw)}"


def unnumbered(draw, row):
    """Some transactions are taken up again much later."""
    return f"{draw.randrange(row + 1) if draw.random() < 0.05 else row // 2},0.{row % 2 + 1}"


def typed(draw, row):
    return f"{row // 3},1,P{row % 7},{score(draw)}" if row % 3 == 0 else f",{row % 3 + 1},,0.5"


def day_first(draw, row):
    """Only some of the middle rows show that the day comes first."""
    start = "2026-05-11" if row < 100 else "2026-06-01"
    return f"{moment(row, start):%d/%m/%Y %H:%M};P{row % 7};0,{draw.randrange(999):03}"


def clocks_go_back(draw, row):
    at = moment(row - 15 * (row >= 150), "2026-10-24 16:00", 240)
    return f"{at:%Y-%m-%d %H:%M},{score(draw)}"


def punches(draw, row):
    """With repeats of recent and of early lines, an unknown method and a reset clock."""
    row = draw.choices([row, row - 1, draw.randrange(row + 1)], [90, 6, 4])[0]
    at = moment(row, "2000-01-01") if 200 <= row < 204 else moment(row)
    return f"{row % 9 + 1}\t{at}\t1\t0\t{77 if row % 11 == 0 else 1}\t0"


def objects(draw, row):
    rare = {"lane": "B"} if row % 60 == 0 else {}
    return json.dumps({"transaction": f"T{row}", "score": round(draw.random(), 2), **rare})


LOGS = {
    "numbered": ("transaction,attempt,subject,score", numbered),
    "unnumbered": ("transaction,score", unnumbered),
    "typed": ("transaction,attempt,subject,score", typed),
    "placed": ("subject,score", lambda draw, row: f"P{row % 2},{score(draw)}"),
    "same times": ("time,decision", lambda _, row: f"{moment(row // 3)},match"),
    "day first": ("time;subject;score", day_first),
    "clocks go back": ("time,score", clocks_go_back),
    "punches": (None, punches),
    "objects": (None, objects),
}


@pytest.fixture(autouse=True)
def short_excerpts(monkeypatch):
    monkeypatch.setattr(tail, "HEAD", 128)
    monkeypatch.setattr(tail, "END", 256)


@pytest.fixture
def whole_reads(monkeypatch):
    found, take = [], Follower._take_whole

    def counted(self, *arguments, **options):
        found.append(self)
        return take(self, *arguments, **options)

    monkeypatch.setattr(Follower, "_take_whole", counted)
    return found


def state(database):
    return [sorted(database.execute(query), key=repr) for query in STATE]


def added(follower):
    return sum(news.stored.added for news in follower.poll())


@pytest.mark.parametrize(
    ("kind", "encoding"), [*((kind, "utf-8") for kind in LOGS), ("numbered", "utf-16")]
)
def test_tails_store_what_whole_reads_do(tmp_path, whole_reads, kind, encoding):
    draw, log, (header, line) = random.Random(0), tmp_path / "log.txt", LOGS[kind]
    lines = [header] * bool(header) + [line(draw, row) for row in range(260)]
    content = "".join(f"{each}\r\n" for each in lines).encode(encoding)
    cuts = sorted(draw.sample(range(len(content) * 2 // 5, len(content), 2), 24))
    with open_or_create(tmp_path / "a") as ours, open_or_create(tmp_path / "b") as theirs:
        follower = Follower(ours, [log], OPTIONS, skip_bad=True)
        for cut in [*cuts, None]:
            log.write_bytes(content[: cut and cut - cut % 2])
            restarted = Follower(theirs, [log], OPTIONS, skip_bad=True)
            assert added(follower) == added(restarted)
            assert state(ours) == state(theirs)
        assert ours.value("SELECT count(*) FROM attempts") > 200
    assert sum(each is follower for each in whole_reads) < 16


@pytest.fixture
def followed(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("transaction,score\n" + "".join(f"T{row},0.5\n" for row in range(200)))
    with open_or_create(tmp_path / "trial") as database:
        follower = Follower(database, [log], OPTIONS)
        assert added(follower) == 200
        yield follower, log


def test_plain_rows_never_need_the_whole_log(followed, whole_reads):
    follower, log = followed
    for row in range(200, 260):
        log.write_text(f"{log.read_text()}T{row},0.25\n")
        assert added(follower) == 1
    assert not whole_reads


def test_a_last_line_with_no_break_is_taken_once_the_log_is_still(followed, monkeypatch):
    follower, log = followed
    log.write_text(f"{log.read_text()}T200,0.25")
    assert added(follower) == 0
    monkeypatch.setitem(follow.STILL_SECONDS, "grown", 0)
    assert added(follower) == 1


@pytest.mark.parametrize("row", [0, 100, 199])
def test_an_edit_to_an_earlier_row_is_reported(followed, row):
    follower, log = followed
    log.write_text(log.read_text().replace(f"T{row},0.5", f"T{row},0.75") + "T200,0.5\n")
    (news,) = follower.poll()
    assert "is already stored with" in str(news)


def test_a_bad_new_row_is_reported_on_its_own_line(followed):
    follower, log = followed
    log.write_text(f"{log.read_text()}T200,oops\n")
    (news,) = follower.poll()
    assert "line 202" in str(news)
