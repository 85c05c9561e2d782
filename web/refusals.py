"""The readers advise a command's options. A device can only send something else."""

import re

from biotrial.schema.advice import on_the_command_line, spelt

ISO_TIME = "Send times such as 2026-05-04T09:30:00+01:00."
_REWORDED = (
    (r"Add --timezone .*", f"{ISO_TIME} Or set `timezone` in the plan."),
    (r"(Mend one of them, or a|A)dd (--date-order|a `date` column) .*", ISO_TIME),
    (r"add --decimal .*", "send it as a JSON number"),
    (r"; [^;]*--(map|keys-per-file|ignore)\b.*", ""),
    (r": --ignore one of them", ""),
    (r"(?<=\.) [^.]* --(map|format)\b.*", " Use the names of the attempt log's fields."),
)


def for_devices(message: str) -> str:
    message = spelt(message, on_the_command_line)
    for advice, reworded in _REWORDED:
        message = re.sub(advice, reworded, message)
    return message
