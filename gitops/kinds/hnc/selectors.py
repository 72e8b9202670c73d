"""The annotations by which an object chooses the descendants that get a copy of it."""

import re
from collections.abc import Callable, Mapping

from gitops.kinds.hnc.tree import DEPTH_SUFFIX
from gitops.kinds.objects import invalid_value, quoted, text_at
from gitops.model.fieldpath import child_path
from gitops.model.identity import Object, Ref
from gitops.model.problem import Refused, error
from gitops.validation.names import dns_label_errors, label_key_errors, label_value_errors
from gitops.validation.selectors import matches

_PREFIX = "propagate.hnc.x-k8s.io/"
_TRUE = ("1", "t", "T", "TRUE", "true", "True")  # as Go reads a boolean
_FALSE = ("0", "f", "F", "FALSE", "false", "False")
_TERM = re.compile(r"(?:[^,(]|\([^()]*\))*+")
_REQUIREMENT = re.compile(
    r"(?P<absent>!)?\s*(?P<key>[^\s!=(),]++)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[^\s(),]*+)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*+)\))?"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def is_selected(source: Object, labels: Mapping[str, str], *, by_default: bool) -> bool:
    """Whether a namespace with these labels gets a copy. Raises `Refused` for a selector that does not parse."""

    def verdict(annotation: str, judge: Callable[[str], bool]) -> bool | None:
        text = text_at(source, "metadata", "annotations", _PREFIX + annotation).strip()
        try:
            return judge(text) if text else None
        except ValueError as cause:
            field, ref = child_path("metadata.annotations", _PREFIX + annotation), Ref.of(source)
            message = f"{ref}: {invalid_value(field, text, str(cause))}"
            raise Refused(error("CannotParseSelector", message, field, subject=ref)) from cause

    by_labels = verdict("select", lambda text: matches(_label_selector(text), labels))
    by_tree = verdict("treeSelect", lambda text: matches(_tree_selector(text), labels))
    nowhere, everywhere = verdict("none", _boolean), verdict("all", _boolean)
    if by_labels is False or by_tree is False or nowhere:
        return False
    return bool(by_default or by_labels or by_tree or everywhere)


def _boolean(text: str) -> bool:
    if text not in _TRUE + _FALSE:
        raise ValueError('must be "true" or "false"')
    return text in _TRUE


def _tree_selector(text: str) -> Object:
    """`a, !b`: the subtree of a, but not that of b."""
    terms = [term.strip() for term in text.split(",")]
    for term in terms:
        if dns_label_errors(term.removeprefix("!")):
            raise ValueError(f"{quoted(term)} is not a valid namespace name")
    if sum(not term.startswith("!") for term in terms) > 1:
        raise ValueError("should only have one non-negated namespace")
    return _label_selector(",".join(term + DEPTH_SUFFIX for term in terms))


def _label_selector(text: str) -> Object:
    """`env=prod, tier in (a, b), !legacy`, as a LabelSelector."""
    requirements, position = [], 0
    while position <= len(text):
        term = _TERM.match(text, position)
        assert term  # it can match nothing
        if text[term.end() : term.end() + 1] == "(":
            raise ValueError("a parenthesis is not closed")
        requirements.append(_requirement(term[0].strip()))
        position = term.end() + 1
    return {"matchExpressions": requirements}


def _requirement(term: str) -> Object:
    found = _REQUIREMENT.fullmatch(term)
    operator = found and (found["sign"] or found["word"])
    if not found or (operator and found["absent"]) or label_key_errors(found["key"]):
        raise ValueError(f"{quoted(term)} is not a label requirement")
    if not operator:
        return {"key": found["key"], "operator": "DoesNotExist" if found["absent"] else "Exists"}
    values = [value.strip() for value in (found["value"] or found["values"] or "").split(",")]
    if any(map(label_value_errors, values)):
        raise ValueError(f"{quoted(term)} has a value that no label can have")
    return {"key": found["key"], "operator": _OPERATORS[operator], "values": values}
