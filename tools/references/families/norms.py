"""Normalisation layers, the lengths of vectors and the distances between them."""

from math import inf
from typing import Any

import numpy as np
import paddle
import torch
import torch.nn.functional as F

from references.cases import Cases, exact, with_weights


def declare(cases: Cases) -> None:
    declare_layers(cases)
    declare_paddle_layers(cases)
    declare_lengths(cases)
    declare_weights(cases)
    declare_clipping(cases)


def statistics(cases: Cases, channels: int) -> dict[str, Any]:
    return {"mean": cases.reals(channels), "variance": cases.reals(channels, low=0.5)}


def affine(cases: Cases, *shape: int) -> dict[str, Any]:
    return {"weight": cases.reals(*shape), "bias": cases.reals(*shape)}


def declare_layers(cases: Cases) -> None:
    def batch(x: Any, mean: Any, variance: Any, weight: Any = None, bias: Any = None, **options: float) -> Any:
        return F.batch_norm(x, mean, variance, weight, bias, True, **options), mean, variance

    def instance(x: Any, mean: Any, variance: Any, weight: Any = None, bias: Any = None, **options: float) -> Any:
        return F.instance_norm(x, mean, variance, weight, bias, True, **options), mean, variance

    x = cases.reals(2, 3, 1, 5)
    running, parameters = statistics(cases, 3), affine(cases, 3)
    with cases.no_gradients("the running statistics are state", "mean", "variance"):
        cases.torch("nn.BatchNormalization training", batch, x=x, **running, **parameters)
    cases.torch(
        "nn.BatchNormalization inference",
        lambda x, mean, variance, weight, bias: F.batch_norm(x, mean, variance, weight, bias),
        x=x,
        **running,
        **parameters,
    )
    with cases.no_gradients("the running statistics are state", "mean", "variance"):
        cases.torch("nn.InstanceNormalization", instance, x=x, **running, **parameters)
        cases.torch(
            "batch_norm_training", lambda **t: batch(**t, momentum=0.3, eps=0.01), x=cases.reals(7, 3), **running
        )
        cases.torch("instance_norm_training", lambda **t: instance(**t, momentum=0.3, eps=0.01), x=x, **running)
    cases.torch("instance_norm", lambda x: F.instance_norm(x, eps=0.1), x=cases.specials(3, 2, 7))
    cases.torch("rms_norm", lambda x, w: F.rms_norm(x, (1, 5), w, 0.01), x=x, w=cases.reals(1, 5))
    cases.torch("rms_norm of specials", lambda x: F.rms_norm(x, (5,)), x=cases.specials(7, 5))
    # The default eps follows the type, and shows only beside tiny squares.
    tiny = cases.reals(2, 5, low=1) / 2**12
    cases.torch("rms_norm with the eps of f32", lambda x: F.rms_norm(x.float(), (5,)), x=tiny)
    cases.torch("rms_norm with the eps of f64", lambda x: F.rms_norm(x, (5,)), x=tiny)


def declare_paddle_layers(cases: Cases) -> None:
    def batch(name: str, training: bool) -> Any:
        def run(x: Any, mean: Any, variance: Any, weight: Any, bias: Any) -> Any:
            layer = with_weights(getattr(paddle.nn, name)(3), _mean=mean, _variance=variance, weight=weight, bias=bias)
            if training:
                return layer(x), layer._mean, layer._variance
            layer.eval()
            return layer(x)

        return run

    def instance(name: str) -> Any:
        return lambda x, weight, bias: with_weights(getattr(paddle.nn, name)(3), scale=weight, bias=bias)(x)

    running, parameters = statistics(cases, 3), affine(cases, 3)
    line = cases.reals(2, 3, 5)
    inputs = {"1D": line, "2D": line.reshape(2, 3, 1, 5), "3D": line.reshape(2, 3, 1, 5, 1)}
    with cases.no_gradients("the running statistics are state", "mean", "variance"):
        for suffix, x in (inputs | {"": inputs["2D"]}).items():
            for mode in ("training", "inference"):
                name = f"BatchNorm{suffix}"
                cases.paddle(f"{name} {mode}", batch(name, mode == "training"), x=x, **running, **parameters)
    for suffix, x in inputs.items():
        cases.paddle(f"InstanceNorm{suffix}", instance(f"InstanceNorm{suffix}"), x=x, **parameters)
    x = cases.reals(2, 6, 1, 5)
    cases.paddle("GroupNorm", lambda x, **w: with_weights(paddle.nn.GroupNorm(2, 6), **w)(x), x=x, **affine(cases, 6))
    cases.paddle("LayerNorm", lambda x, **w: with_weights(paddle.nn.LayerNorm(5), **w)(x), x=x, **affine(cases, 5))


def declare_lengths(cases: Cases) -> None:
    x, other = cases.reals(3, 5, 2), cases.reals(3, 5, 2)
    specials = cases.specials(7, 3)
    norm = torch.linalg.vector_norm
    cases.torch("vector_norm", lambda x: [norm(x, p, -1) for p in (2, 1, 0, inf, -inf, 1.5, -2)], x=specials)
    cases.torch("vector_norm of several axes", lambda x: (norm(x), norm(x, 3, (0, 2), True)), x=x)
    cases.torch("vector_norm of nothing", lambda x: norm(x, 2, 1), x=cases.reals(3, 0))
    extremes = np.concatenate([specials, [[-inf, -inf, -inf], [120, 119, -120]]])
    with cases.keeping_specials():
        cases.torch("logsumexp", lambda x: x.logsumexp(1), x=extremes)
    cases.torch("logsumexp of several axes", lambda x, no: (x.logsumexp((0, 2), True), no.logsumexp(1)), x=x, no=[[]])
    with_zeros = np.concatenate([specials, np.zeros((1, 3))])
    cases.torch("normalize", lambda x: (F.normalize(x), F.normalize(x, 1, -1, 2.5)), x=with_zeros)
    cases.paddle("functional.normalize", lambda x: paddle.nn.functional.normalize(x), x=x)
    small = exact(x / 2**12)
    cases.numpy("nn.Normalize", lambda x: x / ((abs(x) ** 3).sum(-1, keepdims=True) + 1e-10) ** (1 / 3), x=small)
    cases.numpy("nn.Normalize2", lambda x: x / np.sqrt((x * x).sum(1, keepdims=True) + 1e-5), x=exact(x / 2**8))

    row = cases.reals(3)
    cases.torch("cosine_similarity", lambda a, b: F.cosine_similarity(a, b), a=with_zeros, b=row)
    cases.torch("cosine_similarity along a broadcast axis", lambda a, b: F.cosine_similarity(a, b, 0, 2), a=x, b=x[0])
    cases.torch("pairwise_distance", lambda a, b: F.pairwise_distance(a, b, 3, 0.1, True), a=specials, b=row)
    cases.torch("cdist", lambda a, b: (torch.cdist(a, b), torch.cdist(a, b, 1)), a=x, b=cases.reals(1, 4, 2))
    cases.paddle("CosineSimilarity", lambda a, b: paddle.nn.CosineSimilarity()(a, b), a=x, b=other)
    cases.paddle("PairwiseDistance", lambda a, b: paddle.nn.PairwiseDistance()(a, b), a=x[0], b=other[0])


def declare_weights(cases: Cases) -> None:
    def parametrization(dim: int, iterations: int, training: bool) -> Any:
        def run(weight: Any, u: Any, v: Any) -> Any:
            layer = torch.nn.utils.parametrizations.spectral_norm(
                torch.nn.Conv1d(3, 4, 2), n_power_iterations=iterations, dim=dim
            )
            norm = with_weights(layer.parametrizations.weight[0], _u=u, _v=v).train(training)
            return norm(weight), norm._u, norm._v

        return run

    def paddle_layer(**options: Any) -> Any:
        def run(weight: Any, u: Any, v: Any) -> Any:
            return with_weights(paddle.nn.SpectralNorm(weight.shape, **options), weight_u=u, weight_v=v)(weight)

        return run

    def paddle_hook(weight: Any, u: Any, v: Any) -> Any:
        layer = paddle.nn.utils.spectral_norm(paddle.nn.Conv1D(3, 4, 2))
        with_weights(layer, weight_orig=weight, weight_u=u, weight_v=v)(paddle.ones([1, 3, 2]))
        return layer.weight, layer.weight_u, layer.weight_v

    def paddle_weight_norm(v: Any, g: Any) -> Any:
        layer = paddle.nn.utils.weight_norm(paddle.nn.Conv1D(3, 4, 2))
        with_weights(layer, weight_v=v, weight_g=g)(paddle.ones([1, 3, 2]))
        return layer.weight

    weight = cases.reals(4, 3, 2)
    by_rows = {"weight": weight, "u": cases.reals(4), "v": cases.reals(6)}
    by_columns = {"weight": weight, "u": cases.reals(3), "v": cases.reals(8)}
    with cases.no_gradients("the singular vectors are state", "u", "v"):
        cases.torch("spectral_norm", parametrization(1, 2, True), **by_columns)
        cases.torch("spectral_norm in inference", parametrization(0, 1, False), **by_rows)
        cases.paddle("spectral_norm", paddle_hook, **by_rows)
        cases.paddle("utils.spectral_norm", paddle_hook, **by_rows)
    with cases.no_gradients("that of Paddle's layer contradicts that of its hook, which agrees with PyTorch"):
        cases.paddle("SpectralNorm", paddle_layer(), **by_rows)
        cases.paddle("SpectralNorm with options", paddle_layer(dim=1, power_iters=2, eps=0.25), **by_columns)
    cases.paddle("utils.weight_norm", paddle_weight_norm, v=weight, g=cases.reals(4))
    cases.torch(
        "weight_norm",
        lambda v, g, whole: (torch._weight_norm(v, g, 1), torch._weight_norm(v, whole, -1)),
        v=weight,
        g=cases.reals(1, 3, 1),
        whole=1.5,
    )


def declare_clipping(cases: Cases) -> None:
    def torch_clip(max_norm: float, norm_type: float) -> Any:
        def run(**gradients: Any) -> Any:
            parameters = [torch.zeros_like(gradient) for gradient in gradients.values()]
            for parameter, gradient in zip(parameters, gradients.values(), strict=True):
                parameter.grad = gradient
            total = torch.nn.utils.clip_grad_norm_(parameters, max_norm, norm_type)
            return list(gradients.values()), total

        return run

    def with_gradients(*gradients: Any) -> list[Any]:
        parameters = [paddle.create_parameter(gradient.shape, "float32") for gradient in gradients]
        with paddle.enable_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                (parameter * gradient).sum().backward()
        return parameters

    def clipped(clip: Any, *gradients: Any) -> list[Any]:
        return [gradient for _, gradient in clip([(p, p.grad) for p in with_gradients(*gradients)])]

    def paddle_norm(a: Any, b: Any) -> Any:
        parameters = with_gradients(a, b)
        total = paddle.nn.utils.clip_grad_norm_(parameters, 1.5)
        return [parameter.grad for parameter in parameters], total

    def paddle_value(a: Any) -> Any:
        parameters = with_gradients(a)
        paddle.nn.utils.clip_grad_value_(parameters, 1.5)
        return parameters[0].grad

    a, b = cases.reals(3, 5), cases.reals(7)
    with cases.by_differences("PyTorch clips outside its graph"):
        cases.torch("clip_grad_norm", torch_clip(0.5, inf), a=a, b=b)
        cases.torch("clip_grad_norm below the limit", torch_clip(100, 1), a=a, b=b)
    with cases.no_gradients("Paddle clips outside its graph"):
        cases.paddle("utils.clip_grad_norm_", paddle_norm, a=a, b=b)
        cases.paddle("utils.clip_grad_value_", paddle_value, a=a)
        cases.paddle("ClipGradByGlobalNorm", lambda a, b: clipped(paddle.nn.ClipGradByGlobalNorm(1.5), a, b), a=a, b=b)
        cases.paddle("ClipGradByNorm", lambda a: clipped(paddle.nn.ClipGradByNorm(1.5), a), a=a)
        cases.paddle("ClipGradByValue", lambda a: clipped(paddle.nn.ClipGradByValue(1.5), a), a=a)
