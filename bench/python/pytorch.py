import torch
from ltcb import Ltcb
from measure import measure, settings
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

training = settings["route"] == "training"
device = "cuda" if torch.cuda.is_available() else "cpu"
model = Ltcb(settings["width"], deployed=not training).train(training).to(device)
images = torch.rand(settings["batch"], 3, settings["size"], settings["size"])

if training:
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, foreach=True)
    weights = [value for value in model.state_dict().values() if value.is_floating_point()]
    averages = [value.clone() for value in weights]

    def step():
        # Only the dense objectness term, so PyTorch is spared the label assignment and box loss that we time.
        loss = sum(nn.functional.softplus(head[:, 4::7]).mean() for head in model(images.to(device)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        torch._foreach_lerp_(averages, weights, 0.01)
        loss.item()

else:
    for block in list(model.modules()):
        if isinstance(block, nn.Sequential) and isinstance(block[1], nn.BatchNorm2d):
            block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()

    @torch.inference_mode()
    def step():
        return [head.cpu() for head in model(images.to(device))]


measure(f"{device}, PyTorch {torch.__version__}", step)
