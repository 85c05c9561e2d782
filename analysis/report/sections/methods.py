"""How the figures were reached, and how to reach them again."""

import shlex
from collections.abc import Iterator

from biotrial.analysis.report.document import Block, Cell, Facts, Paragraph
from biotrial.analysis.report.sections import attacks, offline, setting
from biotrial.analysis.report.study import Study
from biotrial.schema.advice import Command, Option, on_the_command_line
from biotrial.schema.version import version

BOUNDS = (
    "A verdict rests on a one-sided bound: a figure that the true one is unlikely to be worse "
    "than, at the confidence shown. The records may happen to include none of the few people for "
    "whom a system fails, so the bound allows for such people having been missed. It can "
    "therefore lie beyond the end of the interval."
)


def methods(study: Study) -> Iterator[Block]:
    yield Paragraph(_counting(study), lead="Counting.")
    yield Paragraph(_intervals(study), lead="Intervals.")
    if any(each.judge == "bound" for each in study.analysis.requirements):
        yield Paragraph(BOUNDS, lead="Bounds.")
    yield from offline.method(study)
    if study.analysis.pad.presentations:
        yield Paragraph(attacks.METHOD, lead="Attack detection.")
    if study.operations:
        yield Paragraph(
            "Each device's rejections, failed captures, use of cards or PINs, times and scores are "
            "compared with its own earlier level, or with similar devices while it is new. "
            "The differences are added up as people come, and an alert is raised once their total "
            "is too large to put down to chance. A small change therefore takes longer to show "
            "than a large one, and a few alerts are false alarms.",
            lead="Alerts.",
        )
    yield Paragraph(_privacy(study), lead="Privacy.")


def _privacy(study: Study) -> str:
    smallest = study.options.min_group
    pooled = f"Groups of fewer than {smallest} people are shown together. " * (smallest > 1)
    if study.options.identifiers:
        return pooled + "This report may name people. It quotes the diary and all reasons in full."
    return pooled + (
        "No person is identified, and diary entries are counted but not quoted. A reason for "
        f"a correction or an exclusion is quoted only if it was given for {max(smallest, 2)} or "
        "more people and holds no name known to the records. Such names are also taken out of "
        "the changes of plan. The rest of the plan's text is as its authors wrote it."
    )


def _counting(study: Study) -> str:
    text = (
        "The measures follow the definitions of ISO/IEC 19795. The rates of transactions are "
        "counted directly, and not worked out from the rates of attempts. A transaction counts as "
        "rejected if it gave no usable sample, was abandoned, ran out of time or ended in a fault. "
        "Attacks and excluded records are left out of these rates. A figure that the records "
        "cannot support is called not measurable, never 0%."
    )
    if study.operations:
        return text + " A transaction belongs to the period, day and hour in which it started."
    return text + (
        " To see what another policy would give, the attempts are judged again in order. A score "
        "equal to the threshold matches. If the answer would depend on an attempt that never took "
        "place, the transaction is undetermined, and the rate is given as a range."
    )


def _intervals(study: Study) -> str:
    confidence = study.analysis.confidence
    level = f"{confidence.level * 100:g}%"
    text = (
        f"A two-sided {level} interval shows where the true rate, among all people like those "
        "in the records, is likely to lie."
        if confidence.sides == 2
        else f"Each end of a range is a one-sided {level} bound on the true rate."
    )
    text += " Some people fail more often than others, so repeats by one person say less than "
    text += "the same number of tries by different people. "
    text += (
        "The intervals allow for this by a nested bootstrap, which resamples people first."
        if confidence.method == "bootstrap"
        else "The intervals allow for this: they are Clopper–Pearson, on an effective sample size."
    )
    return text + (
        " Where the records do not say who took part, the intervals cannot allow for it, and may "
        "be too narrow. Intervals cover only chance. Other kinds of people, places or settings "
        "may give other results."
    )


def short_digests(study: Study) -> list[str]:
    return [f"records {study.digest[:12]}", f"plan {study.analysis.audit.plan_digest[:12]}"]


def reproduction(study: Study) -> Iterator[Block]:
    confidence, plan = study.analysis.confidence, study.dataset.plan
    seeds = ["The analysis uses no random numbers."]
    if confidence.method == "bootstrap":
        seeds = [
            f"The bootstrap has seed {confidence.seed}, with {confidence.replicates:,} replicates."
        ]
    if "schedule" in plan.model_fields_set:
        seeds.append(f"The plan's schedule has seed {plan.schedule.seed}.")
    options = [*(Option("where", each) for each in study.conditions()), *study.arguments]
    quoted = (
        Option(o.name, shlex.quote(o.value)) if isinstance(o.value, str) else o for o in options
    )
    start = on_the_command_line(Command("report", "SOURCE -o FILE")).strip("`")
    command = " ".join([start, *map(on_the_command_line, quoted)])
    about_digest = "It is the same whatever the order of the records or the name of their file."
    about_plan = "It covers the plan's settings and the requirements judged, but not their layout."
    about_command = "SOURCE is the trial or log that has the digest of records below."
    if "WITHHELD" in command:
        about_command += " WITHHELD stands for a value that could point to a person."
    yield Paragraph(
        "An auditor who has the records can produce the same figures from these details. A digest "
        "is a SHA-256 checksum, which changes if any of the data that it covers is changed."
    )
    yield Facts(
        [
            ("Software", Cell(f"biotrial {version()}")),
            ("Command", Cell(command, about_command)),
            (
                "Policy",
                Cell(
                    setting.policy_of(study) if study.dataset.recognition.any() else "As recorded"
                ),
            ),
            ("Random numbers", Cell(" ".join(seeds))),
            ("Digest of records", Cell(study.digest, about_digest)),
            ("Digest of the plan", Cell(study.analysis.audit.plan_digest, about_plan)),
            *offline.digest(study),
        ]
    )
