"""`POST /api/attempts`."""

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse

from biotrial.collector.ingest.writer import Conflict, Stored
from biotrial.collector.stations.grouping import NAME, Receipt
from biotrial.collector.stations.postings import Posting
from biotrial.schema.errors import LONGEST_QUOTE, BadInput, Problem
from biotrial.web.receiving import receive, station_of
from biotrial.web.refusals import for_devices

PATH = "/api/attempts"
LONGEST_BATCH = 50_000
PROBLEMS_LISTED = 100


async def post_attempts(request: Request) -> JSONResponse:
    """A plain Starlette route: solving FastAPI's dependencies would cost more than the storing."""
    reception = await receive(request)
    async with reception.bodies.parsed(request) as body:
        rows = [body] if isinstance(body, dict) else body
        if not isinstance(rows, list):
            raise HTTPException(422, "the body must be an attempt, or a list of attempts")
        if len(rows) > LONGEST_BATCH:
            raise HTTPException(413, f"the list has over {LONGEST_BATCH:,} attempts; send fewer")
        sender = f"{station_of(request)}\n{request.headers.get('idempotency-key', '')}".strip()
        receipt = Receipt(Stored())
        try:
            if rows:
                receipt = await reception.commits.submit(Posting(rows, sender))
        except BadInput as error:
            return _refusal(error)
    stored = receipt.stored
    counts = {"added": stored.added, "repeated": stored.repeated, "withdrawn": stored.withdrawn}
    notes = list(map(for_devices, receipt.notes))
    if stored.expired:
        notes.append(f"Left out, as older than the trial's retention keeps: {stored.expired:,}.")
    return JSONResponse({**counts, "notes": notes})


def _refusal(error: BadInput) -> JSONResponse:
    problems = [_plain(problem) for problem in error.problems[:PROBLEMS_LISTED]]
    first = problems[0]
    place = ", ".join(f"{n} {first[n]!r}" for n in ("row", "field", "value") if first[n])
    count = len(error.problems)
    more = f" ({count:,} problems in all)" if count > 1 else ""
    detail = f"{place}: {first['message']}{more}. Nothing of {NAME} was stored."
    status = 409 if isinstance(error, Conflict) else 422
    return JSONResponse({"detail": detail, "problems": problems}, status)


def _plain(problem: Problem) -> dict[str, object]:
    return {
        "row": problem.line,
        "field": problem.column,
        "value": problem.value and problem.value[:LONGEST_QUOTE],
        "message": for_devices(problem.message).replace(" on line ", " in row "),
    }
