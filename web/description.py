"""The OpenAPI description of the route that FastAPI cannot describe by itself."""

from typing import Any

import pyarrow as pa

from biotrial.schema.log import INSTANT, LOG
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.vocabulary import TERMS
from biotrial.web.bodies import LARGEST_BODY, MIB
from biotrial.web.routes.attempts import LONGEST_BATCH, PATH

Schema = dict[str, Any]
_TEXT, _NUMBER, _COUNT = ({"type": name} for name in ("string", "number", "integer"))

_FIELDS = {
    "transaction": "Shared by the attempts of one transaction; unique on its device.",
    "attempt": "1, 2, 3… within the transaction.",
    "kind": "By default, verify.",
    "subject": "The pseudonym of the person who really presented.",
    "claimed": "The identity claimed in a verification.",
    "mated": "Ground truth, where subject and claimed do not give it.",
    "device": "The system or lane under test.",
    "time": "The moment of an attempt that has no start and end.",
    "started": "When the attempt began.",
    "ended": "When the attempt ended.",
    "duration": "Seconds, where there are no clock times.",
    "transaction_started": "For a transaction that includes walking up.",
    "transaction_ended": "For a transaction that includes walking through.",
    "acquisition": "By default, acquired where there is a score or a decision.",
    "reason": "Why the acquisition or the transaction failed.",
    "quality": "Sample quality.",
    "score": "The comparison score.",
    "decision": "The device's word on this attempt.",
    "outcome": "The transaction's end. It may come later, on a repeat of the last attempt.",
    "candidates": "What a search returned, best first.",
    "attack": "The species of a presentation attack.",
    "matching_time": "Seconds that the comparison took.",
    "collection_policy": "The policy that was in force, as JSON text. By default, the plan's.",
    "caveats": "`unfinished` while more attempts may follow.",
    "score_scale": "A name for the scale of its scores. Two scales are never pooled.",
}
_HEADERS = {
    "Biotrial-Station": "The station's name, percent-encoded.",
    "Biotrial-Clock": "The station's clock as it sends, in Unix seconds, to keep its offset.",
    "Biotrial-Trial": "The trial's id, from /api/plan. Another trial refuses the request.",
    "Idempotency-Key": "Tells apart equal requests whose rows have no transaction and no time.",
}
_REFUSALS = {
    400: "The body is not JSON, or a header is malformed.",
    401: "The token is missing or wrong.",
    403: "The token is the viewer's, or the request came from another web site.",
    408: "The body did not all arrive. Send it again.",
    409: "The trial holds one of these keys with other content.",
    412: "Biotrial-Trial names another trial.",
    413: f"Over {LARGEST_BODY // MIB} MiB or {LONGEST_BATCH:,} attempts.",
    422: "A row is not a valid attempt.",
    429: "The collector is overloaded. Send it again after Retry-After.",
    503: "The database cannot be written, as when the disk is full. Send it again later.",
}


def describe_attempts(description: Schema) -> None:
    problem = _object(row=_or_null(_COUNT), field=_or_null(_TEXT), value=_or_null(_TEXT))
    problem["properties"]["message"] = _TEXT
    attempt = _object(**{n: _field(n) | {"description": text} for n, text in _FIELDS.items()})
    attempt["description"] = "A row of the attempt log. Any other member is a factor."
    description["components"].setdefault("schemas", {}).update(
        Attempt=attempt,
        Receipt=_object(added=_COUNT, repeated=_COUNT, withdrawn=_COUNT, notes=_list(_TEXT)),
        Refusal=_object(detail=_TEXT, problems=_list(problem)),
    )
    batch = _list(_named("Attempt")) | {"maxItems": LONGEST_BATCH}
    answers = {200: _json(_named("Receipt"), "All of it is on disk.")}
    answers |= {status: _json(_named("Refusal"), text) for status, text in _REFUSALS.items()}
    operation = {
        "operationId": "post_attempts",
        "summary": "Store attempts",
        "description": "All or nothing, and answered after the commit. A repeat changes nothing.",
        "security": [{"station": []}],
        "parameters": [
            {"name": name, "in": "header", "schema": _TEXT, "description": text}
            for name, text in _HEADERS.items()
        ],
        "requestBody": {"required": True}
        | _json({"oneOf": [batch, _named("Attempt")]}, "A list of attempts, or one."),
        "responses": {str(status): answer for status, answer in answers.items()},
    }
    description["paths"] = {PATH: {"post": operation}, **description["paths"]}


def _field(name: str) -> Schema:
    kind = INSTANT if name == "time" else LOG.field(name).type
    if name in TERMS:
        return {**_TEXT, "enum": [term.word for term in TERMS[name]]}
    if name == "attempt":
        return {**_COUNT, "minimum": 1, "maximum": MOST_ATTEMPTS}
    if name == "candidates":
        return _list(_object(id=_TEXT, score=_NUMBER))
    if kind == INSTANT:
        return {**_TEXT, "format": "date-time"}
    return _NUMBER if kind == pa.float64() else _TEXT


def _object(**members: Schema) -> Schema:
    return {"type": "object", "properties": members}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(schema: Schema) -> Schema:
    return {"type": [schema["type"], "null"]}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: Schema, text: str) -> Schema:
    return {"description": text, "content": {"application/json": {"schema": schema}}}
