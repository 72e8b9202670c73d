"""Runs commands, and keeps every byte that they print, post, serve or leave behind."""

import json
import os

import httpx

from tests.secrets.search import credential, files_under

SYNC_FORMATS = ("text", "json", "markdown", "github", "sarif", "junit")


def _some_of(report):
    """Each object that is more than a malformed Secret, and three of those. Lists and reports show them all."""
    malformed = [item for item in report["objects"] if item["source"]["file"].startswith("malformed/")]
    return [item for item in report["objects"] if item not in malformed[3:]]


class Witness:
    def __init__(self, gitops, forge, scratch):
        self.gitops, self.forge, self.scratch = gitops, forge, scratch
        forge.token = credential("token")
        self.variables = {"GITOPS_TOKEN": forge.token, "GITHUB_STEP_SUMMARY": str(scratch / "job-summary.md")}
        self.seen = []

    def __call__(self, *arguments, **options):
        done = self.gitops(*arguments, env=self.variables, **options)
        self.seen.append((f"gitops {arguments[0]} {' '.join(map(str, arguments[-2:]))}", done.out + done.err))
        return done

    def sync_in_every_format(self, *arguments):
        for output in SYNC_FORMATS:
            self("sync", *arguments, "--verbose", "-o", output)

    def read_results(self):
        for output in ("text", "json", "markdown"):
            self("status", "--verbose", "-o", output)
        for command in ("history", "events"):
            for output in ("text", "json"):
                self(command, "-o", output)

    def read_objects(self, report):
        for kind in {item["kind"] for item in report["objects"]}:
            for output in ("text", "json", "yaml", "name") if kind == "Secret" else ("text", "yaml"):
                self("get", kind, "-A", "-o", output)
        for item in _some_of(report):
            where = ("-n", item["namespace"]) if item["namespace"] else ()
            self("describe", *where, item["kind"], item["name"])
            self("history", *where, item["kind"], item["name"], "-o", "json")

    def browse(self, url, token, report):
        """Every page, and its JSON."""
        home = "/environments/default"
        paths = ["/", home, f"{home}/objects?per_page=1000", f"{home}/events?per_page=1000"]
        paths += [f"{home}/runs/{number}?per_page=1000" for number in range(1, report["run"] + 1)]
        for item in _some_of(report):
            names = {key: item[key] or "" for key in ("kind", "namespace", "name")}
            names["group"] = item["api_version"].rpartition("/")[0]
            paths.append(f"{home}/object?{httpx.QueryParams(names)}")
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120) as client:
            for path in ("/metrics", "/healthz", "/readyz", *paths, *(f"/api/v1{path}" for path in paths)):
                reply = client.get(path, follow_redirects=True).raise_for_status()
                self.seen.append((f"the page {path}", f"{reply.headers.raw}{reply.text}"))

    def everything(self):
        """But for the store, where the targets differ."""
        posts = [("a post to the forge", f"{it.path} {json.dumps(it.body)}") for it in self.forge.requests]
        return [*self.seen, *posts, *files_under(os.environ["GITOPS_CACHE"]), *files_under(self.scratch)]
