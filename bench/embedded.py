"""The embedded target: how time and memory grow with the repository."""

import shutil
from functools import partial

from bench import repositories
from bench.measure import Gitops, median, print_table

CASES = ("first sync", "no-op", "dry run of one change", "one change")
SHAPES = {
    "objects in files of ten": (repositories.platform, (1_000, 10_000, 100_000)),
    "objects in one file": (partial(repositories.platform, one_file=True), (1_000, 10_000, 100_000)),
    "anchors in trees 20 deep": (repositories.anchor_trees, (100, 1_000, 10_000)),
    "commits, read by URL": (repositories.long_history, (1_000, 10_000)),
}


def run(folder, rounds, largest):
    rows = []
    for shape, (build, sizes) in SHAPES.items():
        for size in (size for size in sizes if size <= largest):
            repository = build(folder / "repo", size)
            source = repository.path.as_uri() if "URL" in shape else repository.path
            once = size == sizes[-1] and len(sizes) > 2  # the largest take minutes
            taken = [_round(folder / "run", repository, source) for _ in range(1 if once else rounds)]
            costs = [median(case) for case in zip(*taken, strict=True)]
            rows.append([f"{size:,} {shape}", *(f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in costs)])
            print(*rows[-1], sep=" | ", flush=True)
            shutil.rmtree(repository.path)
    print_table("Embedded target", ["repository", *CASES], rows)


def _round(folder, repository, source):
    gitops = Gitops(folder, source)
    costs = [gitops.sync(none=0), gitops.sync()]
    repositories.change_one(repository, "teams/team-0.yaml")
    costs += [gitops.sync("--dry-run", update=1), gitops.sync(update=1)]
    shutil.rmtree(folder)
    return costs
