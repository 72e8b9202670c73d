"""The store's errors as problems. The store itself knows nothing of `Problem`."""

from gitops.model.problem import Problem, ProblemError, error
from state.errors import LeaseLost, LockHeld, StoreError


def problems_of(failure: ProblemError | StoreError) -> tuple[Problem, ...]:
    if isinstance(failure, ProblemError):
        return failure.problems
    return (error("LockHeld" if isinstance(failure, LockHeld | LeaseLost) else "StoreUnavailable", str(failure)),)
