import torch
from torch import nn

body, table, head = nn.Linear(4, 4), nn.Embedding(4, 4), nn.Linear(4, 4)
optimizer = torch.optim.SGD([*body.parameters(), *table.parameters(), *head.parameters()], lr=0.01)
for x in torch.rand(3, 2, 4):
    optimizer.zero_grad()
    shift = table(body(x).argmax(1))
    y = head(x).clone()
    with torch.no_grad():
        y += shift
    loss = y.norm()
    loss.backward()
    optimizer.step()
