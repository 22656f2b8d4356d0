"""Trees of metrics, as frameworks return them: their leaves, and the tags of those.

A loop passes trees of one outline again and again. So taking a tree apart builds no text, and
the caller looks up what it knows of the outline.
"""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tbwriter._errors import BadTypeError
from tbwriter._limits import MAX_NESTING, check_nesting, check_size
from tbwriter._values import PLAIN_NUMBERS, as_key, as_tag, as_utf8, brief

MAX_LEAVES = 1 << 20

# A branch's keys, and then each child's outline, unless all are leaves. A leaf's outline is None.
Outline = tuple[Any, ...]

_leaf_types = set(PLAIN_NUMBERS)  # and the types of the arrays that were met
_all_leaves, _all_plain = _leaf_types.issuperset, PLAIN_NUMBERS.issuperset


def take_apart(tree: Any, leaves: list[Any], *, series: bool = False) -> tuple[Outline, bool]:
    """Append the tree's leaves to `leaves`. With `series`, a list of plain numbers is a leaf.

    Returns the outline, and whether all leaves are known to be plain numbers.
    """
    if type(tree) is dict and len(tree) <= MAX_LEAVES:
        if _all_plain(map(type, tree.values())):
            leaves += tree.values()
            return (tuple(tree),), True
        outline = _walk_two_levels(tree, leaves)
        if _all_plain(map(type, leaves)):
            return outline, True
        if _all_leaves(map(type, leaves)):
            return outline, False
    leaves.clear()
    walked = _walk(tree, leaves, series, 1)
    if walked is None:
        raise BadTypeError(
            "the values must be a mapping, a NamedTuple, a dataclass, a list or a tuple, whose "
            f"keys, fields or positions give the tags; not {brief(tree)}"
        )
    return walked, _all_plain(map(type, leaves))


def tags_of(outline: Outline, prefix: str) -> tuple[str, ...]:
    """The tag of each leaf: `prefix`, and then its keys joined with "/"."""
    return tuple(map(as_tag, _paths(outline, as_utf8(prefix, "prefix").decode())))


def _walk_two_levels(tree: dict[Any, Any], leaves: list[Any]) -> Outline:
    """`_walk` for the usual tree. It takes the values of each inner dict for leaves, unchecked."""
    outline: list[Any] = [tuple(tree)]
    for child in tree.values():
        if type(child) is dict and len(leaves) <= MAX_LEAVES:
            leaves += child.values()
            outline.append((tuple(child),))
        else:
            leaves.append(child)
            outline.append(None)
    return tuple(outline if any(outline[1:]) else outline[:1])


def _walk(node: Any, leaves: list[Any], series: bool, depth: int) -> Outline | None:
    children: Collection[Any]
    if type(node) is dict:
        keys, children = tuple(node), node.values()
    elif type(node) not in _leaf_types and (branch := _open(node, series)):
        keys, children = branch
    else:
        leaves.append(node)
        return None
    if depth > MAX_NESTING or len(leaves) > MAX_LEAVES:
        check_nesting(depth, f"the mapping or sequence with the keys {brief(keys)}")
        check_size("the tree of values", len(leaves), MAX_LEAVES, "or more leaves")
    if _all_leaves(map(type, children)):
        leaves += children
        return (keys,)
    return (keys, *[_walk(child, leaves, series, depth + 1) for child in children])


def _open(node: Any, series: bool) -> tuple[tuple[Any, ...], Collection[Any]] | None:
    """The keys and the children of a branch; None for a leaf."""
    kind = type(node)
    if isinstance(node, list | tuple):
        # The second is for the likes of `torch.return_types.max`.
        fields = getattr(kind, "_fields", None) or getattr(kind, "__match_args__", ())
        if fields and len(fields) == len(node):
            return tuple(fields), node
        if series and _all_plain(map(type, node)):
            return None
        check_size("a list or tuple of values", len(node), MAX_LEAVES, "items")
        return tuple(range(len(node))), node
    if isinstance(node, Mapping):
        return tuple(node.keys()), tuple(node.values())  # a `TensorDict` iterates over its batch
    if callable(getattr(kind, "item", None)):
        _leaf_types.add(kind)
    elif dataclasses.is_dataclass(kind):
        names = tuple([field.name for field in dataclasses.fields(node)])
        return names, [getattr(node, name) for name in names]
    return None


def _paths(outline: Outline, prefix: str) -> Iterator[str]:
    keys: Sequence[Any] = outline[0]
    for key, child in zip(keys, outline[1:] or [None] * len(keys), strict=True):
        path = prefix + as_key(key, prefix)
        if child is None:
            yield path
        else:
            yield from _paths(child, path + "/")
