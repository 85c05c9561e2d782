"""Monitors as much of the trial as a request asks for and its token allows."""

import threading
from typing import TYPE_CHECKING, Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from biotrial.schema.errors import BiotrialError, quote
from biotrial.web.roles import Access
from biotrial.web.settings import Settings

if TYPE_CHECKING:  # so that the server starts without the statistics
    from biotrial.api.views import Operations

_one_at_a_time = threading.Lock()  # however many viewers there are, stations keep their share


class Choice(BaseModel):
    period: str | None = Field(
        default=None, description="Such as 8h, 7d or last-month. By default, 24h."
    )
    at: str | None = Field(
        default=None, description="Its end, in ISO 8601, or `last`. By default, now."
    )
    since: str | None = Field(default=None, description="Its start, in place of a period.")
    site: str | None = Field(default=None, description="Only this site.")
    device: str | None = Field(default=None, description="Only this device.")


Chosen = Annotated[Choice, Query()]


def look(settings: Settings, access: Access, choice: Choice, *, brief: bool = True) -> "Operations":
    from biotrial.api.monitoring import monitor, monitor_site_alone
    from biotrial.api.when import When

    site, device = access.site_for(choice.site), choice.device
    if access.site and device is not None:  # `monitor` would answer a wrong name with all names
        check_device(look(settings, access, choice.model_copy(update={"device": None})), device)
    when = When(at=choice.at, period=choice.period, since=choice.since, timezone=settings.timezone)
    with _one_at_a_time:
        if access.site:
            result = monitor_site_alone(settings.trial, when, access.site, device)
        else:
            result = monitor(settings.trial, when, device=device, site=site, brief=brief)
    if device is not None:
        check_device(result, device)
    return result


def check_device(of_site: "Operations", device: str) -> None:
    if device not in of_site.devices:
        raise BiotrialError(f"this site has no device named {quote(device)}")
