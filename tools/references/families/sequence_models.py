"""Recurrent layers, attention, Transformers and beam search, with their state dicts. See the family `modules`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle
import torch
from torch import nn

from references.cases import Array, Cases, Function
from references.families.modules import add_torch, drawn_state
from references.families.recurrent import packed
from references.peers import flattened, overwrite

BATCH, TIME, SOURCE, WIDTH, HIDDEN, HEADS, VOCABULARY = 2, 3, 5, 4, 6, 2, 7


def declare(cases: Cases) -> None:
    with cases.no_gradients("a case that checks gradients has them among its results"):
        declare_recurrent(cases)
        declare_attention(cases)
        declare_paddle_cells(cases)
        declare_paddle_transformer(cases)
        declare_beam_search(cases)


def state_among(inputs: dict[str, Any]) -> dict[str, Any]:
    return {key[1:]: inputs.pop(key) for key in list(inputs) if key[0] == ":"}


def add_call(cases: Cases, name: str, make: Function, call: Function, **inputs: Array) -> None:
    """With a `cotangent` for the first result, the parameters' gradients follow the results."""

    def run(cotangent: Any = None, **given: Any) -> list[Any]:
        module = make()
        module.load_state_dict(state_among(given))
        with torch.enable_grad():
            results = list(flattened(call(module, **given)))
            if cotangent is not None:
                results += torch.autograd.grad(results[0], list(module.parameters()), cotangent)
        return results

    cases.torch(f"module {name}", run, **inputs, **drawn_state(cases, make().state_dict()))


def paddle_entries(state: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A state dict of PyTorch's under Paddle's names and in its layouts."""
    for key, value in state.items():
        name = key.replace("multihead_attn", "cross_attn")
        if "in_proj_" in name:
            for letter, part in zip("qkv", value.chunk(3), strict=True):
                yield name.replace("in_proj_", f"{letter}_proj."), part.t()
        else:
            yield name, value.t() if "linear" in name or "out_proj" in name else value


def add_paddle(cases: Cases, name: str, make: Function, call: Function, **inputs: Array) -> None:
    def run(**given: Any) -> Any:
        layer = make()
        entries = dict(paddle_entries(state_among(given)))
        for key, parameter in layer.named_parameters():
            overwrite(parameter, entries[key])
        return call(layer, **given)

    cases.paddle(f"module {name}", run, **inputs)


class BatchBRNNReLU(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.weight_ih = nn.Parameter(torch.empty(HIDDEN, WIDTH))
        for name in ("weight_hh", "weight_hh_reverse"):
            self.register_parameter(name, nn.Parameter(torch.empty(HIDDEN, HIDDEN)))
        for name in ("bias", "bias_reverse", "norm_weight", "norm_bias"):
            self.register_parameter(name, nn.Parameter(torch.empty(HIDDEN)))
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, torch.empty(HIDDEN))

    def forward(self, x: Any) -> Any:
        norm = self.running_mean, self.running_var, self.norm_weight, self.norm_bias
        z = nn.functional.batch_norm((x @ self.weight_ih.T).flatten(0, 1), *norm, self.training).view(TIME, BATCH, -1)

        def run(steps: Any, weight: Any, bias: Any) -> Any:
            states = [torch.zeros_like(steps[0])]
            for step in steps:
                states.append(torch.relu(step + states[-1] @ weight.T + bias))
            return torch.stack(states[1:]).clamp(max=20)

        return run(z, self.weight_hh, self.bias) + run(z.flip(0), self.weight_hh_reverse, self.bias_reverse).flip(0)


def each_alone(module: Any, x: Any, lengths: Any) -> Any:
    """Runs the cell over each sequence up to its length."""
    outputs, states = torch.zeros(TIME, BATCH, HIDDEN), []
    for row, length in enumerate(lengths):
        h = None
        for time in range(length):
            h = outputs[time, row] = module["cell"](x[time, row], h)
        states.append(h)
    return outputs, torch.stack(states)


def declare_recurrent(cases: Cases) -> None:
    sizes = WIDTH, HIDDEN
    x, h, c = cases.reals(BATCH, WIDTH), cases.reals(BATCH, HIDDEN), cases.reals(BATCH, HIDDEN)
    add_torch(cases, "RNNCell", lambda: nn.RNNCell(*sizes, bias=False, nonlinearity="relu"), x[0])
    add_torch(cases, "GRUCell", lambda: nn.GRUCell(*sizes), x)
    add_call(cases, "LSTMCell", lambda: nn.LSTMCell(*sizes), lambda cell, x, h, c: cell(x, (h, c)), x=x, h=h, c=c)

    steps, lengths = cases.reals(TIME, BATCH, WIDTH), np.array([2, 3])
    add_call(cases, "RNN", lambda: nn.RNN(*sizes, nonlinearity="relu", bias=False), lambda rnn, x: rnn(x), x=steps)
    add_call(cases, "GRU", lambda: nn.GRU(*sizes), lambda gru, x, h: gru(x, h), x=steps, h=h[None])
    add_call(
        cases,
        "LSTM",
        lambda: nn.LSTM(*sizes, 2, batch_first=True, bidirectional=True, proj_size=2),
        lambda lstm, x, h, c, lengths: packed(lstm, x, lengths, (h, c)),
        x=steps.swapaxes(0, 1),
        h=cases.reals(4, BATCH, 2),
        c=cases.reals(4, BATCH, HIDDEN),
        lengths=lengths,
    )
    add_torch(cases, "BatchBRNNReLU", BatchBRNNReLU, steps)

    padded = steps.copy()
    padded[2, 0] = np.nan
    inputs = {"x": padded, "lengths": lengths, "cotangent": cases.reals(TIME, BATCH, HIDDEN, low=-1, high=1)}
    add_call(cases, "Sequencer", lambda: nn.ModuleDict({"cell": nn.GRUCell(*sizes)}), each_alone, **inputs)


def padding() -> Array:
    """[batch, source], and true past each one's end."""
    return np.asarray(np.arange(SOURCE) >= np.array([[SOURCE], [3]]))


def declare_attention(cases: Cases) -> None:
    def attend(module: Any, q: Any, k: Any, v: Any, hidden: Any, bias: Any) -> Any:
        padded = torch.zeros(hidden.shape).masked_fill(hidden, -torch.inf)
        return module(q, k, v, key_padding_mask=padded, attn_mask=bias, average_attn_weights=False)

    target, source = cases.reals(TIME, BATCH, WIDTH), cases.reals(SOURCE, BATCH, WIDTH)
    add_call(
        cases,
        "MultiheadAttention",
        lambda: nn.MultiheadAttention(WIDTH, HEADS, add_bias_kv=True, add_zero_attn=True, kdim=WIDTH, vdim=3),
        attend,
        q=target,
        k=source,
        v=cases.reals(SOURCE, BATCH, 3),
        hidden=padding(),
        bias=cases.reals(BATCH * HEADS, TIME, SOURCE),
    )
    add_call(
        cases,
        "TransformerEncoderLayer",
        lambda: nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0, "gelu", 0.25, norm_first=True, bias=False),
        lambda layer, x, hidden: layer(x, src_key_padding_mask=hidden),
        x=source[:, 0],
        hidden=padding()[1],
    )

    def translate(model: Any, src: Any, tgt: Any, hidden: Any) -> Any:
        causal = model.generate_square_subsequent_mask(TIME)
        return model(src, tgt, tgt_mask=causal, src_key_padding_mask=hidden, memory_key_padding_mask=hidden)

    inputs = {
        "src": source,
        "tgt": target,
        "hidden": padding(),
        "cotangent": cases.reals(*target.shape, low=-1, high=1),
    }
    add_call(cases, "Transformer", lambda: nn.Transformer(WIDTH, HEADS, 1, 1, HIDDEN, 0), translate, **inputs)


def declare_paddle_cells(cases: Cases) -> None:
    sizes = WIDTH, HIDDEN
    twin = nn.ModuleDict({"cell_fw": nn.GRUCell(*sizes), "cell_bw": nn.LSTMCell(*sizes)})
    add_paddle(
        cases,
        "BiRNN",
        lambda: paddle.nn.BiRNN(paddle.nn.GRUCell(*sizes), paddle.nn.LSTMCell(*sizes)),
        lambda layer, x, h, c, lengths: layer(x, (paddle.zeros_like(h), (h, c)), lengths),
        x=cases.reals(BATCH, TIME, WIDTH),
        h=cases.reals(BATCH, HIDDEN),
        c=cases.reals(BATCH, HIDDEN),
        lengths=np.array([1, 3]),
        **drawn_state(cases, twin.state_dict()),
    )


def declare_paddle_transformer(cases: Cases) -> None:
    def step_by_step(model: Any, src: Any, tgt: Any, hidden: Any) -> Any:
        keep = ~hidden[:, None, None, :]
        memory = model.encoder(src, keep)
        cache, outputs = model.decoder.gen_cache(memory), []
        for time in range(TIME):
            output, cache = model.decoder(tgt[:, time : time + 1], memory, None, keep, cache)
            outputs.append(output)
        return outputs

    add_paddle(
        cases,
        "Transformer in steps",
        lambda: paddle.nn.Transformer(WIDTH, HEADS, 1, 2, HIDDEN, 0, normalize_before=True),
        step_by_step,
        src=cases.reals(BATCH, SOURCE, WIDTH),
        tgt=cases.reals(BATCH, TIME, WIDTH),
        hidden=padding(),
        **drawn_state(cases, nn.Transformer(WIDTH, HEADS, 1, 2, HIDDEN, batch_first=True).state_dict()),
    )


def declare_beam_search(cases: Cases) -> None:
    def parts(peer: Any) -> dict[str, Any]:
        return {
            "embedding": peer.Embedding(VOCABULARY, WIDTH),
            "cell": peer.LSTMCell(WIDTH, HIDDEN),
            "linear": peer.Linear(HIDDEN, VOCABULARY),
        }

    def search(model: Any, h: Any, c: Any) -> Any:
        results = []
        for end, options in ((1, {"max_step_num": 20}), (2, {"max_step_num": 5, "output_time_major": True})):
            decoder = paddle.nn.BeamSearchDecoder(model["cell"], 0, end, 3, model["embedding"], model["linear"])
            ids, state, lengths = paddle.nn.dynamic_decode(decoder, (h, c), return_length=True, **options)
            results += [ids, lengths, state.log_probs, state.cell_states[1].flatten(0, 1)]
        if results[1].max() > 20 or results[5].max() < 6:
            raise ValueError("the first search must end by itself, and the second be cut short")
        return results

    state = drawn_state(cases, nn.ModuleDict(parts(nn)).state_dict())
    state[":linear.bias"][1] = 1
    inputs = {"h": cases.reals(BATCH, HIDDEN), "c": cases.reals(BATCH, HIDDEN)}
    add_paddle(cases, "beam search", lambda: paddle.nn.LayerDict(parts(paddle.nn)), search, **inputs, **state)
