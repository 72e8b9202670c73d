from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitops.net.urls import Remote, parse_remote, without_credentials

PIECES = ["https://", "ssh://", "git", "@", ":", "/", "22", "[::1]", "a.b", ".git", "?", "#", "%", " ", "\n", "é", "-"]
url_like = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://GitHub.com:443/a/b.git/", Remote("https", "github.com", None, "a/b.git")),
        ("http://u:p%40@h:3000/a/b/c", Remote("http", "h", 3000, "a/b/c", "u", "p@")),
        ("git+ssh://git@[::1]:2222/a", Remote("ssh", "::1", 2222, "a", "git")),
        ("git@host:a/b.git", Remote("ssh", "host", None, "a/b.git", "git", in_home=True)),
        ("host:/srv/a", Remote("ssh", "host", None, "srv/a")),
    ],
)
def test_remotes(url, expected):
    assert parse_remote(url) == expected


@pytest.mark.parametrize(
    "text",
    ["", ".", "/a:b", "./a:b", "file:///a", "ftp://h/a", "https://h:99999/a", "ssh://-oX/a", "ext::sh", "https://"],
)
def test_what_is_no_remote(text):
    assert parse_remote(text) is None


@given(url_like | st.text())
def test_a_remotes_url_names_the_same_place(text):
    without_credentials(text)
    if remote := parse_remote(text):
        again = parse_remote(remote.url)
        assert (again.origin, again.path, again.password) == (remote.origin, remote.path, None)


@given(st.text(min_size=1).map(lambda text: quote(text, safe=":@!$&'()*+,;=")))
def test_no_password_survives(password):
    url = f"https://me:{password}@host/a.git"
    assert parse_remote(url).url == "https://host/a.git"
    assert without_credentials(f"cannot read '{url}': no") == "cannot read 'https://host/a.git': no"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://token@h/a and ssh://u:p@g/b", "https://h/a and ssh://g/b"),
        ("postgresql+psycopg://u:p/?#x@db/state", "postgresql+psycopg://db/state"),
        ("https://h:8443/chart@v1", "https://h:8443/chart@v1"),
        ("https://h/p.yaml?ref=v1&token=a.b: 404", "https://h/p.yaml?ref=v1&token=***: 404"),
        ("https://a/x,https://u:p@b/y", "https://a/x,https://b/y"),
        ("mail a@b.c", "mail a@b.c"),
    ],
)
def test_credentials_in_text(text, expected):
    assert without_credentials(text) == expected
