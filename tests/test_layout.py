"""Imports go one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports(file, nodes=ast.walk):
    for node in nodes(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def packages_used_by(*patterns):
    return {name.split(".")[0] for pattern in patterns for file in ROOT.glob(pattern) for name in imports(file)}


def test_each_part_imports_only_what_it_may():
    assert not {"gradio", "app"} & packages_used_by("crosspin/**/*.py")
    assert not {"crosspin", "recot"} & packages_used_by("ocgnet/*.py")
    assert not {"crosspin", "ocgnet"} & packages_used_by("recot/*.py")
    matcher = "crosspin/backends/match/*.py", "crosspin/backends/ground/*.py", "crosspin/nets/box*.py"
    assert not {"ocgnet", "recot"} & packages_used_by(*matcher)


def test_there_is_no_cycle_even_among_type_annotations():
    def outside_functions(node):
        yield node
        for child in () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node):
            yield from outside_functions(child)

    files = [file for file in ROOT.glob("crosspin/**/*.py") if file.stem != "__init__"]
    graph = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): set(imports(file, outside_functions)) for file in files
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("crosspin.location") < order.index("crosspin.backends.answer")
