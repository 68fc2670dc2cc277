import torch

x, w = torch.rand(3, requires_grad=True), torch.rand(3, requires_grad=True)
slope = torch.autograd.grad((x.round() * w).square().sum(), x, create_graph=True)[0]
slope.sum().backward()
