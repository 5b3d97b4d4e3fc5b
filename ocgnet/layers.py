from collections import OrderedDict

from torch import nn


class CBR(nn.Sequential):
    """Convolution, batch norm and leaky ReLU."""

    conv: nn.Conv2d
    bn: nn.BatchNorm2d

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, padding: int = 0) -> None:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        super().__init__(OrderedDict(conv=conv, bn=nn.BatchNorm2d(outputs), relu=nn.LeakyReLU(0.1, inplace=True)))

    def start_as_identity(self) -> None:
        """Nearly: the bias puts most values where the ReLU leaves them alone."""
        nn.init.dirac_(self.conv.weight)
        nn.init.ones_(self.bn.bias)
