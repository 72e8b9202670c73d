"""Finding this environment's objects on a cluster when the store does not know them."""

from dataclasses import replace

from gitops.apply.job import Job
from gitops.model.identity import Object, Ref
from gitops.model.problem import warning
from gitops.targets.cluster.target import ClusterTarget
from state.rows import Record


def finish_search(job: Job, target: ClusterTarget) -> None:
    """Where RBAC forbade searching the whole cluster, search the namespaces that the repository writes to."""
    if any(info.namespaced and cause.reason == "Forbidden" for info, cause in target.unsearched.items()):
        namespaces = {manifest.namespace or job.loaded.settings.namespace for manifest in job.loaded.manifests}
        for live in target.owned(namespaces):
            job.ledger.records.setdefault(Ref.of(live), found_again(live))
    # What we may not list, we have hardly written.
    missed = [
        warning("NotSearched", f"objects that this environment made earlier may be missed: {cause.message}")
        for cause in target.unsearched.values()
        if cause.reason != "Forbidden"
    ]
    if missed:
        job.loaded = replace(job.loaded, problems=(*job.loaded.problems, *missed))


def found_again(live: Object) -> Record:
    """A record for an object that carries this environment's mark."""
    return Record(Ref.of(live), live["apiVersion"], live["metadata"]["uid"], "synced", None, None, None, "", None)
