from gitops.model.equality import differs
from gitops.model.report import Change
from gitops.plan.diff import diff
from tests.support.samples import config_map, hook, make, secret


def thing(**spec):
    return make("example.com/v1", "Thing", "t", spec=spec)


def test_an_inserted_list_item_is_one_change():
    before, after = thing(env=[{"name": "B", "value": "1"}]), thing(env=[{"name": "A"}, {"name": "B", "value": "1"}])
    assert diff(before, after) == [Change("spec.env[0]", None, {"name": "A"})]


def test_a_reordered_list_is_a_change():
    assert len(diff(thing(env=[{"name": "A"}, {"name": "B"}]), thing(env=[{"name": "B"}, {"name": "A"}]))) == 2


def test_a_list_of_words_changes_whole():
    assert diff(thing(args=["a"]), thing(args=["b", "a"])) == [Change("spec.args", ["a"], ["b", "a"])]


def test_true_is_not_one():
    assert diff(thing(on=1), thing(on=True)) == [Change("spec.on", 1, True)]
    assert differs(thing(on=1), thing(on=True))


def test_keys_with_dots_are_in_brackets_and_bookkeeping_is_left_out():
    after = config_map("a", labels={"app.kubernetes.io/name": "x"}, annotations={"gitops.sync/owner": "o"})
    assert diff(config_map("a"), after | {"status": {"a": 1}}) == [
        Change("metadata.labels[app.kubernetes.io/name]", None, "x")
    ]


def test_a_secret_inside_another_object_is_hidden():
    changes = diff(hook("h", secret("s", "old")), hook("h", secret("s", "new"))) + diff(
        None, hook("h", secret("s", "new"))
    )
    assert changes[0] == Change("spec.templates[0].stringData.password", "***", "***")
    assert "new" not in repr(changes)


def test_every_value_of_a_decrypted_object_is_hidden():
    assert diff(config_map("a"), config_map("a", "2"), hide_all=True) == [Change("data.key", "***", "***")]


def test_a_move_to_another_version_is_a_change():
    moved = thing() | {"apiVersion": "example.com/v2"}
    assert diff(thing(), moved) == [Change("apiVersion", "example.com/v1", "example.com/v2")]
