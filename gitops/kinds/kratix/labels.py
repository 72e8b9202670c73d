"""The labels by which Kratix ties a release, its Promise and the Promise's CRD together."""

VERSION = "kratix.io/promise-version"
RELEASE_NAME = "kratix.io/promise-release-name"
PROMISE_NAME = "kratix.io/promise-name"
