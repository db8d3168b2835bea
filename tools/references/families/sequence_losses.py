"""CTC, the RNN transducer's loss, and gather_tree."""

import itertools
from typing import Any

import numpy as np
import paddle
import torch.nn.functional as F

from references.cases import Array, Cases


def transducer(x: Array, targets: Array, input_lengths: Array, target_lengths: Array, blank: int) -> Array:
    """Sums the probability of every alignment, one by one."""
    losses = []
    for log_probs, labels, frames, count in zip(x, targets, input_lengths, target_lengths, strict=True):
        total = 0.0
        for label_moves in itertools.combinations(range(frames + count - 1), count):
            t, u, log_prob = 0, 0, 0.0
            for move in range(frames + count):
                is_label = move in label_moves
                log_prob += log_probs[t, u, labels[u] if is_label else blank]
                t, u = (t, u + 1) if is_label else (t + 1, u)
            total += np.exp(log_prob)
        losses.append(-np.log(total))
    return np.array(losses)


def log_softmax(x: Array) -> Array:
    return np.asarray(x - np.log(np.exp(x).sum(-1, keepdims=True)))


def declare_ctc(cases: Cases) -> None:
    def add(name: str, inputs: dict[str, Any], **options: Any) -> None:
        with cases.by_differences("PyTorch's gradient is right only through a log_softmax"):
            cases.torch(f"ctc_loss {name}", lambda x, **others: F.ctc_loss(x, **others, **options), **inputs)

    # A repeated label, an empty target, one that fits only just, one that does not fit, and no input at all.
    x = cases.reals(7, 6, 5, low=-3, high=-0.5)
    targets = np.array([[1, 3, 3], [2, 1, 1], [2, 2, 2], [3, 3, 1], [1, 2, 3], [2, 1, 3]])
    lengths = {"input_lengths": [7, 4, 5, 3, 0, 6], "target_lengths": [3, 0, 3, 3, 0, 2]}
    inputs: dict[str, Any] = {"x": x, "targets": targets, **lengths}
    add("none", inputs, reduction="none")
    add("mean", inputs, zero_infinity=True)
    add("sum", inputs, blank=4, reduction="sum", zero_infinity=True)
    in_a_row = np.concatenate([row[:count] for row, count in zip(targets, lengths["target_lengths"], strict=True)])
    add("in a row", inputs | {"targets": in_a_row}, reduction="none")
    add("no labels", inputs | {"targets": targets[:, :0], "target_lengths": [0] * 6}, reduction="none")
    add(
        "unbatched",
        {"x": x[:, 0], "targets": targets[0, :2], "input_lengths": 6, "target_lengths": 2},
        reduction="none",
    )
    specials = x.copy()
    specials[2, 0, 3], specials[4:, 1] = -np.inf, np.nan
    with cases.keeping_specials():
        add("masked", inputs | {"x": specials}, reduction="none")
    specials[1, 5, 0] = np.nan
    add("specials", inputs | {"x": specials}, reduction="none")
    cases.torch(
        "ctc_loss after log_softmax",
        lambda x, **others: F.ctc_loss(x.log_softmax(2), **others, zero_infinity=True),
        **inputs,
    )
    cases.paddle(
        "CTCLoss",
        lambda x, targets, input_lengths, target_lengths: paddle.nn.CTCLoss()(
            x, targets, input_lengths, target_lengths
        ),
        x=cases.reals(7, 6, 5),
        targets=targets.astype(np.int32),
        input_lengths=[7, 4, 5, 3, 2, 6],
        target_lengths=[3, 1, 3, 3, 1, 2],
    )


def declare_rnnt(cases: Cases) -> None:
    x = cases.reals(3, 5, 4, 6, low=-3, high=-0.5)
    inputs: dict[str, Any] = {
        "targets": np.array([[1, 4, 4], [2, 3, 1], [3, 1, 2]], np.int32),
        "input_lengths": np.array([5, 1, 3], np.int32),
        "target_lengths": np.array([3, 2, 0], np.int32),
    }
    cases.paddle("RNNTLoss", lambda x, **others: paddle.nn.RNNTLoss()(x, *others.values()), x=x, **inputs)
    padded = x.copy()
    padded[1, 1:] = padded[1, :, 3:] = padded[2, 3:] = padded[2, :, 1:] = np.nan
    padded[0, 1, 1, 0] = -np.inf
    with cases.keeping_specials():
        cases.numpy("rnnt_loss", lambda **x: transducer(**x, blank=0), x=padded, **inputs)
    cases.numpy(
        "rnnt_loss logits", lambda x, **others: transducer(log_softmax(x), **others, blank=5).sum(), x=x, **inputs
    )
    no_labels = inputs | {"targets": inputs["targets"][:, :0], "target_lengths": [0, 0, 0]}
    cases.numpy("rnnt_loss no labels", lambda **x: transducer(**x, blank=0), x=x[:, :, :1], **no_labels)


def declare(cases: Cases) -> None:
    declare_ctc(cases)
    declare_rnnt(cases)
    cases.paddle(
        "functional.gather_tree",
        paddle.nn.functional.gather_tree,
        ids=cases.integers(5, 2, 3, high=100),
        parents=cases.integers(5, 2, 3, high=3),
    )
