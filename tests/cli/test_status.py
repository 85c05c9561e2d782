from support import run

from biotrial import api
from biotrial.collector.session import status, work_sums


def fleet(tmp_path, devices=60):
    """A and B are enrolled nowhere. A has matched on every device, and B on the first alone."""
    rows = [f"D{n:02},A,A,match" for n in range(devices)] + ["D00,B,B,match"]
    rows += [f"D00,,N{n},match" for n in range(100)]
    (log := tmp_path / "log.csv").write_text("\n".join(["device,subject,claimed,decision", *rows]))
    api.import_files(trial := tmp_path / "trial.db", log)
    return trial


def test_many_devices_are_summed_up_unless_all_are_asked_for(tmp_path):
    trial = fleet(tmp_path)
    shown = " ".join(run("status", trial).output.split())
    assert "leaves out 10 devices" in shown
    assert "61 120 50%" in shown
    assert "D09 and 50 more: enrolment" in shown
    assert "D59" not in shown
    assert "D59" in run("status", trial, "--all").output


def test_people_are_summed_in_parts_and_those_only_claimed_take_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr(status, "MOST_CELLS", 2 * 2 * 3)
    monkeypatch.setattr(work_sums, "CELLS_AT_ONCE", 1)
    found = api.status(fleet(tmp_path, devices=2))
    assert {debt.subject: debt.owes for debt in found.owing} == {
        "A": {"D00": {"enrolment": 1}, "D01": {"enrolment": 1}},
        "B": {"D00": {"enrolment": 1}, "D01": {"enrolment": 1, "mated": 1}},
    }
    assert [(w.done, w.planned) for w in found.work] == [(0, 2), (2, 2), (0, 2), (1, 2)]
