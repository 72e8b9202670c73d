"""Reports to render."""

from gitops.model.identity import Ref
from gitops.model.problem import error, warning
from gitops.model.report import Change, ObjectResult, Report, Revision, Skipped

SHA = "3f2a9c1d" * 5
HOSTILE = (
    "` `` ``` @platform #1 [x](http://evil.example) http://evil.example <img src=x> </details> <!-- :smile: **b** "
    "\n```\n/close\n::error::x\n##[error]y\r\x1b[2J\x9b\x00\u202e\U0001f600\udcff ]]> %0A"
)


def item(name, action="none", result="synced", kind="ConfigMap", file="apps/web.yaml", line=1, **more):
    return ObjectResult("v1", Ref("", kind, "shop", name), action, result, file, line, **more)


def broken(name="web", message="spec.replicas: Invalid value: -1: must be greater than or equal to 0", **more):
    problem = error("Invalid", message, "spec.replicas", file="apps/web.yaml", line=7, column=13)
    return item(name, "update", "failed", "Deployment", problems=(problem,), **more)


def report(*objects, sha=SHA, **more):
    fields = {
        "environment": "prod",
        "target": "embedded",
        "dry_run": False,
        "revision": Revision(sha, "main"),
        "kubernetes_version": "1.34",
        "excerpts": {"apps/web.yaml:7": "  replicas: -1"},
    }
    return Report(objects=objects, **fields | more)


def eventful(**more):
    script = "".join(f"line {number}\n" for number in range(1, 11))
    changes = (
        Change("data.mode", "slow", "fast"),
        Change("data[run.sh]", script, script.replace("line 6", "line six")),
        Change("metadata.labels", None, {"team": "a"}, "Namespace/child"),
    )
    return report(
        broken(),
        item(
            "new",
            "create",
            changes=(Change("data.a", None, "1"), Change("metadata.name", None, "made", "Secret/shop/made")),
        ),
        item("edited", "update", changes=changes, drifted=True, drifted_by=("kubectl-edit",)),
        item("found", "update", adopted=True),
        item("old", "delete"),
        item("precious", result="kept", problems=(warning("PruneDisabled", "it is marked not to be pruned"),)),
        item("same"),
        problems=(warning("NoSchema", "Widget has no schema"),),
        skipped=(Skipped("values.yaml", "no manifest"),),
        unchecked=1,
        **more,
    )


def hostile():
    problem = error("Invalid", HOSTILE, file=HOSTILE, line=1, column=3, child=HOSTILE + "!")
    changes = (Change(HOSTILE, HOSTILE, HOSTILE + "2"), Change("a", None, {HOSTILE: [HOSTILE, 2**70]}, HOSTILE))
    return report(
        item(HOSTILE, "update", "failed", file=HOSTILE, problems=(problem,)),
        item(HOSTILE, "update", kind=HOSTILE, file=HOSTILE, changes=changes, drifted=True, drifted_by=(HOSTILE,)),
        problems=(warning("Odd", HOSTILE, file="::error::file", line=2),),
        excerpts={f"{HOSTILE}:1": HOSTILE},
        skipped=(Skipped(HOSTILE, HOSTILE),),
        revision=Revision(SHA, HOSTILE),
        suspended=HOSTILE,
    )
