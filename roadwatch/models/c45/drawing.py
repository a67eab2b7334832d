"""A tree as indented text, and as an SVG picture that needs no other program."""

from collections.abc import Iterator
from html import escape

from roadwatch.models.c45.rules import branch_condition, number
from roadwatch.models.c45.tree import EPSILON, LEAF, Tree

_LINE_PX, _CHARACTER_PX, _PADDING_PX, _LINK_PX = 26, 7.3, 6, 24
_COLOURS = ("#a6cee3", "#fdbf6f", "#b2df8a", "#fb9a99", "#cab2d6", "#ffff99", "#8dd3c7", "#fccde5")


def _depth_first(tree: Tree) -> Iterator[tuple[int, int]]:
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        waiting.extend((child, depth + 1) for child in reversed(tree.children(node)))


def _caption(tree: Tree, node: int) -> str:
    """The branch that leads here, and at a leaf its class with (cases/errors)."""
    condition = str(branch_condition(tree, node)) if node else ""
    if tree.feature[node] != LEAF:
        return condition or f"{number(round(tree.cases[0], 2))} cases"
    label = tree.majority[node]
    cases, errors = tree.cases[node], tree.cases[node] - tree.counts[node, label]
    tally = "/".join(number(round(n, 2)) for n in ([cases, errors] if errors > EPSILON else [cases]))
    return f"{condition}{': ' if node else ''}{tree.classes[label]} ({tally})"


def to_text(tree: Tree) -> str:
    shown = ((node, depth) for node, depth in _depth_first(tree) if node or tree.n_nodes == 1)
    return "\n".join("|   " * (depth - 1) + _caption(tree, node) for node, depth in shown)


def to_svg(tree: Tree) -> str:
    """The root is at the left, and each leaf has a line, in its class's colour. Empty branches are left out."""
    order = [node for node, _ in _depth_first(tree) if tree.cases[node] > 0]
    captions = {node: _caption(tree, node) for node in order}
    width = {node: round(len(captions[node]) * _CHARACTER_PX) + 2 * _PADDING_PX for node in order}
    left = {0: _PADDING_PX}
    for node in order[1:]:
        left[node] = left[tree.parent[node]] + width[tree.parent[node]] + _LINK_PX
    leaves = [node for node in order if tree.feature[node] == LEAF]
    middle = {leaf: (line + 1.0) * _LINE_PX for line, leaf in enumerate(leaves)}
    for node in reversed(order):
        if heights := [middle[child] for child in tree.children(node) if child in middle]:
            middle[node] = (heights[0] + heights[-1]) / 2

    shapes = []
    for node in order:
        x, y = left[node], middle[node]
        if node:
            link = f"M{x - _LINK_PX} {middle[tree.parent[node]]:.1f}h{_LINK_PX / 2}V{y:.1f}H{x}"
            shapes.append(f'<path d="{link}" fill="none" stroke="#777"/>')
        fill = _COLOURS[tree.majority[node] % len(_COLOURS)] if tree.feature[node] == LEAF else "#eee"
        shapes.append(f'<rect x="{x}" y="{y - 10:.1f}" width="{width[node]}" height="20" rx="4" fill="{fill}"/>')
        shapes.append(f'<text x="{x + _PADDING_PX}" y="{y + 4:.1f}">{escape(captions[node])}</text>')
    right, bottom = max(left[node] + width[node] for node in order) + _PADDING_PX, (len(leaves) + 1) * _LINE_PX
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right}" height="{bottom}" viewBox="0 0 {right} {bottom}" '
        f'font-family="monospace" font-size="12">{"".join(shapes)}</svg>'
    )
