"""A real Git checkout to write manifests into."""

import subprocess
import textwrap

import yaml


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def __str__(self):
        return str(self.path)

    def git(self, *arguments):
        identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com"]
        done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Each value is text, bytes, an object, a list of objects, or None to delete the file."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            elif isinstance(content, bytes):
                file.write_bytes(content)
            elif isinstance(content, str):
                file.write_text(textwrap.dedent(content).lstrip("\n"))
            else:
                file.write_text(
                    yaml.safe_dump_all(content if isinstance(content, list) else [content], sort_keys=False)
                )

    def commit(self, files=None, message="Change"):
        """Write and commit the files, and give the commit's sha."""
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")
