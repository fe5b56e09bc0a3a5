"""PyTensor graphs as plain functions, compiled once for each structure whatever the data."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from pymc.pytensorf import compile as compile_graph
from pytensor import config
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, clone_replace
from pytensor.graph.basic import equal_computations

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.numerics.gc_control import suspend_gc

type CompiledGraph = Callable[..., tuple[Array, ...]]

_compiled_graphs: deque[tuple[list[Tensor], list[Tensor], CompiledGraph]] = deque(maxlen=32)


def depends_on(outputs: Sequence[Tensor], variables: Sequence[Tensor]) -> bool:
    return not set(ancestors(outputs)).isdisjoint(variables)


def evaluate_data(tensor: Tensor) -> Array:
    """Return the current value of a tensor that depends only on data, without compiling."""
    if isinstance(tensor, SharedVariable):
        return tensor.get_value()
    return tensor.eval(mode="FAST_COMPILE") if tensor.owner else tensor.data


class Graph:
    """Maps data and other inputs to outputs. It holds no values, so models can share it."""

    def __init__(self, data: list[Tensor], inputs: list[Tensor], outputs: list[Tensor]) -> None:
        self.data = data
        self.inputs = inputs
        self.outputs = outputs
        self._function: CompiledGraph | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": None}

    def compile(self, example_arguments: list[Array]) -> CompiledGraph:
        if self._function is None:
            inputs = [*self.data, *self.inputs]
            self._function = _compile_once(inputs, self.outputs, example_arguments)
        return self._function


def extract_graph(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> tuple[Graph, list[SharedVariable]]:
    """Replace the shared variables with placeholders of the same names, and return both."""
    shared = [node for node in ancestors(outputs) if isinstance(node, SharedVariable)]
    placeholders = {variable: variable.type(variable.name) for variable in shared}
    outputs = clone_replace(list(outputs), placeholders)
    return Graph(list(placeholders.values()), list(inputs), list(outputs)), shared


class GraphFunction:
    """A graph with its data. Each `refresh` reads the values of `pm.Data` again."""

    def __init__(self, graph: Graph, shared: list[SharedVariable]) -> None:
        self._graph = graph
        self._shared = shared
        self._function: CompiledGraph | None = None
        self.refresh()

    def refresh(self) -> None:
        self._data = [variable.get_value(borrow=True) for variable in self._shared]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": None}

    def __call__(self, *values: Array) -> tuple[Array, ...]:
        if self._function is None:
            self._function = self._graph.compile([*self._data, *values])
        return self._function(*self._data, *values)


def _compile_once(
    inputs: list[Tensor], outputs: list[Tensor], example_arguments: list[Array]
) -> CompiledGraph:
    input_types = [variable.type for variable in inputs]
    for cached_inputs, cached_outputs, function in tuple(_compiled_graphs):
        if (
            input_types == [variable.type for variable in cached_inputs]
            and len(outputs) == len(cached_outputs)
            and equal_computations(outputs, cached_outputs, inputs, cached_inputs)
        ):
            return function
    # Without fastmath, a run that compiles rounds as one that loads from the cache does.
    with config.change_flags(numba__fastmath=False), suspend_gc():
        # The bare Numba function keeps no state, and PyTensor's wrapper costs more than the call.
        function = compile_graph(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
        function(*example_arguments)  # Numba compiles at the first call
    _compiled_graphs.append((inputs, outputs, function))
    return function
