"""Words of a coded column that nobody has explained. They are listed, and never guessed at."""

import shlex
from collections import Counter
from dataclasses import dataclass, field

from biotrial.collector.readers.cells import Unreadable
from biotrial.collector.readers.questions import Question
from biotrial.schema.errors import plural, quote
from biotrial.schema.vocabulary import TERMS

LISTED = 30
CHOICES = {name: [term.word for term in terms] for name, terms in TERMS.items()}
CHOICES["decision"] = ["match", "non-match", "FTA", "abandoned", "timeout", "error"]
CHOICES["result"] = CHOICES["decision"]
CHOICES["impostor"] = CHOICES["fta"] = CHOICES["mated"]
FTA_MEANS = " FTA is a failure to acquire: no usable sample was captured."


def advice(name: str) -> str:
    """For one row."""
    choices = ", ".join(CHOICES[name])
    return f"is not one of {choices}; say which it means with --map {name}:VALUE=MEANING"


@dataclass
class UnknownWords:
    """Counts them over a whole file."""

    rows: int = 0  # of the file
    counts: dict[str, Counter[str]] = field(default_factory=dict)  # by field

    def add(self, name: str, counts: dict[str, int]) -> None:
        self.counts.setdefault(name, Counter()).update(counts)

    @property
    def are_most_results(self) -> bool:
        """Then they are the device's own vocabulary, and no damage to be skipped."""
        results = (self.counts.get(name, Counter()) for name in ("decision", "result"))
        return any(counts.total() > max(self.rows / 2, 1) for counts in results)

    def note(self) -> str:
        words = sum(self.counts.values(), Counter[str]()).most_common(LISTED)
        listed = ", ".join(f"{quote(word)} ({count:,})" for word, count in words)
        return f"The figures leave out the rows with these unknown words: {listed}."

    def refusal(self, headers: dict[str, str]) -> Unreadable:
        lines, questions = [], []
        for name, counts in self.counts.items():
            column, choices = quote(headers.get(name, name)), CHOICES[name]
            lines.append(f"the column {column} has words that are not known:")
            for word, count in counts.most_common(LISTED):
                option = shlex.quote(f"{name}:{word[:200]}=MEANING")
                lines.append(f"  {quote(word)} in {plural(count, 'row')}: add --map {option}")
                text = f"What does {quote(word)} mean, in {plural(count, 'row')} of {column}?"
                questions.append(Question(text, {c: f"{name}:{word}={c}" for c in choices}))
            if len(counts) > LISTED:
                lines.append(f"  and {plural(len(counts) - LISTED, 'more word')}")
            lines.append(
                f"MEANING is one of {', '.join(choices)}." + FTA_MEANS * ("FTA" in choices)
            )
        return Unreadable("\n".join(lines), *questions)
