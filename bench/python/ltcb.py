"""LTCB in PyTorch, block for block as in src/models, for timing only."""

import math

import torch
from torch import nn
from torch.nn import functional as F


def conv(inputs, outputs, kernel=1, stride=1, groups=1, activation=nn.SiLU):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03), activation())


class Ghost(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        half = outputs // 2
        self.primary, self.cheap = conv(inputs, half), conv(half, half, 5, groups=half)

    def forward(self, x):
        primary = self.primary(x)
        return torch.cat([primary, self.cheap(primary)], 1)


class Elan(nn.Module):
    def __init__(self, inputs, hidden, stack, outputs, neck):
        super().__init__()
        self.every = 1 if neck else 2
        self.short, self.entry = (conv if neck else Ghost)(inputs, hidden), conv(inputs, hidden)
        self.chain = nn.ModuleList(conv(stack if step else hidden, stack, 3) for step in range(4))
        self.out = Ghost(2 * hidden + 4 // self.every * stack, outputs)

    def forward(self, x):
        maps = [self.entry(x)]
        for layer in self.chain:
            maps.append(layer(maps[-1]))
        return self.out(torch.cat([*maps[:: -self.every], self.short(x)], 1))


class WeightedConcat(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.w = nn.Parameter(torch.ones(count))

    def forward(self, maps):
        weights = F.relu(self.w)
        return torch.cat([x * share for x, share in zip(maps, weights / (weights.sum() + 1e-4))], 1)


class Transition(nn.Module):
    def __init__(self, inputs, branch, weighted=False):
        super().__init__()
        self.pooled = nn.Sequential(nn.MaxPool2d(2), Ghost(inputs, branch))
        self.down = nn.Sequential(conv(inputs, branch), conv(branch, branch, 3, 2))
        self.join = WeightedConcat(3) if weighted else lambda maps: torch.cat(maps, 1)

    def forward(self, x, *lateral):
        return self.join([self.down(x), self.pooled(x), *lateral])


class CoordAttention(nn.Module):
    def __init__(self, channels):
        super().__init__()
        hidden = max(8, channels // 4)
        self.reduce = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.Hardswish())
        self.rows, self.columns = nn.Conv2d(hidden, channels, 1), nn.Conv2d(hidden, channels, 1)

    def forward(self, x):
        strip = self.reduce(torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3))
        rows, columns = strip.split(list(x.shape[2:]), 2)
        return x * self.rows(rows).sigmoid() * self.columns(columns.transpose(2, 3)).sigmoid()


class Spp(nn.Module):
    def __init__(self, inputs, c):
        super().__init__()
        self.before = nn.Sequential(conv(inputs, c), conv(c, c, 3), conv(c, c))
        self.after = nn.Sequential(conv(4 * c, c), conv(c, c, 3))
        self.short, self.out = conv(inputs, c), conv(2 * c, c)

    def forward(self, x):
        entry = self.before(x)
        pyramid = [entry, *(F.max_pool2d(entry, size, 1, size // 2) for size in (5, 9, 13))]
        return self.out(torch.cat([self.after(torch.cat(pyramid, 1)), self.short(x)], 1))


class TopDown(nn.Module):
    def __init__(self, above, lateral, c):
        super().__init__()
        self.reduce, self.lateral, self.join = conv(above, c), conv(lateral, c), WeightedConcat(2)
        self.elan = Elan(2 * c, c, c // 2, c, neck=True)

    def forward(self, above, lateral):
        return self.elan(self.join([self.lateral(lateral), F.interpolate(self.reduce(above), scale_factor=2)]))


class Head(nn.Module):
    def __init__(self, c, deployed):
        super().__init__()
        kernels = [3] if deployed else [3, 1]
        self.branches = nn.ModuleList(conv(c, 2 * c, kernel, activation=nn.Identity) for kernel in kernels)
        self.shift, self.scale = nn.Parameter(torch.zeros(2 * c, 1, 1)), nn.Parameter(torch.ones(21, 1, 1))
        self.logits = nn.Conv2d(2 * c, 21, 1)

    def forward(self, x):
        first, *others = [branch(x) for branch in self.branches]
        return self.logits(F.silu(sum(others, first)) + self.shift) * self.scale


class Ltcb(nn.Module):
    def __init__(self, width, deployed):
        super().__init__()
        c32, c64, c128, c256, c512, c1024 = (8 * math.ceil(2**power * width / 8) for power in range(5, 11))
        stem = [conv(3, c32, 3), conv(c32, c64, 3, 2), conv(c64, c64, 3), conv(c64, c128, 3, 2)]
        self.p3 = nn.Sequential(
            *stem, Elan(c128, c64, c64, c256, False), Transition(c256, c128), Elan(c256, c128, c128, c512, False)
        )
        self.p4 = nn.Sequential(Transition(c512, c256), Elan(c512, c256, c256, c1024, False))
        self.p5 = nn.Sequential(
            Transition(c1024, c512), Elan(c1024, c256, c256, c1024, False), CoordAttention(c1024), Spp(c1024, c512)
        )
        self.up4, self.up3 = TopDown(c512, c1024, c256), TopDown(c256, c512, c128)
        self.to4, self.down4 = Transition(c128, c128, True), Elan(c512, c256, c128, c256, True)
        self.to5, self.down5 = Transition(c256, c256, True), Elan(c1024, c512, c256, c512, True)
        self.heads = nn.ModuleList(Head(c, deployed) for c in (c128, c256, c512))

    def forward(self, images):
        p3 = self.p3(images)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        up4 = self.up4(p5, p4)
        up3 = self.up3(up4, p3)
        down4 = self.down4(self.to4(up3, up4))
        down5 = self.down5(self.to5(down4, p5))
        return [head(x) for head, x in zip(self.heads, (up3, down4, down5))]
