"""Real programs from conda-forge, fetched once."""

import asyncio
import fcntl
import functools
import os
from pathlib import Path

PACKAGES = (
    "actionlint",
    "age",
    "etcd",
    "gitea",
    "go-sops",
    "kubernetes-client 1.34.*",
    "kubernetes-helm",
    "kubernetes-server 1.34.*",
    "kustomize",
    "openssh",
    "postgresql",
)
# Outside the home directory, so that the unprivileged user whom PostgreSQL needs under root can reach it.
PREFIX = Path(os.environ.get("GITOPS_TEST_PROGRAMS") or f"/var/tmp/gitops-test-programs-{os.getuid()}")


@functools.cache
def programs():
    """The directory that holds the programs."""
    PREFIX.mkdir(parents=True, exist_ok=True)
    installed, wanted = PREFIX / "installed.txt", "\n".join(PACKAGES)
    with (PREFIX / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted:
            asyncio.run(_install())
            installed.write_text(wanted)
    return PREFIX / "env" / "bin"


async def _install():
    import rattler

    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, PREFIX / "env", cache_dir=PREFIX / "packages", show_progress=False)


if __name__ == "__main__":
    print(programs())
