"""A real Gitea on loopback."""

import configparser
import contextlib
import itertools
import os
import subprocess
import uuid

import httpx

from tests.support.processes import background, eventually, free_port
from tests.support.programs import programs

OWNER = "platform"


class Gitea:
    def __init__(self, url, token):
        self.url, self.token, self.api_url = url, token, f"{url}/api/v1"

    def api(self, method, path, body=None):
        headers = {"Authorization": f"token {self.token}"}
        reply = httpx.request(method, self.api_url + path, json=body, headers=headers, timeout=60)
        return reply.raise_for_status().json() if reply.content else None

    def new_repository(self):
        """A new private repository's OWNER/NAME."""
        name = f"repo-{uuid.uuid4().hex[:8]}"
        self.api("POST", "/user/repos", {"name": name, "private": True, "default_branch": "main"})
        return f"{OWNER}/{name}"

    def clone_url(self, repository):
        return f"{self.url}/{repository}.git"

    def push_url(self, repository):
        return self.clone_url(repository).replace("://", f"://{OWNER}:{self.token}@")

    def statuses(self, repository, sha):
        """The latest status of each context. Gitea calls the state `status`."""
        path = f"/repos/{repository}/commits/{sha}/status?page="
        pages = (self.api("GET", f"{path}{number}")["statuses"] for number in itertools.count(1))
        return {status["context"]: status for page in itertools.takewhile(bool, pages) for status in page}


@contextlib.contextmanager
def running_gitea(folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    config = configparser.ConfigParser()
    config.optionxform = str
    config["server"] = {
        "HTTP_ADDR": "127.0.0.1",
        "HTTP_PORT": str(port),
        "ROOT_URL": f"{url}/",
        "OFFLINE_MODE": "true",
        "DISABLE_SSH": "true",
    }
    config["database"] = {"DB_TYPE": "sqlite3", "PATH": str(folder / "gitea.db"), "SQLITE_JOURNAL_MODE": "WAL"}
    config["security"] = {"INSTALL_LOCK": "true"}
    config["webhook"] = {"ALLOWED_HOST_LIST": "loopback"}
    config["cron.update_checker"] = {"ENABLED": "false"}
    with (folder / "app.ini").open("w") as file:
        file.write(f"WORK_PATH = {folder}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n")
        config.write(file)
    command = [programs() / "gitea", "--config", folder / "app.ini"]
    environment = {**os.environ, "HOME": str(folder)}

    def admin(words):
        return subprocess.run([*command, *words.split()], env=environment, check=True, capture_output=True, text=True)

    admin("migrate")
    login = f"--username {OWNER} --password {uuid.uuid4().hex} --email {OWNER}@example.com"
    admin(f"admin user create {login} --admin --must-change-password=false")
    token = admin(f"admin user generate-access-token --username {OWNER} --scopes all --raw").stdout.split()[-1]
    with background([*command, "web"], folder / "gitea.log", env=environment):
        eventually(lambda: _answers(url), "Gitea", 120)
        yield Gitea(url, token)


def _answers(url):
    try:
        return httpx.get(f"{url}/api/v1/version").is_success
    except httpx.TransportError as failure:
        raise ConnectionError(failure) from failure
