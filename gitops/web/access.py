"""Who may see what."""

import base64
import hmac

from starlette.exceptions import HTTPException
from starlette.requests import Request

from gitops.web.address import names_loopback
from gitops.web.links import SIGNATURE, run_signature


class Access:
    def __init__(self, token: str | None) -> None:
        self._token = (token or "").strip()

    def check_host(self, request: Request) -> None:
        """Without a token, any site could read the pages by pointing its own name at 127.0.0.1."""
        if not self._token and not names_loopback(request.headers.get("host", "")):
            raise HTTPException(403, "Without a token, this service answers only as localhost or a loopback address.")

    def admit(self, request: Request) -> str | None:
        """Raises, or gives the signature if that is all that the visitor has."""
        self.check_host(request)
        if not self._token or hmac.compare_digest(_presented(request), self._token.encode(errors="surrogateescape")):
            return None
        signature = request.query_params.get(SIGNATURE)
        if signature and "run" in request.path_params:
            expected = run_signature(request.path_params["environment"], request.path_params["run"], self._token)
            if hmac.compare_digest(signature.encode(), expected.encode()):
                return signature
        raise HTTPException(
            401,
            "This needs the web token, as a bearer token or as the password of any user name.",
            {"WWW-Authenticate": 'Basic realm="gitops", charset="UTF-8"'},
        )


def _presented(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
