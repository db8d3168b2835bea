"""Quantises ResNet-50 with ONNX Runtime's tool, and holds the top class of `smelt run` against ONNX Runtime's.

The photos also calibrate the model. Where ONNX Runtime's optimised and unoptimised runs name different classes, either
will do. The table gives the lead of its top logit over the next: one step of the quantised logits is a near tie.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import transformers
from check_models import run_smelt
from onnxruntime.quantization import QuantFormat, QuantType
from PIL import Image
from quantization import quantize, unoptimized_session
from real_models import export

PUBLISHED = "microsoft/resnet-50"
FORMS: dict[str, dict[str, object]] = {
    "default": {},
    "per-channel": {"per_channel": True, "activation_type": QuantType.QUInt8},
    "qoperator": {"per_channel": True, "activation_type": QuantType.QUInt8, "quant_format": QuantFormat.QOperator},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev check-quantized", description=__doc__)
    parser.add_argument("smelt", help=argparse.SUPPRESS)
    parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO", help="a JPEG or PNG")
    parser.add_argument("--form", action="append", choices=FORMS, help="all by default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="where the export is kept")
    options = parser.parse_args()

    original = export("resnet50", options.folder, "torchscript")
    labels = transformers.AutoConfig.from_pretrained(PUBLISHED).id2label
    preprocess = transformers.AutoImageProcessor.from_pretrained(PUBLISHED)
    images = [Image.open(photo).convert("RGB") for photo in options.photos]
    samples = [{"images": preprocess(image, return_tensors="pt")["pixel_values"].numpy()} for image in images]
    command, failures = [options.smelt, "run", "--device", options.device], []
    print(
        "| Form | Photo | Smelt | ONNX Runtime | Its lead | Greatest difference | Between its own two runs |\n"
        + "|---" * 7
        + "|"
    )
    for form in options.form or FORMS:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.onnx"
            quantize(original, model, samples, **FORMS[form])
            sessions = [unoptimized_session(model), onnxruntime.InferenceSession(model)]
            for photo, feeds in zip(options.photos, samples, strict=True):
                plain, optimized = (session.run(None, feeds)[0] for session in sessions)
                found, _ = run_smelt(command, model, feeds) or sys.exit(f"smelt run failed on the form {form}")
                ours, theirs = int(found.argmax()), {int(plain.argmax()), int(optimized.argmax())}
                second, first = np.sort(plain[0])[-2:]
                names = f"{labels[ours]} | {' or '.join(labels[each] for each in sorted(theirs))}"
                differences = " | ".join(f"{np.abs(each - plain).max():.2f}" for each in (found, optimized))
                print(f"| {form} | {photo.name} | {names} | {first - second:.2f} | {differences} |", flush=True)
                if ours not in theirs:
                    failures.append(f"{photo.name} in the form {form}")
    sys.exit(f"Not ONNX Runtime's top class: {', '.join(failures)}" if failures else None)


if __name__ == "__main__":
    main()
