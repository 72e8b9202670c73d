"""GitLab, hosted or self-managed."""

from typing import Any
from urllib.parse import quote

from gitops.forges.errors import ForgeError
from gitops.forges.forge import Comment, Forge, PullRequest, commit_id
from gitops.forges.statuses import fit
from gitops.model.report import CommitStatus

_LONGEST = 255  # of a description or a link
_STATES = {"pending": "pending", "success": "success", "failure": "failed"}


class GitLab(Forge):
    _EDIT_METHOD = "PUT"
    _USER_NAME = "username"
    _OPEN = "opened"
    _RIGHTS = "the api scope and a role that may run the branch's pipelines"

    def post_status(self, sha: str, status: CommitStatus, link: str | None = None, ref: str | None = None) -> None:
        fields = {
            "state": _STATES[status.state],
            "name": status.context,
            "description": fit(status.description, _LONGEST),
            "target_url": link if link and len(link) <= _LONGEST else None,
            "ref": ref,
        }
        try:
            self._send_status(sha, fields)
        except ForgeError as failure:
            # A status that is pending already cannot be made pending again.
            if status.state != "pending" or "Cannot transition status" not in str(failure):
                raise

    def _authorization(self, token: str) -> dict[str, str]:
        return {"PRIVATE-TOKEN": token}

    @property
    def _repository_path(self) -> str:
        return f"/projects/{quote(self.options.repo or '', safe='')}"

    @property
    def _pulls_path(self) -> str:
        return f"{self._repository_path}/merge_requests"

    def _comments_path(self, number: int) -> str:
        return f"{self._pulls_path}/{number}/notes"

    def _comment_path(self, number: int, comment: int) -> str:
        return f"{self._comments_path(number)}/{comment}"

    def _open_into(self, branch: str) -> dict[str, str]:
        return {"state": self._OPEN, "target_branch": branch}

    def _has_head(self, data: Any) -> bool:
        return data["sha"] is not None  # null until GitLab has prepared a new merge request

    def _pull_request(self, data: Any) -> PullRequest:
        number, from_fork = int(data["iid"]), data["source_project_id"] != data["target_project_id"]
        head_ref = f"refs/merge-requests/{number}/head"
        return PullRequest(number, commit_id(data["sha"]), head_ref, data["target_branch"], from_fork)

    def _comment(self, data: Any) -> Comment:
        return Comment(int(data["id"]), (data.get("author") or {}).get("username", ""), data["body"] or "")
