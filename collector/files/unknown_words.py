"""Words of a coded column that nobody has explained. They are listed, and never guessed at."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Unreadable
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.schema.advice import Advice, Message
from biotrial.schema.errors import Problem, plural, quote
from biotrial.schema.records import Ints
from biotrial.schema.vocabulary import PAD_DECISION
from biotrial.schema.words import CHOICES

LISTED = 30
FTA_MEANS = " FTA is a failure to acquire: the device got no usable image or sample."
CODES = "1 is read as a match and 0 as a non-match, unless you map them too."
ADVICE = {  # for one row
    name: Message(
        f"is not one of {', '.join(choices)}",
        Advice("; say which it means with ", mapped(f"{name}:VALUE", "MEANING")),
    )
    for name, choices in CHOICES.items()
}


def _meanings(name: str, word: str) -> dict[str, str]:
    return {choice: f"{name}:{word}={choice}" for choice in CHOICES[name]}


@dataclass
class UnknownWords:
    """Counts them over a whole file."""

    rows: int = 0  # of the file
    counts: dict[str, Counter[str]] = field(default_factory=dict)  # by field
    first_lines: dict[tuple[str, str], int] = field(default_factory=dict)  # by field and word

    def add(self, name: str, words: pa.Array, lines: Ints) -> None:
        codes, values = raw.levels(words)
        used, first, counts = np.unique(codes, return_index=True, return_counts=True)
        found = zip(
            values.take(used).to_pylist(), lines[first].tolist(), counts.tolist(), strict=True
        )
        for word, line, count in found:
            self.counts.setdefault(name, Counter())[word] += count
            self.first_lines.setdefault((name, word), line)

    @property
    def are_most_results(self) -> bool:
        """Then they are the device's own vocabulary, and no damage to be skipped."""
        results = (
            self.counts.get(name, Counter()) for name in ("decision", "result", PAD_DECISION)
        )
        return any(counts.total() > max(self.rows / 2, 1) for counts in results)

    def note(self) -> str:
        words = sum(self.counts.values(), Counter[str]()).most_common(LISTED)
        listed = ", ".join(f"{quote(word)} ({count:,})" for word, count in words)
        return f"The figures leave out the rows with these unknown words: {listed}."

    def refusal(self, headers: dict[str, str]) -> Unreadable:
        problems, remedies, questions = [], [], []
        for name, counts in self.counts.items():
            column, choices = headers.get(name, name), CHOICES[name]
            for word, count in counts.most_common(LISTED):
                rows, option = plural(count, "row"), mapped(f"{name}:{word[:200]}", "MEANING")
                message = Message(f"is an unknown word, in {rows}", Advice("; add ", option))
                problems.append(Problem(message, self.first_lines[name, word], column, word))
                text = f"What does {quote(word)} mean, in {rows} of {quote(column)}?"
                questions.append(Question(text, _meanings(name, word)))
            if len(counts) > LISTED:
                remedies.append(f"{quote(column)} has {len(counts):,} unknown words in all.")
            if "FTA" in choices and any(word.lstrip("-").isdecimal() for word in counts):
                remedies.append(CODES)
                questions += [
                    Question(
                        f"What does {code} mean, if {quote(column)} has it?", _meanings(name, code)
                    )
                    for code in "01"
                ]
            meanings = f"For {name}, MEANING is one of {', '.join(choices)}."
            remedies.append(meanings + FTA_MEANS * ("FTA" in choices))
        skip = advise(
            "\nIf these rows are damaged, or are no attempts, {skip_bad} sets them aside."
        )
        advice = Advice("\n".join(remedies), "" if self.are_most_results else skip)
        return Unreadable(advice, *questions, problems=problems)
