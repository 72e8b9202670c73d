import base64
import hmac
import time

import pytest

from gitops.forges.push_hook import verify

# The example in GitHub's "Validating webhook deliveries".
SECRET, BODY = "It's a Secret to Everybody", b"Hello, World!"
DIGEST = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"


@pytest.mark.parametrize(
    "headers",
    [{"X-Hub-Signature-256": f"sha256={DIGEST}"}, {"x-gitea-signature": DIGEST}, {"X-Forgejo-Signature": DIGEST}],
)
def test_a_signature_covers_the_secret_and_the_body(headers):
    assert verify(headers, BODY, SECRET) and verify(headers, BODY, SECRET + "\n")
    assert not verify(headers, BODY + b" ", SECRET)
    assert not verify(headers, BODY, "another")


def test_gitlabs_plain_token():
    assert verify({"X-Gitlab-Token": SECRET}, BODY, SECRET)
    assert not verify({"X-Gitlab-Token": SECRET[:-1]}, BODY, SECRET)


@pytest.mark.parametrize(("age", "body", "accepted"), [(0, BODY, True), (900, BODY, False), (0, b"other", False)])
def test_gitlabs_signing_token(age, body, accepted):
    key, sent_at = b"k" * 32, int(time.time()) - age
    signature = base64.b64encode(hmac.digest(key, f"id.{sent_at}.".encode() + BODY, "sha256")).decode()
    headers = {"webhook-id": "id", "webhook-timestamp": str(sent_at), "webhook-signature": f"v1,old v1,{signature}"}
    assert verify(headers, body, "whsec_" + base64.b64encode(key).decode()) is accepted


@pytest.mark.parametrize(
    ("headers", "secret"),
    [
        ({}, SECRET),
        ({"X-Gitlab-Token": ""}, ""),
        ({"X-Gitea-Signature": hmac.digest(b"", BODY, "sha256").hex()}, ""),
        ({"X-Gitea-Signature": "\u00e9\udcff"}, SECRET),
        ({"webhook-timestamp": "9" * 5000, "webhook-signature": "v1,"}, "whsec_!"),
    ],
)
def test_nothing_else_passes(headers, secret):
    assert not verify(headers, BODY, secret)
