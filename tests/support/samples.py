"""Small valid objects for tests to vary."""

HNC = "hnc.x-k8s.io/v1alpha2"
KUBEFLEX = "tenancy.kflex.kubestellar.org/v1alpha1"
KRATIX = "platform.kratix.io/v1alpha1"


def make(api_version, kind, name, namespace=None, annotations=None, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **fields}


def namespace(name, **more):
    return make("v1", "Namespace", name, **more)


def config_map(name, value="1", namespace="default", **more):
    return make("v1", "ConfigMap", name, namespace, data={"key": value}, **more)


def secret(name, value, namespace="default", **more):
    return make("v1", "Secret", name, namespace, stringData={"password": value}, **more)


def pod_template(name, image="web:1", **more):
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "web", "image": image}], **more}}


def deployment(name, image="web:1", namespace="default", annotations=None, **spec):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, image), **spec}
    return make("apps/v1", "Deployment", name, namespace, annotations, spec=spec)


def job(name, image="task:1", **more):
    spec = {"template": pod_template("task", image, restartPolicy="Never")}
    return make("batch/v1", "Job", name, "default", spec=spec, **more)


def role(name, namespace, verb="get"):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]
    return make("rbac.authorization.k8s.io/v1", "Role", name, namespace, rules=rules)


def crd(kind="Widget", group="example.com", scope="Namespaced", size_type="integer"):
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": {"type": size_type}}}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]}
    return make("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def widget(name, size=1, namespace="default", group="example.com"):
    return make(f"{group}/v1", "Widget", name, namespace, spec={"size": size})


def anchor(name, parent, labels=None):
    pairs = [{"key": key, "value": value} for key, value in (labels or {}).items()]
    return make(HNC, "SubnamespaceAnchor", name, parent, spec={"labels": pairs})


def hierarchy(namespace, **spec):
    return make(HNC, "HierarchyConfiguration", "hierarchy", namespace, spec=spec)


def hook(name, *templates):
    return make(KUBEFLEX, "PostCreateHook", name, spec={"templates": list(templates)})


def control_plane(name, *hooks, **spec):
    spec = {"type": "k8s", "backend": "shared", "postCreateHooks": [{"hookName": each} for each in hooks], **spec}
    return make(KUBEFLEX, "ControlPlane", name, spec=spec)


def promise(name, version, api=None):
    return make(KRATIX, "Promise", name, labels={"kratix.io/promise-version": version}, spec={"api": api or crd()})


def release(name, version, url, **source):
    return make(
        KRATIX, "PromiseRelease", name, spec={"version": version, "sourceRef": {"type": "http", "url": url, **source}}
    )


def standalone(name, namespace="default", **spec):
    return make("enterprise.splunk.com/v4", "Standalone", name, namespace, spec=spec)
