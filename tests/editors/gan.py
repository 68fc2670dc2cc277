import torch
from torch import nn
from torch.nn import functional as F

generator = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
critic = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1))
g_optimizer = torch.optim.Adam(generator.parameters())
c_optimizer = torch.optim.Adam(critic.parameters())

for real in torch.rand(5, 8, 2):
    fake = generator(torch.randn(8, 4))
    real_loss = F.softplus(-critic(real)).mean()
    fake_loss = F.softplus(critic(fake.detach())).mean()
    c_optimizer.zero_grad()
    (real_loss + fake_loss).backward()
    c_optimizer.step()

    fooling = F.softplus(-critic(fake)).mean()
    g_optimizer.zero_grad()
    fooling.backward()
    g_optimizer.step()
