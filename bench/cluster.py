"""This product and kubectl, side by side on a real API server."""

import json
import re
import ssl
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import urllib3

from bench import repositories
from bench.measure import Gitops, print_table, stopwatch, timed
from bench.service import Service
from tests.support.apiserver import TOKENS, ApiServer
from tests.support.processes import eventually
from tests.support.programs import programs

# Each case, with what it is held against and its target.
CASES = {
    "first sync": ("kubectl apply", 0.7),
    "no-op sync": ("kubectl apply, again", 0.15),
    "one object changed": ("kubectl apply, one changed", 0.15),
    "dry run of one change": ("kubectl diff", 0.15),
    "idle poll": ("kubectl apply, again", 0.02),
}
PATHS = {
    "Namespace": "/api/v1/namespaces",
    "ConfigMap": "/api/v1/configmaps",
    "Deployment": "/apis/apps/v1/deployments",
}
METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def run(folder, rounds, objects):
    taken = defaultdict(list)
    for number in range(rounds):
        (here := folder / f"round-{number}").mkdir()
        with ApiServer(here) as server:
            ours, theirs = _gitops(server, here, objects), _kubectl(server, here, objects)
            # Step by step in turn, and each goes first in every other round.
            for step in zip(*((ours, theirs) if number % 2 else (theirs, ours)), strict=True):
                for name, seconds in step:
                    taken[name].append(seconds)
            for name, seconds in (*_service(server, here), *_floor(server, objects)):
                taken[name].append(seconds)
        print({name: round(all_rounds[-1], 3) for name, all_rounds in taken.items()}, flush=True)
    medians = {name: statistics.median(seconds) for name, seconds in taken.items()}
    rows = [
        [
            case,
            f"{medians[case]:.2f} s",
            f"{other}: {medians[other]:.1f} s",
            f"{medians[case] / medians[other]:.3f}x",
            f"{target}x",
        ]
        for case, (other, target) in CASES.items()
    ]
    rows.append(["drift healed by `gitops run`", f"{medians['drift']:.2f} s", "", "", "2 s"])
    rows += [[floor, f"{medians[floor]:.2f} s", "", "", ""] for floor in medians if floor.startswith("floor")]
    print_table(f"{objects:,} objects on a cluster", ["case", "gitops", "against", "ratio", "target"], rows)


def _gitops(server, folder, objects):
    repository = repositories.plain(folder / "ours", objects, "ours")
    gitops = Gitops(folder, repository.path, "--kubeconfig", server.kubeconfig, "--timeout", "0")
    yield "first sync", gitops.sync(create=objects).seconds
    yield "no-op sync", gitops.sync().seconds
    repositories.change_one(repository, "ours-0.yaml")
    yield "dry run of one change", gitops.sync("--dry-run", update=1).seconds
    yield "one object changed", gitops.sync(update=1).seconds


def _kubectl(server, folder, objects):
    repository = repositories.plain(folder / "theirs", objects, "theirs")
    kubectl = [programs() / "kubectl", f"--kubeconfig={server.kubeconfig}", f"--cache-dir={folder / 'kubectl'}"]

    def seconds(verb, code=0):
        return timed([*kubectl, verb, "--server-side", "-R", "-f", repository.path], codes=(code,))[0].seconds

    yield "kubectl apply", seconds("apply")
    yield "kubectl apply, again", seconds("apply")
    repositories.change_one(repository, "theirs-0.yaml")
    yield "kubectl diff", seconds("diff", code=1)
    yield "kubectl apply, one changed", seconds("apply")


def _service(server, folder):
    gitops = Gitops(folder, "--timeout", "0")
    with Service(gitops, folder, interval="1s") as service:
        service.idle_polls(5)  # until its watches are open
        before = _writes(server)
        yield "idle poll", service.idle_polls(30)
        assert _writes(server) == before, "an idle poll wrote to the cluster"
    with Service(gitops, folder, interval="1h") as service:
        service.idle_polls(2)
        yield "drift", statistics.median(_time_to_heal(server, team) for team in range(1, 6))


def _time_to_heal(server, team):
    path = f"/api/v1/namespaces/ours-{team}/configmaps/settings-0"
    time.sleep(1.3 * team % 1 + 1)  # so that the edits fall at different moments between polls
    patch = {"content": '{"data": {"key": "drifted"}}', "headers": {"Content-Type": "application/merge-patch+json"}}
    server.http.patch(path, **patch).raise_for_status()
    return stopwatch(lambda: eventually(lambda: server.http.get(path).json()["data"]["key"] == "original", "healing"))


def _writes(server):
    resources = "configmaps|deployments|namespaces|events"
    counted = rf'^apiserver_request_total.*resource="(?:{resources})".*verb="(?!GET|LIST|WATCH).* (\S+)$'
    counts = re.findall(counted, server.http.get("/metrics").text, re.MULTILINE)
    assert counts
    return sum(map(float, counts))


def _floor(server, objects):
    """The same applies from a bare pool of sixteen threads, and one metadata list of each kind."""
    pool = urllib3.PoolManager(maxsize=16, ssl_context=ssl.create_default_context(cafile=server.ca_file))
    login = {"Authorization": f"Bearer {TOKENS['admin']}"}

    def apply(body):
        prefix, plural = PATHS[body["kind"]].rsplit("/", 1)
        where = f"/namespaces/{body['metadata']['namespace']}" if "namespace" in body["metadata"] else ""
        url = f"{server.url}{prefix}{where}/{plural}/{body['metadata']['name']}?fieldManager=floor"
        headers = login | {"Content-Type": "application/apply-patch+yaml"}
        assert pool.request("PATCH", url, body=json.dumps(body), headers=headers).status == 201

    def apply_all():
        teams = [repositories.plain_team(f"floor-{number}") for number in range(objects // 10)]
        with ThreadPoolExecutor(16) as threads:
            list(threads.map(apply, [team[0] for team in teams]))
            list(threads.map(apply, [body for team in teams for body in team[1:]]))

    def list_all():
        urls = (f"{server.url}{path}?labelSelector=gitops.sync/environment" for path in PATHS.values())
        lists = (pool.request("GET", url, headers=login | {"Accept": METADATA}).json() for url in urls)
        assert sum(len(found["items"]) for found in lists) == objects

    yield "floor: one metadata list of each kind", stopwatch(list_all)
    yield "floor: the same applies from a bare thread pool", stopwatch(apply_all)
