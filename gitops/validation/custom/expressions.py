"""The CEL rules of a CRD (`x-kubernetes-validations`).

The CEL library is not Kubernetes' own. A rule refuses an object only where the two are known to agree; any other
rule is reported as not checked.
"""

import functools
import re
from typing import Any

from gitops.model.identity import Object, dig
from gitops.validation.custom.schema import ENVELOPE, Node
from gitops.validation.custom.values import earlier_items
from gitops.validation.field import Field
from gitops.validation.scalars import is_integer, parse_base64, parse_time
from gitops.validation.suggest import did_you_mean

_STRING = re.compile(r"""[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//[^\n]*""")
_SELECTION = re.compile(r"(?<![\w.])(?:self|oldSelf)((?:\.[A-Za-z_]\w*\b(?!\s*\())+)")
_ESCAPES = (("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__"))
_RESERVED = frozenset(
    "true false null in as break const continue else for function if import let loop package namespace return "  # noqa: SIM905
    "var void while".split()
)
_MACROS = re.compile(r"\.(?:all|exists|exists_one|map|filter)\s*\(")
# The library's versions of these extensions behave as Kubernetes' do.
_EXTENSIONS = ("split", "join", "lowerAscii", "upperAscii", "trim", "replace", "substring", "charAt", "sum")
_LONGEST_RULE = 10_000


class _Unfaithful(Exception):
    """The library cannot be trusted with this rule or value."""


def check_rules(field: Field, node: Node, old: Any, *, resource: bool = False) -> None:
    """Runs the rules at and below a value that has the schema's types."""
    value = field.value
    if value is None or not node.has_rules:
        return
    for rule in node.rules:
        _check_rule(field, node, old, rule, resource or node.embedded)
    if isinstance(value, dict):
        for key in value:
            if child := node.child(key):
                check_rules(field[key] if key in node.properties else field.entry(key), child, dig(old, key))
    elif isinstance(value, list) and node.items:
        for item, before in zip(field, earlier_items(value, node, old), strict=True):
            check_rules(item, node.items, before)


def rule_faults(source: str, node: Node, resource: bool) -> list[str]:
    """Why the server could not compile a rule, as far as that can be told from the text."""
    code = _STRING.sub('""', source)
    if any(code.count(opening) != code.count(closing) for opening, closing in ("()", "[]", "{}")):
        return ["its brackets do not pair up"]
    if re.search(r"(?<![=!<>])=(?!=)", code):
        return ["write == to compare"]
    faults = []
    for selection in _SELECTION.findall(code):
        level, names = node, selection[1:].split(".")
        for name in [] if (resource and names[0] in ENVELOPE) else names:
            if level.type != "object" or level.values or level.embedded:
                break
            declared = {spelling: child for key, child in level.properties.items() for spelling in (key, _escaped(key))}
            if name not in declared:
                faults.append(f"undefined field '{name}'{did_you_mean(name, level.properties)}")
                break
            level = declared[name]
    return faults


def _check_rule(field: Field, node: Node, old: Any, rule: Object, resource: bool) -> None:
    source = rule["rule"]
    transition = "oldSelf" in _STRING.sub("", source)
    if transition and old is None and not rule.get("optionalOldSelf"):
        return
    if old == field.value and not transition:
        return  # ratcheting
    try:
        variables = {"self": _to_cel(field.value, node, resource)}
        if transition:
            variables["oldSelf"] = _to_cel(old, node, resource)
        if rule.get("optionalOldSelf"):
            raise _Unfaithful
        if _holds(source, variables):
            return
    except _Unfaithful:
        field.warn("UncheckedRule", f"only a cluster can evaluate the CRD's rule {' '.join(source.split())[:200]}")
        return
    except KeyError as absent:
        field.invalid(f"no such key: {absent.args[0]} evaluating rule: {rule.get('message') or source.strip()}")
        return
    place = field
    for step in str(rule.get("fieldPath") or "").split(".")[1:]:
        if isinstance(place.value, dict) and step.isidentifier():
            place = place[step]
    message = _message(rule, variables)
    if transition:
        place.immutable(f"Invalid value: {message}")
    else:
        place.invalid(message)


def _holds(source: str, variables: Object) -> bool:
    # The library counts a string's bytes where CEL counts its characters.
    if "size" in source and not (source.isascii() and repr(variables).isascii()):
        raise _Unfaithful
    result = _evaluate(source, variables)
    if not isinstance(result, bool):
        raise _Unfaithful
    return result


def _message(rule: Object, variables: Object) -> str:
    fallback = str(rule.get("message") or f"failed rule: {rule['rule']}").strip()
    if not isinstance(rule.get("messageExpression"), str):
        return fallback
    try:
        computed = _evaluate(rule["messageExpression"], variables)
    except (_Unfaithful, KeyError):
        return fallback  # as the server does
    return computed if isinstance(computed, str) and computed.strip() else fallback


def _evaluate(source: str, variables: Object) -> Any:
    """Raises KeyError where the server too would fail on an absent field."""
    import cel

    program = _compile(source)
    if program is None:
        raise _Unfaithful
    try:
        return program.execute(cel.Context(variables, _extensions()))
    except KeyError as absent:
        if _MACROS.search(source):  # CEL's macros can absorb an error
            raise _Unfaithful from absent
        raise
    except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as failure:
        raise _Unfaithful from failure


@functools.lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    import cel

    try:
        return cel.compile(source) if len(source) <= _LONGEST_RULE else None
    except ValueError:
        return None


@functools.cache
def _extensions() -> dict[str, Any]:
    from cel.stdlib import STDLIB_FUNCTIONS

    return {name: STDLIB_FUNCTIONS[name] for name in _EXTENSIONS}


def _to_cel(value: Any, node: Node | None, resource: bool = False) -> Any:
    """The value as a rule sees it: typed by its schema, with escaped field names and no null fields."""
    if node is None:
        return value
    if isinstance(value, dict):
        result = {}
        for key, item in value.items():
            if key not in node.properties or (resource and key in ENVELOPE):
                result[key] = _to_cel(item, node.values)
            elif item is not None:
                result[_escaped(key)] = _to_cel(item, node.properties[key], node.properties[key].embedded)
                if key in _RESERVED:
                    result[key] = result[_escaped(key)]
        if resource and "metadata" in result:
            result["metadata"] = {
                key: name for key in ("name", "generateName") if (name := dig(value, "metadata", key))
            }
        return result
    if isinstance(value, list):
        return [_to_cel(item, node.items) for item in value]
    if isinstance(value, str):
        return _typed_text(value, node.raw.get("format"))
    if node.type == "number" and is_integer(value) and abs(value) < 2**63:
        return float(value)
    return int(value) if is_integer(value) else value


def _typed_text(text: str, format_name: Any) -> Any:
    if format_name == "byte":
        typed: Any = parse_base64(text)
    elif format_name in ("date", "date-time"):
        typed = parse_time(f"{text}T00:00:00Z" if format_name == "date" else text)
    elif format_name == "duration":
        typed = _evaluate("duration(text)", {"text": text})
    else:
        return text
    if typed is None:
        raise _Unfaithful
    return typed


def _escaped(name: str) -> str:
    if name in _RESERVED:
        return f"__{name}__"
    for character, escape in _ESCAPES:
        name = name.replace(character, escape)
    return name
