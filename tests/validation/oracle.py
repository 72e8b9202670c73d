"""Asks a real API server for its verdict."""

import json
from urllib.parse import quote

import httpx

from gitops.model.identity import group_of
from gitops.validation.catalog import builtin_kinds, crd_kind_info
from tests.support.processes import eventually


class Oracle:
    def __init__(self, http, crd=None):
        self.http, self.crd = http, crd

    def kind_of(self, body):
        return builtin_kinds().get((group_of(body["apiVersion"]), body["kind"])) or crd_kind_info(self.crd)

    def apply(self, body, namespace, *, dry_run=True):
        kind = self.kind_of(body)
        prefix = f"/{'apis' if kind.group else 'api'}/{body['apiVersion']}"
        scope = f"/namespaces/{namespace}" if kind.namespaced else ""
        return self.http.patch(
            f"{prefix}{scope}/{kind.plural}/{quote(body['metadata']['name'], safe='')}",
            params={"fieldManager": "test", "force": "true", "fieldValidation": "Strict"}
            | ({"dryRun": "All"} if dry_run else {}),
            headers={"Content-Type": "application/apply-patch+yaml"},
            content=json.dumps(body, ensure_ascii=False).encode(),
        )

    def refusal(self, body, namespace):
        """The server's message, or None if it accepts."""
        try:
            answer = self.apply(body, namespace)
        except httpx.RemoteProtocolError:  # the server's handler panics on a few malformed objects
            return json.dumps({"message": "the server closed the connection"})
        return None if answer.is_success else answer.text

    def store(self, body, namespace):
        answer = self.apply(body, namespace, dry_run=False)
        assert answer.is_success, answer.text
        if body["kind"] == "CustomResourceDefinition":
            spec = body["spec"]
            path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            eventually(lambda: self.http.get(path).is_success, "the CRD", 60)

    def add_namespace(self, name):
        self.store({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, None)
