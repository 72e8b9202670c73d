"""How an environment stands: one word, and what qualifies it."""

import time
from dataclasses import dataclass
from typing import Self

from gitops.net.urls import without_credentials
from gitops.web.runs import true_runs
from state.rows import Environment, Run
from state.store import EnvironmentStore, Store


@dataclass(frozen=True, slots=True)
class Standing:
    info: Environment
    latest: Run | None  # that has ended
    running: Run | None
    stale: bool
    notices: list[tuple[str, str]]  # a lead, and its text

    @classmethod
    def of(cls, environment: EnvironmentStore, info: Environment) -> Self:
        runs = true_runs(environment, 2)
        running = next((run for run in runs if run.outcome == "running"), None)
        latest = next((run for run in runs if run.outcome != "running"), None)
        stale = bool(info.interval and time.time() - (info.polled_at or 0) > 3 * info.interval)
        notices = [("Stale.", "It has not been polled lately, so its results may be out of date.")] if stale else []
        if info.pinned:
            notices.append((f"Rolled back to {info.pinned[:7]}.", info.suspended or ""))
        elif info.suspended is not None:
            notices.append(("Suspended.", info.suspended))
        return cls(info, latest, running, stale, notices)

    @property
    def failed(self) -> bool:
        return self.latest is not None and self.latest.outcome in ("failed", "interrupted")

    @property
    def suspended(self) -> bool:
        return self.info.suspended is not None or self.info.pinned is not None

    @property
    def state(self) -> str:
        """`succeeded` only if nothing speaks against it."""
        if self.stale or (self.suspended and not self.failed):
            return "stale" if self.stale else "suspended"
        run = self.latest or self.running
        return run.outcome if run else "new"

    @property
    def source(self) -> str:
        binding = self.info.binding or {}
        path = binding.get("path") or "."
        return without_credentials(binding.get("repo") or "") + ("" if path == "." else f" · {path}")


def standings(store: Store) -> list[Standing]:
    """Those that need attention first."""
    found = [Standing.of(store.environment(info.name), info) for info in store.environments()]
    return sorted(found, key=lambda standing: (not (standing.failed or standing.stale), standing.state == "succeeded"))
