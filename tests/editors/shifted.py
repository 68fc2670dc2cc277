import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--shift", action="store_true")
parser.add_argument("--in-place", action="store_true")
args = parser.parse_args()
weights = torch.ones(3, requires_grad=True)
hidden = weights.tanh()
if args.shift:
    if args.in_place:
        hidden += 1
hidden.sum().backward()
