"""Tests of the source tree's structure: import order, cycles, directory sizes and names."""

import ast
import graphlib
import sys
from collections import Counter
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
MAX_FILES_PER_DIRECTORY = 15
PACKAGE_DIRECTORIES = {
    "gpoutlier.models": "models",
    "gpoutlier.custom_steps": "custom_steps",
    "gpoutlier.analysis": "analysis",
    "gpoutlier": "api",
}
SCRIPTS = {
    "anneal",
    "calibrate",
    "compare_models",
    "compare_samplers",
    "fit",
    "predict",
    "resample",
    "simulate",
}

# Each package lists its children in layers, lowest first. A child imports only from lower layers.
LAYERS = {
    "gpoutlier": [
        {"models"},
        {"custom_steps"},
        {"analysis"},
        {"cli", "distributions", "estimator"},
        {"__main__"},
    ],
    "gpoutlier.models": [
        {"array_types", "errors"},
        {"numerics", "parameters", "validation"},
        {"options", "terms"},
        {"kernels", "noise_models"},
        {"solvers", "distributions", "specification"},
        {"graph"},
        {"presets", "state"},
        {"posterior", "nuts_reference"},
    ],
    "gpoutlier.custom_steps": [
        {"proposals", "sampler_names"},
        {"transitions"},
        {"monte_carlo"},
        {"adaptation"},
        {"pymc_adapter"},
        {"evidence"},
    ],
    "gpoutlier.analysis": [
        {"tables"},
        {"parallel"},
        {"preprocessing"},
        {"results"},
        {"inference", "user_models"},
        {"model_selection"},
        {"reporting"},
        {"studies"},
        {"commands"},
        SCRIPTS,
    ],
}
# `Fit.plot` imports the plotting code when it is called.
UPWARD_IMPORT = ("gpoutlier.analysis.results.fit_result", "gpoutlier.analysis.reporting.fit_plots")


@cache
def find_modules():
    """Map the installed name of every source module to its path."""
    modules = {}
    for package, directory in PACKAGE_DIRECTORIES.items():
        for path in (ROOT / directory).rglob("*.py"):
            parts = path.relative_to(ROOT / directory).with_suffix("").parts
            modules[".".join([package, *parts]).removesuffix(".__init__")] = path
    return modules


def parse_file(path):
    return ast.parse(path.read_text("utf-8"))


def find_imported_names(node):
    """Yield every dotted name imported under `node`, except under `if TYPE_CHECKING`."""
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            assert level == 0, f"Line {node.lineno} has a relative import."
            yield from (f"{module}.{alias.name}" for alias in aliases)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            for statement in node.orelse:
                yield from find_imported_names(statement)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from find_imported_names(child)


@cache
def build_import_graph():
    """Map each module to the project's modules that it imports, without `UPWARD_IMPORT`."""
    modules = find_modules()
    graph = {}
    for module, path in modules.items():
        names = find_imported_names(parse_file(path))
        imported = {name if name in modules else name.rpartition(".")[0] for name in names}
        graph[module] = {name for name in imported if name.partition(".")[0] == "gpoutlier"}
    importer, imported_module = UPWARD_IMPORT
    graph[importer].discard(imported_module)
    return graph


def get_child_name(package, module):
    """Return the child of `package` that contains `module`, or None if there is none."""
    if not module.startswith(f"{package}."):
        return None
    return module.removeprefix(f"{package}.").partition(".")[0]


def test_import_finder_reports_plain_and_local_imports_but_not_type_checking_ones():
    source = """
import first.module
if TYPE_CHECKING:
    import ignored
def function():
    from second import name
"""
    assert list(find_imported_names(ast.parse(source))) == ["first.module", "second.name"]


@pytest.mark.parametrize("package", LAYERS)
def test_layers_list_every_child(package):
    children = {get_child_name(package, module) for module in find_modules()} - {None}
    assert children == set().union(*LAYERS[package])


@pytest.mark.parametrize("package", LAYERS)
def test_imports_refer_to_lower_layers(package):
    ranks = {child: rank for rank, layer in enumerate(LAYERS[package]) for child in layer}
    violations = []
    for module, imported_modules in build_import_graph().items():
        source = get_child_name(package, module)
        for imported in imported_modules:
            target = get_child_name(package, imported)
            if source and target and source != target and ranks[target] >= ranks[source]:
                violations.append(f"{module} imports {imported}")
    assert violations == []


def test_modules_do_not_import_the_top_level_package():
    importers = [module for module, names in build_import_graph().items() if "gpoutlier" in names]
    assert importers == []


def test_imported_modules_exist():
    assert set().union(*build_import_graph().values()) <= set(find_modules())


def test_import_graph_has_no_cycle():
    graphlib.TopologicalSorter(build_import_graph()).prepare()


def test_directories_have_at_most_fifteen_files():
    directories = [*PACKAGE_DIRECTORIES.values(), "tests", "benchmarks"]
    file_counts = Counter(
        path.parent for directory in directories for path in (ROOT / directory).rglob("*.py")
    )
    assert [path for path, count in file_counts.items() if count > MAX_FILES_PER_DIRECTORY] == []


def test_analysis_children_shadow_no_other_module():
    """`python analysis/SCRIPT.py` puts analysis/ first on `sys.path`."""
    children = {get_child_name("gpoutlier.analysis", module) for module in find_modules()}
    third_party_names = {
        name for name, owners in packages_distributions().items() if owners != ["gpoutlier"]
    }
    assert children & (sys.stdlib_module_names | third_party_names) == set()


def test_every_sub_package_has_an_init_file_with_only_a_docstring():
    for directory in {path.parent for path in find_modules().values()} - {ROOT / "api"}:
        tree = parse_file(directory / "__init__.py")
        assert ast.get_docstring(tree), directory
        assert len(tree.body) == 1, directory
