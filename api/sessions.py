"""What an operator's console works with."""

from biotrial.collector.session.completed_steps import VISIT
from biotrial.collector.session.crew import (
    Member,
    fold,
    is_generated,
    new_pseudonym,
    today,
    trait_level,
)
from biotrial.collector.session.open_transaction import INTERRUPTED, OpenTransaction
from biotrial.collector.session.operator_session import OperatorSession
from biotrial.collector.session.outbox import Outbox
from biotrial.collector.session.rules import AttemptResult
from biotrial.collector.session.schedule import FIRST_ATTACK, Step, each_visit, task_names
from biotrial.schema.clock import now

__all__ = [
    "FIRST_ATTACK",
    "INTERRUPTED",
    "VISIT",
    "AttemptResult",
    "Member",
    "OpenTransaction",
    "OperatorSession",
    "Outbox",
    "Step",
    "each_visit",
    "fold",
    "is_generated",
    "new_pseudonym",
    "now",
    "task_names",
    "today",
    "trait_level",
]
