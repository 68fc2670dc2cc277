import torch
from torch import nn

body, head = nn.Linear(4, 4), nn.Linear(4, 4)
table = nn.Embedding.from_pretrained(torch.eye(4))
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
for x in torch.rand(3, 2, 4):
    optimizer.zero_grad()
    with torch.no_grad():
        code = body(x)
    mixed = torch.tensor(code + table(code.argmax(1)))
    loss = head(mixed).norm()
    loss.backward()
    optimizer.step()
