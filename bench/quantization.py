"""ONNX models as ONNX Runtime's own tool quantises them."""

import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

Sample = Mapping[str, NDArray[Any]]


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Iterable[Sample]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self.samples, None)


def quantize(source: Path, target: Path, samples: Iterable[Sample] | None = None, **options: object) -> None:
    """Statically with samples to calibrate on, and dynamically without. It pre-processes as the tool recommends."""
    # The tool remarks on each tensor that it leaves alone.
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            prepared = Path(folder) / "model.onnx"
            quantization.quant_pre_process(source, prepared)
            if samples is None:
                quantization.quantize_dynamic(prepared, target, **options)
            else:
                quantization.quantize_static(prepared, target, Samples(samples), **options)
    finally:
        logging.disable(logging.NOTSET)


def unoptimized_session(model: Path) -> Any:
    """It runs each operator as the standard defines it, and fuses none."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
