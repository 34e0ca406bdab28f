"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sporeling import primitives as p
from sporeling.composites import creation
from sporeling.composites.neural import support as s
from sporeling.composites.neural.dropout import dropout
from sporeling.composites.neural.linear import affine
from sporeling.ir import Node
from sporeling.tensor import Tensor, composite, node_of, tensor_of

Weights = Sequence[Tensor | None]  # for the input and for the state, and then their biases


def _gates(x: Node, count: int) -> list[Node]:
    size = x.shape[-1] // count
    return [p.narrow(x, x.ndim - 1, k * size, size) for k in range(count)]


def _lstm(fed: Node, recurred: Node, hidden: Node, memory: Node) -> list[Node]:
    admit, keep, candidate, emit = _gates(fed + recurred, 4)
    admit, keep, candidate, emit = s.sigmoid(admit), s.sigmoid(keep), s.tanh(candidate), s.sigmoid(emit)
    memory = keep * memory + admit * candidate
    squashed = s.tanh(memory)
    return [emit * squashed, memory, admit, candidate, keep, emit, squashed]


def _gru(fed: Node, recurred: Node, hidden: Node) -> list[Node]:
    (reset, keep, candidate), (old_reset, old_keep, old_candidate) = _gates(fed, 3), _gates(recurred, 3)
    reset, keep = s.sigmoid(reset + old_reset), s.sigmoid(keep + old_keep)
    candidate = s.tanh(candidate + reset * old_candidate)
    return [candidate + keep * (hidden - candidate), keep, reset, candidate, old_candidate]


# Each takes the projections of the input and of the hidden state, and the states. It returns new states, then gates.
_CELLS: dict[str, Callable[..., list[Node]]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda fed, recurred, _: [s.tanh(fed + recurred)],
    "RNN_RELU": lambda fed, recurred, _: [p.ReLU()(fed + recurred)],
}
GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def _project(mode: str, x: Node, weights: Weights) -> tuple[Node, list[Node]]:
    """The input's share of the gates, and what each step needs for the state's share."""
    on_input, on_state, *biases = (node_of(weight) for weight in weights if weight is not None)
    s.check_shape(mode, "input", x, (*x.shape[:-1], on_input.shape[1]))
    if mode == "GRU":  # its reset gate scales the state's bias, which therefore cannot move out of the loop
        return affine(x, on_input, *biases[:1]), [p.swap_axes(on_state), *biases[1:]]
    return affine(x, on_input, sum(biases[1:], biases[0]) if biases else None), [p.swap_axes(on_state)]


def _advance(mode: str, states: Sequence[Node], fed: Node, weight: Node, bias: Node | None = None) -> list[Node]:
    recurred = p.MatMul()(states[0], weight)
    return _CELLS[mode](fed, recurred if bias is None else recurred + bias, *states)


def _first_states(mode: str, given: Sequence[Tensor] | None, x: Node, shape: tuple[int, ...]) -> list[Node]:
    count = 2 if mode == "LSTM" else 1
    if given is None:
        return [p.zeros(x.type.with_shape(shape))] * count
    if not isinstance(given, tuple | list) or len(given) != count:
        raise TypeError(f"For '{mode}', the state must be a tuple of {count} Tensors, but got {given!r:.80}.")
    for state in given:
        s.check_shape(mode, "state", node_of(state), shape)
    return [s.operand(state, x) for state in given]


@composite
def recurrent_step(mode: str, input: Tensor, states: Sequence[Tensor] | None, weights: Weights) -> tuple[Tensor, ...]:
    """The states after one input (N, features)."""
    s.check_rank(mode, x := s.floating(mode, input), 2)
    fed, constants = _project(mode, x, weights)
    first = _first_states(mode, states, x, (x.shape[0], constants[0].shape[0]))
    return tuple(map(tensor_of, _advance(mode, first, fed, *constants)[: len(first)]))


def _sweep(mode: str, x: Node, states: list[Node], weights: Weights, running: Node | None, reverse: bool) -> list[Node]:
    """The last states, and the hidden state of every step. Where `running` is false, states stay and outputs are 0."""
    fed, constants = _project(mode, x, weights)
    count = len(states)

    def step(*operands: Node) -> list[Node]:
        new = _advance(mode, operands[:count], *operands[count:])[:count]
        return [*new, new[0]]

    def masked_step(*operands: Node) -> list[Node]:
        old, runs = operands[:count], operands[count]
        *new, output = step(*old, *operands[count + 1 :])
        return [*(s.select(runs, a, b) for a, b in zip(new, old, strict=True)), p.masked(output, runs)]

    if running is None:
        return p.scan(step, states, [fed], constants, reverse)
    return p.scan(masked_step, states, [running, fed], constants, reverse)


@composite
def recurrent_layers(
    mode: str,
    input: Tensor,
    states: Sequence[Tensor] | None,
    layers: Sequence[Sequence[Weights]],
    lengths: Tensor | None = None,
    batch_first: bool = False,
    dropouts: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    """The outputs of the top layer, and then the last states (layers * directions, N, size).

    Each layer has weights for one direction or for two. `dropouts` are factors for the outputs of the lower layers.
    """
    s.check_rank(mode, x := s.floating(mode, input), 3)
    x = p.swap_axes(x, 0, 1) if batch_first else x
    size = node_of(layers[0][0][1]).shape[1]  # type: ignore[arg-type]
    first = _first_states(mode, states, x, (len(layers) * len(layers[0]), x.shape[1], size))
    running = None
    if lengths is not None:
        s.check_shape(mode, "seq_length", lengths, x.shape[1:2])
        steps = s.along(p.Iota(x.shape[0])(), 0, 3)
        running = steps < s.along(s.operand(lengths, steps), 1, 3)
    last: list[list[Node]] = []
    for depth, layer in enumerate(layers):
        outputs = []
        for direction, weights in enumerate(layer):
            start = [s.without(p.narrow(state, 0, len(last), 1), [0]) for state in first]
            *ends, output = _sweep(mode, x, start, weights, running, reverse=direction == 1)
            last.append([p.reshape(end, (1, *end.shape)) for end in ends])
            outputs.append(output)
        x = p.Concat(2)(*outputs) if len(outputs) > 1 else outputs[0]
        x = x * s.operand(dropouts[depth], x) if depth < len(dropouts) else x
    x = p.swap_axes(x, 0, 1) if batch_first else x
    return tensor_of(x), *(tensor_of(p.Concat(0)(*ends)) for ends in zip(*last, strict=True))


def dropout_factors(input: Tensor, width: int, layers: int, rate: float, batch_first: bool = False) -> list[Tensor]:
    """The `dropouts` for `recurrent_layers`."""
    shape = (*input.shape[:2][:: -1 if batch_first else 1], width)
    return [dropout(creation.ones(shape, input.dtype), rate) for _ in range(layers - 1 if rate else 0)]


def _with_gates(mode: str, input: Tensor, states: Sequence[Tensor], weights: Sequence[Node]) -> tuple[Tensor, ...]:
    """The hidden state, then all the states, then the gates, of every step."""
    s.check_rank(mode, x := s.floating(mode, input), 3)
    fed, constants = _project(mode, x, [tensor_of(p.cast(weight, x.dtype)) for weight in weights])
    first, count = [p.reshape(s.operand(state, x), state.shape[-2:]) for state in states], len(states)

    def step(*operands: Node) -> list[Node]:
        new = _advance(mode, operands[:count], *operands[count:])
        return new[:count] + new

    records = p.scan(step, first, [fed], constants)[count:]
    return tuple(map(tensor_of, records[:1] + records))


@composite
def lstm_with_gates(x: Tensor, w: Tensor, b: Tensor, h: Tensor, c: Tensor, forget_bias: float) -> tuple[Tensor, ...]:
    """`w` is (features + size, 4 * size), with the gates in the order input, candidate, forget, output."""
    (i, j, f, o), (bi, bj, bf, bo) = _gates(node_of(w), 4), _gates(node_of(b), 4)
    matrix, bias, width = p.swap_axes(p.Concat(1)(i, f, j, o)), p.Concat(0)(bi, bf + forget_bias, bj, bo), x.shape[-1]
    weights = [p.narrow(matrix, 1, 0, width), p.narrow(matrix, 1, width, w.shape[0] - width), bias]
    return _with_gates("LSTM", x, (h, c), weights)


@composite
def gru_with_gates(
    x: Tensor, w_in: Tensor, w_state: Tensor, b_in: Tensor, b_state: Tensor, h: Tensor
) -> tuple[Tensor, ...]:
    """The weights are (features, 3 * size) and (size, 3 * size)."""
    return _with_gates(
        "GRU", x, (h,), [*(p.swap_axes(node_of(w)) for w in (w_in, w_state)), node_of(b_in), node_of(b_state)]
    )
