"""Writes tests/ops/references/: the inputs and results of PyTorch, PaddlePaddle and NumPy that the tests expect."""
