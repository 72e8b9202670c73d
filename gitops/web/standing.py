"""An environment's overview, in the words that the pages, the API and the metrics use."""

from gitops.record.overview import Overview, overview
from state.store import Store


def overviews(store: Store) -> list[Overview]:
    """Those that need attention first."""
    found = filter(None, (overview(store.environment(environment.name)) for environment in store.environments()))
    return sorted(found, key=lambda it: (not has_failed(it), not it.stale, it.state == "succeeded"))


def has_failed(standing: Overview) -> bool:
    return standing.latest is not None and standing.latest.outcome in ("failed", "interrupted")


def notices_of(standing: Overview) -> list[tuple[str, str]]:
    """What qualifies its latest result: each a lead, and its text."""
    environment = standing.environment
    notices = [("Warning:", found.message) for found in standing.warnings]
    if environment.suspended is None:
        return notices
    return [("Suspended:" if environment.suspended else "Suspended", environment.suspended), *notices]


def source_of(standing: Overview) -> str:
    binding = standing.environment.binding or {}
    return " · ".join(part for part in (binding.get("repo"), binding.get("path")) if part and part != ".")
