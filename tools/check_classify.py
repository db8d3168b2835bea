"""Holds examples/classify against PyTorch, on the CPU and on CUDA. Needs torch, numpy, safetensors and pillow.

    SMELT_CUDA_DRIVER=build/lib/libsmelt_ptxsim.so python tools/check_classify.py PHOTO...

From the photo, the program must name PyTorch's top five in order. From PyTorch's input tensor, its logits must be
within 1e-3 of PyTorch's. With `--dtype f16` they must be within 0.05.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

# For each type: how many of the top five must agree, and the largest difference in a logit.
DEMANDS = {"f32": (5, 1e-3), "f16": (5, 0.05)}

# From the config.json of timm/resnet18.a1_in1k.
CROP_SIZE = 224
CROP_PCT = 0.95
MEAN = torch.tensor([0.485, 0.456, 0.406])
DEVIATION = torch.tensor([0.229, 0.224, 0.225])


def preprocess(photo: Path) -> Tensor:
    """timm's transform for evaluation."""
    image = Image.open(photo).convert("RGB")
    width, height = (side * int(CROP_SIZE / CROP_PCT) // min(image.size) for side in image.size)
    left, top = (round((side - CROP_SIZE) / 2) for side in (width, height))
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    pixels = torch.from_numpy(np.array(resized.crop((left, top, left + CROP_SIZE, top + CROP_SIZE))))
    return ((pixels / 255 - MEAN) / DEVIATION).permute(2, 0, 1).unsqueeze(0)


def resnet18(weights: dict[str, Tensor], x: Tensor) -> Tensor:
    def conv_norm(x: Tensor, conv: str, norm: str, stride: int, padding: int) -> Tensor:
        mean, variance, scale, bias = (
            weights[f"{norm}.{n}"] for n in ("running_mean", "running_var", "weight", "bias")
        )
        x = functional.conv2d(x, weights[f"{conv}.weight"], stride=stride, padding=padding)
        return functional.batch_norm(x, mean, variance, scale, bias)

    x = functional.max_pool2d(conv_norm(x, "conv1", "bn1", 2, 3).relu(), 3, 2, 1)
    for name in (f"layer{layer}.{block}" for layer in (1, 2, 3, 4) for block in (0, 1)):
        shrinks = f"{name}.downsample.0.weight" in weights
        hidden = conv_norm(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1, 1).relu()
        if shrinks:
            x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", 2, 0)
        x = (x + conv_norm(hidden, f"{name}.conv2", f"{name}.bn2", 1, 1)).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@dataclass(frozen=True)
class Result:
    input: Tensor
    logits: Tensor
    top_five: list[str]


def run_program(command: list[str | Path], scratch: Path) -> Result:
    saved_input, saved_logits = scratch / "input.npy", scratch / "logits.npy"
    outputs: list[str | Path] = ["--save-input", saved_input, "--save-logits", saved_logits]
    process = subprocess.run(command + outputs, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        sys.exit(f"{command[0]} ended with status {process.returncode}:\n{process.stderr}")
    names = [line.split(maxsplit=1)[1] for line in process.stdout.splitlines()]
    return Result(torch.from_numpy(np.load(saved_input)), torch.from_numpy(np.load(saved_logits)), names)


def run_pytorch(photo: Path, weights: Path | None, labels: Path | None) -> Result:
    """Without paths, it reads the files that the program has downloaded."""
    downloads = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "smelt-models"
    names = json.loads((labels or downloads / "microsoft/resnet-50/config.json").read_bytes())["id2label"]
    x = preprocess(photo)
    logits = resnet18(load_file(weights or downloads / "timm/resnet18.a1_in1k/model.safetensors"), x)
    return Result(x, logits, [names[str(index)] for index in logits[0].topk(5).indices.tolist()])


def check(photo: Path, device: str, options: argparse.Namespace, scratch: Path) -> bool:
    command = [options.program.resolve(), "--device", device, "--dtype", options.dtype]
    command += ["--weights", options.weights] if options.weights else []
    command += ["--labels", options.labels] if options.labels else []

    from_photo = run_program([*command, photo], scratch)
    expected = run_pytorch(photo, options.weights, options.labels)
    np.save(scratch / "expected_input.npy", expected.input.numpy())
    from_tensor = run_program([*command, "--input", scratch / "expected_input.npy"], scratch)

    input_error = float((from_photo.input - expected.input).abs().max())
    logit_error = float((from_tensor.logits - expected.logits).abs().max())
    count, tolerance = DEMANDS[options.dtype]
    same_names = from_photo.top_five[:count] == expected.top_five[:count]
    passed = same_names and logit_error <= tolerance
    print(
        f"{'ok  ' if passed else 'FAIL'} {photo.name} on {device}: {from_photo.top_five[0]}; "
        f"largest difference {input_error:.1e} in the input, {logit_error:.1e} in the logits",
        flush=True,
    )
    if not same_names:
        print(f"     classify: {from_photo.top_five}\n     PyTorch:  {expected.top_five}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO", help="a JPEG or PNG")
    parser.add_argument("--program", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/classify")
    parser.add_argument("--device", action="append", help="may be repeated; by default cpu and cuda")
    parser.add_argument("--dtype", choices=DEMANDS, default="f32", help="as for the program")
    parser.add_argument("--weights", type=Path, help="as for the program")
    parser.add_argument("--labels", type=Path, help="as for the program")
    options = parser.parse_args()
    devices = options.device or ["cpu", "cuda"]
    with tempfile.TemporaryDirectory() as scratch:
        results = [check(photo, device, options, Path(scratch)) for photo in options.photos for device in devices]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
