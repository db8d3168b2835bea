"""PyTorch's forms of the networks that training.cpp trains, with the same names for their weights."""

from collections import OrderedDict
from typing import Any

from torch import nn


def named(**layers: Any) -> Any:
    return nn.Sequential(OrderedDict(layers))


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def cnn(dropout: float = 0.25) -> Any:
    return named(
        conv1=conv(1, 32, 3),
        bn1=nn.BatchNorm2d(32),
        relu1=nn.ReLU(inplace=True),
        pool1=nn.MaxPool2d(2),
        conv2=conv(32, 64, 3),
        bn2=nn.BatchNorm2d(64),
        relu2=nn.ReLU(inplace=True),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        dropout=nn.Dropout(dropout),
        fc1=nn.Linear(64 * 7 * 7, 128),
        relu3=nn.ReLU(inplace=True),
        fc2=nn.Linear(128, 10),
    )


class BasicBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        shortcut = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Any) -> Any:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return residual.add_(self.downsample(x)).relu_()


def resnet18() -> Any:
    def stage(inputs: int, outputs: int) -> Any:
        return nn.Sequential(BasicBlock(inputs, outputs, outputs // inputs), BasicBlock(outputs, outputs, 1))

    return named(
        conv1=conv(3, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=stage(64, 64),
        layer2=stage(64, 128),
        layer3=stage(128, 256),
        layer4=stage(256, 512),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, 1000),
    )
