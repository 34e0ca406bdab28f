"""The connectionist temporal classification loss."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sporeling import primitives as p
from sporeling.composites.arguments import require
from sporeling.composites.neural import support as s
from sporeling.composites.neural.classification import reduced
from sporeling.ir import Node, constant, dtypes
from sporeling.tensor import Tensor, composite, node_of, tensor_of

__all__ = ["ctc_loss"]

_NEVER = -1e30  # the logarithm of zero; a true infinity would give gradients of NaN
Lengths = Tensor | Sequence[int] | int


def _log_sum(*terms: Node) -> Node:
    peak = p.StopGradient()(functools.reduce(p.Maximum(), terms))
    return peak + s.log(functools.reduce(p.Add(), (s.exp(term - peak) for term in terms)))


def _later(x: Node, count: int, fill: float) -> Node:
    """Each row moved right by `count`."""
    padded = p.Concat(1)(p.full(x.type.with_shape((x.shape[0], count)), fill), x)
    return p.narrow(padded, 1, 0, x.shape[1])


def _step(paths: Node, emitted: Node, running: Node, may_skip: Node) -> list[Node]:
    skipped = s.select(may_skip, _later(paths, 2, _NEVER), _NEVER)
    new = s.select(running, s.at_least(_log_sum(paths, _later(paths, 1, _NEVER), skipped) + emitted, _NEVER), paths)
    return [new, new]


def _lengths(what: str, lengths: Lengths, batch: int, most: int) -> Node:
    x = node_of(lengths) if isinstance(lengths, Tensor) else constant(lengths, dtypes.int64)
    require("ctc_loss", x.type.size == batch, f"'{what}' needs a length for each of {batch} samples", x.shape)
    return p.reshape(p.CheckIndex(most + 1, False, f"ctc_loss ({what})")(x), (batch, 1))


@composite
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """Minus the log-probability of the padded `targets` (N, S) over all their alignments with `log_probs` (T, N, C).

    Also returns the log-probabilities (N, T, 2 S + 1) of the partial alignments.
    """
    logs, labels = s.wide(s.floating("ctc_loss", log_probs)), node_of(targets)
    s.check_rank("ctc_loss", logs, 3)
    s.check_rank("ctc_loss", labels, 2, what="targets")
    (steps, batch, classes), most = logs.shape, labels.shape[1]
    s.check_shape("ctc_loss", "targets", labels, (batch, most))
    require("ctc_loss", 0 <= blank < classes, f"'blank' must be in [0, {classes})", blank)
    frames, letters = (
        _lengths("input_lengths", input_lengths, batch, steps),
        _lengths("target_lengths", target_lengths, batch, most),
    )
    labels = p.CheckIndex(classes, False, "ctc_loss")(s.select(p.Iota(most)() < letters, labels, blank))
    blanks = p.full(labels.type.with_shape((batch, 2 * most + 1)), blank)
    spelling = p.UpdateSlice(((0, batch, 1), (1, most, 2)))(blanks, labels)
    emitted = p.Gather(1)(
        p.reshape(logs, (steps, batch * classes)), spelling + s.along(p.Iota(batch)() * classes, 0, 2)
    )
    may_skip = p.Not()(s.equal(spelling, _later(spelling, 2, blank)))
    place = p.Iota(2 * most + 1)()
    start = p.broadcast_to(s.select(s.equal(place, 0), logs.like(0), _NEVER), spelling.shape)
    last, paths = p.scan(_step, [start], [emitted, s.along(p.Iota(steps)(), 0, 3) < frames], [may_skip])
    ends = [s.summed(p.masked(last, s.equal(place, letters * 2 - k)), 1) for k in (0, 1)]
    letters = p.reshape(letters, (batch,))
    losses = -_log_sum(ends[0], s.select(letters > 0, ends[1], _NEVER))
    losses = s.select(losses > -_NEVER / 2, 0 if zero_infinity else float("inf"), losses)
    losses = losses / p.cast(s.at_least(letters, 1), losses.dtype) if reduction == "mean" else losses
    paths = p.swap_axes(s.select(paths < _NEVER / 2, float("-inf"), paths), 0, 1)
    return reduced("ctc_loss", losses, reduction, log_probs), tensor_of(p.cast(paths, log_probs.dtype))


@composite
def sparse_ctc_loss(
    logits: Tensor, places: Tensor, labels: Tensor, lengths: Tensor, ignore_longer: bool
) -> tuple[Tensor, Tensor]:
    """Each sample's loss and its gradient. `places` are the (sample, position) of each label; the blank is last."""
    s.check_rank("CTCLoss", x := p.Identity()(s.floating("CTCLoss", logits)), 3)
    s.check_shape("CTCLoss", "labels_indices", places, (labels.size, 2))
    (steps, batch, classes), values = x.shape, node_of(labels)
    values = p.CheckIndex(classes - 1, False, "CTCLoss")(values)
    sample, position = (
        p.CheckIndex(n, False, "CTCLoss")(s.without(p.narrow(node_of(places), 1, k, 1), [1]))
        for k, n in enumerate((batch, steps))
    )
    targets = p.ScatterUpdate(0)(p.zeros(values.type.with_shape([batch * steps])), sample * steps + position, values)
    counts = p.ScatterAdd(0)(p.zeros(values.type.with_shape([batch])), sample, p.full(values.type, 1))
    logs, targets = p.LogSoftmax((2,))(x), p.reshape(targets, (batch, steps))
    loss = node_of(
        ctc_loss(tensor_of(logs), tensor_of(targets), lengths, tensor_of(counts), classes - 1, "none", ignore_longer)[0]
    )
    (gradient,) = p.gradients([loss], [p.full(loss.type, 1)], [x], after=x.serial - 1)
    assert gradient is not None
    return tensor_of(loss), tensor_of(gradient)
