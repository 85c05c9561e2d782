"""`POST /api/attempts`."""

import json

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse, Response

from biotrial.api.stations import Conflict, Receipt, Stored, Submission
from biotrial.schema.advice import options_in
from biotrial.schema.errors import LONGEST_QUOTE, BadInput, Problem
from biotrial.web.receiving import receive, station_of

PATH = "/api/attempts"
LONGEST_BATCH = 50_000
PROBLEMS_LISTED = 100
# What a device can do, where a person would be advised to give this option.
INSTEAD_OF = {
    "timezone": ". Send times such as 2026-05-04T09:30:00+01:00, or set `timezone` in the plan"
}


async def post_attempts(request: Request) -> Response:
    """A plain Starlette route: solving FastAPI's dependencies would cost more than the storing."""
    receiver = await receive(request)
    async with receiver.bodies.parsed(request) as body:
        rows = [body] if isinstance(body, dict) else body
        if not isinstance(rows, list):
            raise HTTPException(422, "the body must be an attempt, or a list of attempts")
        if len(rows) > LONGEST_BATCH:
            raise HTTPException(413, f"the list has over {LONGEST_BATCH:,} attempts; send fewer")
        sender = f"{station_of(request)}\n{request.headers.get('idempotency-key', '')}".strip()
        receipt = Receipt(Stored())
        try:
            if rows:
                receipt = await receiver.commits.submit(Submission(rows, sender, receiver.scope))
        except BadInput as error:
            return _refusal(error)
    stored = receipt.stored
    counts = {"added": stored.added, "repeated": stored.repeated, "withdrawn": stored.withdrawn}
    notes = list(receipt.notes)
    if stored.expired:
        notes.append(f"Left out because they are past retention: {stored.expired:,}.")
    return JSONResponse({**counts, "notes": notes})


def _refusal(error: BadInput) -> Response:
    problems = [_plain(problem) for problem in error.problems[:PROBLEMS_LISTED]]
    first = problems[0]
    place = ", ".join(f"{n} {first[n]!r}" for n in ("row", "field", "value") if first[n])
    count = len(error.problems)
    more = f" ({count:,} problems in all)" if count > 1 else ""
    detail = f"{place}: {first['message']}{more}. Nothing in the request was stored."
    status = 409 if isinstance(error, Conflict) else 422
    # Escaped, since a value may have been refused for being no valid Unicode.
    body = json.dumps({"detail": detail, "problems": problems})
    return Response(body, status, media_type="application/json")


def _plain(problem: Problem) -> dict[str, object]:
    advice = {INSTEAD_OF.get(option.name, "") for option in options_in(problem.message)}
    return {
        "row": problem.line,
        "field": problem.column,
        "value": problem.value and problem.value[:LONGEST_QUOTE],
        "message": problem.message.replace(" on line ", " in row ") + "".join(advice),
    }
