"""The lanes and desks that a site needs."""

from biotrial.analysis.analyze import check_scores
from biotrial.analysis.operations.capacity import Capacity, Demand, plan_capacity
from biotrial.analysis.operations.sitetime import SiteClock
from biotrial.analysis.replay import replay
from biotrial.analysis.sample import Sample
from biotrial.api.analyzing import as_sample
from biotrial.api.loading import Loadable, Where
from biotrial.schema.policy import Policy


def capacity(
    *sources: "Loadable | Sample",
    demand: Demand | None = None,
    policy: Policy | None = None,
    where: Where | None = None,
) -> Capacity:
    """Waits and queues for each number of lanes. With no `policy`, the recorded outcomes stand."""
    policy = policy or Policy()
    sample = as_sample(sources, policy, where)
    if policy.replays:
        check_scores(sample, policy)
    clock = SiteClock.of(sample.plan.timezone)
    return plan_capacity(replay(sample, policy), demand or Demand(), clock)
