"""Finding this environment's objects on a cluster when the store does not know them."""

from dataclasses import replace

from gitops.apply.job import Job
from gitops.model.identity import Ref
from gitops.model.problem import warning
from gitops.targets.cluster.target import ClusterTarget
from state.rows import Record


def find_own_objects(job: Job, target: ClusterTarget) -> None:
    """Add a record for each. Where RBAC forbids searching the cluster, the repository's namespaces are searched."""
    namespaces = {manifest.namespace or job.loaded.settings.namespace for manifest in job.loaded.manifests}
    for live in target.owned(namespaces):
        ref, uid = Ref.of(live), live["metadata"]["uid"]
        job.ledger.records[ref] = Record(ref, live["apiVersion"], uid, "synced", None, None, None, "", None)
    # What we may not list, we have hardly written.
    missed = [
        warning("NotSearched", f"objects that this environment made earlier may be missed: {cause.message}")
        for cause in target.unsearched.values()
        if cause.reason != "Forbidden"
    ]
    job.loaded = replace(job.loaded, problems=(*job.loaded.problems, *missed))
