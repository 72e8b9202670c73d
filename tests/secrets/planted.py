"""A repository with a marked value in every place that one can be: first sound, then changed, then broken."""

import json

import yaml

from tests.secrets.search import VALUE, encoded, value
from tests.support import samples

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n  namespace: default\n"
# The body of a Secret that is refused or does not parse. `@` stands for the marked value.
MALFORMED = {
    "not-base64": "data: {password: '@!'}",
    "list-value": "stringData: {password: [@]}",
    "map-value": "data:\n  password:\n    inner: @",
    "scalar-data": "data: @",
    "list-data": "stringData:\n- @",
    "misspelt-field": "stringdata: {password: @}",
    "bad-key": "stringData: {'not a key': @}",
    "repeated-key": "stringData:\n  password: @\n  password: @",
    "outdented": "stringData:\npassword: @",
    "docker-json": "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: '{@'}",
    "tls-half": "type: kubernetes.io/tls\nstringData: {tls.key: @}",
    "open-quote": 'stringData:\n  password: "@',
    "open-brace": "stringData: {password: @",
    "tab": "stringData:\n\tpassword: @",
    "alias": "stringData:\n  password: *@",
    "tag": "stringData:\n  password: !!int @",
    "binary-tag": "stringData:\n  password: !!binary @",
    "colon": "stringData:\n  password: @: @",
    "escape": 'stringData:\n  password: "@\\q"',
    "control": "stringData:\n  password: @\x01",
    "no-space": "stringData:\n  password:@",
    "merge": "stringData:\n  <<: @",
}


def _secret(name, mark, **fields):
    return samples.make("v1", "Secret", name, "default", **({"stringData": {"password": value(mark)}} | fields))


def _template(mark, **fields):
    return _secret("made", mark, **fields) | {"metadata": {"name": "made", "namespace": "{{.Namespace}}"}}


def _promise(name, *dependencies):
    promise = samples.promise(name, "v1", samples.crd(group=f"{name}.example.com"))
    promise["spec"]["dependencies"] = list(dependencies)
    return promise


def served():
    """What the catalog serves to those who have the secretRef's token, by path."""
    return {
        "/good.yaml": yaml.safe_dump(_promise("fetched", _secret("fetched", "fetched"))),
        "/torn.yaml": HEAD.format(name="torn") + f'stringData:\n  password: "{value("fetched-torn")}',
        "/secret.yaml": yaml.safe_dump(_secret("no-promise", "fetched-secret")),
    }


def _release(name, url):
    return samples.release(name, "v1", url, secretRef={"name": "token", "namespace": "default"})


def sound(round_, age, catalog):
    """`round_` changes every value."""

    def sealed(body, only="^(data|stringData)$"):
        return age.encrypt(yaml.safe_dump(body), only=only)

    applied = json.dumps(_secret("exported", f"last-applied{round_}"))
    header = {"authorizationHeader": f"Bearer {value('secret-ref')}"}
    return {
        "plain.yaml": _secret("plain", f"plain{round_}"),
        "data.json": json.dumps(_secret("data", "", stringData=None, data={"k": encoded(value(f"data{round_}"))})),
        "lines.yaml": HEAD.format(name="lines") + f"stringData:\n  key: |\n    one\n    {value(f'block{round_}')}\n",
        "list.yaml": {"apiVersion": "v1", "kind": "List", "items": [_secret("listed", f"listed{round_}")]},
        "exported.yaml": _secret("exported", f"exported{round_}", annotations={LAST_APPLIED: applied}),
        "frozen.yaml": _secret("frozen", "frozen", immutable=True),
        "adopted.yaml": _secret("adopted", f"adopted{round_}"),
        "sops.yaml": sealed(_secret("sops", f"sops{round_}")),
        "sops-map.yaml": sealed(samples.config_map("sops-map", value(f"sops-map{round_}"))),
        "sops-hook.yaml": sealed(samples.hook("sealed", _map_template(f"sops-hook{round_}"))),
        "hook.yaml": samples.hook("setup", _template(f"template{round_}")),
        "plane.yaml": samples.control_plane("edge", "setup", "sealed"),
        "promise.yaml": _promise("inline", _secret("dependency", f"dependency{round_}")),
        "token.yaml": _secret("token", "", stringData=header),
        "release.yaml": _release("fetched", f"{catalog}/good.yaml"),
        "url-map.yaml": samples.config_map("url", f"postgresql://me:{value(f'url{round_}')}@db.example.com/a"),
        "overlay/kustomization.yaml": _generator(f"literal{round_}"),
        "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
        "chart/values.yaml": f"password: {value(f'helm{round_}')}\n",
        "chart/templates/a.yaml": HEAD.format(name="helm") + "data: {password: {{ .Values.password | b64enc }} }\n",
    }


def _map_template(mark):
    return samples.config_map("made", value(mark), "{{.Namespace}}")


def _generator(mark, more=""):
    return f"secretGenerator:\n- name: generated\n  namespace: default\n  literals: [k={value(mark)}{more}]\n"


def broken(age, catalog):
    """Over the sound files."""
    files = {
        f"malformed/{name}.yaml": (HEAD.format(name=name) + body.replace("@", value(name)) + "\n").encode()
        for name, body in MALFORMED.items()
    }
    host = catalog.removeprefix("http://")
    bad_label = {"labels": {"team": "not a label value"}}
    sealed_label = samples.config_map("made", "1", "{{.Namespace}}", labels={"a": value("sops label")})
    deployment = samples.deployment("sops-web", replicas=value("sops-replicas"))
    return files | {
        "plain.yaml": _secret("plain", "bad-label", **bad_label),
        "frozen.yaml": _secret("frozen", "immutable", immutable=True),
        "data.json": json.dumps(_secret("data", "torn-json"))[:-2],
        "twice.yaml": [_secret("twice", "first"), _secret("twice", "second")],
        "homeless.yaml": _secret("homeless", "homeless") | {"metadata": {"name": "a", "namespace": "nowhere"}},
        "nameless.yaml": _secret("", "nameless"),
        "lower-case.yaml": _secret("lower", "lower-case") | {"kind": "secret"},
        "misspelt-kind.yaml": _secret("misspelt", "misspelt-kind") | {"kind": "Secrets"},
        "wrong-version.yaml": _secret("version", "wrong-version") | {"apiVersion": "v2"},
        "one-line.yaml": json.dumps(_secret("one-line", "one-line", **bad_label)),
        "latin1.yaml": (HEAD.format(name="latin1") + f"stringData: {{k: {value('latin1')}é}}").encode("latin-1"),
        "sops.yaml": age.encrypt(yaml.safe_dump(_secret("sops", "", data={"k": value("sops-not-base64")}))),
        "sops-web.yaml": age.encrypt(yaml.safe_dump(deployment), only="^replicas$"),
        "hook.yaml": samples.hook("setup", _template("", stringData=None, data={"k": value("template-not-base64")})),
        "sops-hook.yaml": age.encrypt(yaml.safe_dump(samples.hook("sealed", sealed_label)), only="^labels$"),
        "hook-syntax.yaml": samples.hook("syntax", _template("template-syntax {{ .A ")),
        "hook-function.yaml": samples.hook("function", _template("", stringData={"k": "{{ " + VALUE + "_function }}"})),
        "hook-yaml.yaml": samples.hook("yaml", _template("template-variable{{ .Missing }}")),
        "planes.yaml": [samples.control_plane(name, name) for name in ("syntax", "function", "yaml", "sealed")],
        "promise.yaml": _promise("inline", _secret("dependency", "", data={"k": value("dependency-not-base64")})),
        "releases.yaml": [_release(name, f"{catalog}/{name}.yaml") for name in ("torn", "secret", "echo")],
        "url.yaml": samples.release("url", "v1", f"http://me:{value('url')}@{host}/no.yaml?token={value('query')}"),
        "overlay/kustomization.yaml": _generator("literal-repeated", f", k={value('again')}, {value('no-key')}"),
        "chart/templates/b.yaml": "{{ fail .Values.password }}",
    }


def live_secret(name, mark):
    """As `kubectl apply` leaves it."""
    return _secret(name, mark, annotations={LAST_APPLIED: json.dumps(_secret(name, mark))})
