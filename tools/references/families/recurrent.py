"""Recurrent cells and sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from references.cases import Array, Cases
from references.peers import overwrite

INPUT, HIDDEN, TIME, BATCH = 3, 5, 4, 2


def loaded(layer: Any, w: Any) -> Any:
    """`w` has the parameters end to end, in the order in which PyTorch lists them."""
    start = 0
    for parameter in layer.parameters():
        overwrite(parameter, w[start : start + parameter.numel()].view_as(parameter))
        start += parameter.numel()
    return layer


def packed(layer: Any, x: Any, lengths: Any, *state: Any) -> Any:
    sequences = pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
    output, last = layer(sequences, *state)
    return pad_packed_sequence(output, layer.batch_first, total_length=x.shape[int(layer.batch_first)])[0], last


def batch_brnn_relu(x: Array, **w: Array) -> Array:
    z = x @ w["w_ih"].T
    z = (z - w.get("mean", z.mean((0, 1)))) / np.sqrt(w.get("variance", z.var((0, 1))) + 1e-5) * w["gain"] + w["shift"]
    y = np.zeros_like(z)
    for weight, b, times in ((w["w_hh"], w["b"], range(len(x))), (w["w_hh2"], w["b2"], range(len(x))[::-1])):
        h = np.zeros_like(z[0])
        for t in times:
            h = np.maximum(z[t] + h @ weight.T + b, 0)
            y[t] += np.clip(h, 0, 20)
    return np.asarray(y)


def sequencer(cell: Callable[..., Any], x: Any) -> Any:
    outputs, state = [], None
    for step in x:
        state = cell(step, state)
        outputs.append(state[0])
    return torch.stack(outputs)


def declare_torch(cases: Cases) -> None:
    w = cases.reals(1080, low=-0.5, high=0.5)
    nn, sizes = torch.nn, (INPUT, HIDDEN)
    x, h = cases.reals(BATCH, INPUT), cases.reals(BATCH, HIDDEN)
    cases.torch("rnn_cell", lambda x, h, w: loaded(nn.RNNCell(*sizes), w)(x, h), x=x, h=h, w=w)
    cases.torch(
        "rnn_cell relu unbatched",
        lambda x, h, w: loaded(nn.RNNCell(*sizes, bias=False, nonlinearity="relu"), w)(x, h),
        x=x[0],
        h=h[0],
        w=w,
    )
    cases.torch("gru_cell", lambda x, h, w: loaded(nn.GRUCell(*sizes), w)(x, h), x=x, h=h, w=w)
    cases.torch(
        "lstm_cell",
        lambda x, h, c, w: loaded(nn.LSTMCell(*sizes), w)(x, (h, c)),
        x=cases.specials(7, INPUT),
        h=cases.reals(7, HIDDEN),
        c=cases.reals(7, HIDDEN),
        w=w,
    )

    xs = cases.reals(TIME, BATCH, INPUT)
    h4, c4 = cases.reals(4, BATCH, HIDDEN), cases.reals(4, BATCH, HIDDEN)
    cases.torch("rnn", lambda x, h, w: loaded(nn.RNN(*sizes, 2), w)(x, h), x=xs, h=h4[:2], w=w)
    cases.torch("gru", lambda x, w: loaded(nn.GRU(*sizes), w)(x), x=cases.specials(TIME, 7, INPUT), w=w)
    cases.torch("gru unbatched", lambda x, h, w: loaded(nn.GRU(*sizes), w)(x, h), x=xs[:, 0], h=h4[:1, 0], w=w)
    cases.torch("lstm one step", lambda x, w: loaded(nn.LSTM(*sizes, bias=False), w)(x), x=xs[:1, :1], w=w)
    cases.torch("lstm no batch", lambda x, w: loaded(nn.LSTM(*sizes), w)(x), x=xs[:, :0], w=w)
    cases.torch("lstm projected", lambda x, w: loaded(nn.LSTM(*sizes, proj_size=2), w)(x), x=xs, w=w)

    # What follows a sequence's end must not matter.
    ragged = cases.reals(BATCH, TIME + 1, INPUT)
    ragged[0, 2:] = ragged[1, 4:] = np.nan
    with cases.keeping_specials():
        cases.torch(
            "lstm packed",
            lambda x, h, c, lengths, w: packed(
                loaded(nn.LSTM(*sizes, 2, batch_first=True, bidirectional=True), w), x, lengths, (h, c)
            ),
            x=ragged,
            h=h4,
            c=c4,
            lengths=[2, 4],
            w=w,
        )


def given(layer: Any, weights: dict[str, Any]) -> Any:
    for parameter, values in zip(layer.parameters(), weights.values(), strict=True):
        overwrite(parameter, values)
    return layer


def draw(cases: Cases, gates: int, suffix: str = "") -> dict[str, Array]:
    rows = gates * HIDDEN
    shapes = {"w_ih": (rows, INPUT), "w_hh": (rows, HIDDEN), "b_ih": (rows,), "b_hh": (rows,)}
    return {name + suffix: cases.reals(*shape, low=-0.5, high=0.5) for name, shape in shapes.items()}


def declare_paddle(cases: Cases) -> None:
    nn, sizes = paddle.nn, (INPUT, HIDDEN)
    rnn, gru, lstm = draw(cases, 1), draw(cases, 3), draw(cases, 4)
    x, h, c = cases.reals(BATCH, INPUT), cases.reals(BATCH, HIDDEN), cases.reals(BATCH, HIDDEN)
    cases.paddle("SimpleRNNCell", lambda x, h, **w: given(nn.SimpleRNNCell(*sizes), w)(x, h)[0], x=x, h=h, **rnn)
    cases.paddle("GRUCell", lambda x, h, **w: given(nn.GRUCell(*sizes), w)(x, h)[0], x=x, h=h, **gru)
    cases.paddle("LSTMCell", lambda x, h, c, **w: given(nn.LSTMCell(*sizes), w)(x, (h, c))[1], x=x, h=h, c=c, **lstm)

    xs = cases.reals(BATCH, TIME, INPUT)
    both = gru | draw(cases, 3, "2")
    cases.paddle("SimpleRNN", lambda x, **w: given(nn.SimpleRNN(*sizes), w)(x), x=xs, **rnn)
    cases.paddle("GRU", lambda x, **w: given(nn.GRU(*sizes), w)(x), x=xs, **gru)
    cases.paddle("LSTM", lambda x, **w: given(nn.LSTM(*sizes), w)(x), x=xs, **lstm)
    cases.paddle(
        "GRU lengths",
        lambda x, lengths, **w: given(nn.GRU(*sizes, direction="bidirect"), w)(x, sequence_length=lengths),
        x=xs,
        lengths=[1, 3],
        **both,
    )
    cases.paddle("RNN", lambda x, **w: given(nn.RNN(nn.GRUCell(*sizes)), w)(x)[0], x=xs, **gru)
    cells = nn.GRUCell(*sizes), nn.GRUCell(*sizes)
    cases.paddle("BiRNN", lambda x, **w: given(nn.BiRNN(*cells), w)(x)[0], x=xs, **both)


def declare_torch7(cases: Cases) -> None:
    nn, sizes = torch.nn, (INPUT, HIDDEN)
    x, lstm = cases.reals(TIME, BATCH, INPUT), draw(cases, 4)
    both = lstm | draw(cases, 4, "2")
    cases.torch("cudnn.RNN", lambda x, **w: given(nn.RNN(*sizes, nonlinearity="relu"), w)(x)[0], x=x, **draw(cases, 1))
    cases.torch("cudnn.BLSTM", lambda x, **w: given(nn.LSTM(*sizes, bidirectional=True), w)(x)[0], x=x, **both)
    cases.torch("nn.Sequencer", lambda x, **w: sequencer(given(nn.LSTMCell(*sizes), w), x), x=x, **lstm)

    inputs = {"x": x, "w_ih": cases.reals(HIDDEN, INPUT)}
    inputs |= {name: cases.reals(HIDDEN, HIDDEN, low=-0.25, high=0.25) for name in ("w_hh", "w_hh2")}
    inputs |= {name: cases.reals(HIDDEN) for name in ("b", "b2", "gain", "shift")}
    inputs["b"][0] = 24  # so that a unit is clamped
    cases.numpy("cudnn.BatchBRNNReLU", batch_brnn_relu, **inputs)
    statistics = {"mean": cases.reals(HIDDEN), "variance": cases.reals(HIDDEN, low=0.5)}
    cases.numpy("cudnn.BatchBRNNReLU inference", batch_brnn_relu, **inputs, **statistics)


def declare(cases: Cases) -> None:
    declare_torch(cases)
    declare_paddle(cases)
    declare_torch7(cases)
