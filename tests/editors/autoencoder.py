import pickle

import torch
from torch import nn

encoder, decoder = nn.Linear(8, 2), nn.Linear(2, 8)
critic = pickle.loads(pickle.dumps(nn.Linear(8, 1)))
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])

for batch in torch.rand(3, 4, 8):
    optimizer.zero_grad()
    code = encoder(batch)
    error = (decoder(code) - batch).pow(2).mean()
    sparsity = code.abs().mean()
    (error + 0.1 * sparsity).backward()
    optimizer.step()

    critic(batch).mean().backward()
