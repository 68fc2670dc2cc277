"""Lightning 1 gives each of several optimizers a turn. The environment with torch 1.13 has it."""

import pytest

from snippets import check

GAN = """
import pytorch_lightning as pl
class Gan(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.generator = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        self.critic = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
    def training_step(self, batch, batch_idx, optimizer_idx):
        if optimizer_idx == 0:
{first}
{second}
    def configure_optimizers(self):
        one, other = (torch.optim.SGD(part.parameters(), lr=0.1) for part in self.children())
        return {optimizers}
{hooks}
trainer = pl.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
trainer.fit(Gan(), torch.utils.data.DataLoader(torch.rand(8, 4), batch_size=2))
"""
FOOLING = "            return -self.critic(self.generator(batch)).mean()"
JUDGING = "        return self.critic(self.generator(batch)).mean()"
HOOKS = """
    def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_idx, closure, **settings):
        optimizer.step(closure=closure)
    def optimizer_zero_grad(self, epoch, batch_idx, optimizer, optimizer_idx):
        optimizer.zero_grad(set_to_none=True)
    def backward(self, loss, optimizer, optimizer_idx):
        loss.backward()
"""


def check_gan(first=FOOLING, second=JUDGING, optimizers="[one, other], []", hooks=""):
    program = GAN.format(first=first, second=second, optimizers=optimizers, hooks=hooks)
    return check(program, release="1.13")


@pytest.mark.parametrize("hooks", ["", HOOKS], ids=["plain", "hooks"])
def test_a_result_of_one_turn_is_used_in_the_next(hooks):
    check_gan(
        "            self.fake = self.generator(batch)\n"
        "            return -self.critic(self.fake).mean()",
        "-       return self.critic(self.fake).mean()  # error: backward-twice\n"
        "+       return self.critic(self.fake.detach()).mean()",
        hooks=hooks,
    )


def test_optimizers_with_frequencies_take_turns_by_the_batch():
    check_gan(
        "-           self.fake = self.generator(batch)  # error: backward-twice\n"
        "+           self.fake = self.generator(batch).detach()\n"
        "            return self.generator(self.fake).mean()",
        "        return self.critic(self.fake).mean()",
        "{'optimizer': one, 'frequency': 1}, {'optimizer': other, 'frequency': 2}",
    )


def test_a_turn_freezes_the_weights_of_the_others():
    check_gan(
        "            with torch.no_grad():  # error: no-graph\n"
        "                fake = self.generator(batch)\n"
        "            return -self.critic(fake).mean()"
    )


def test_a_turn_may_be_passed():
    check_gan()
    check_gan(first="            return None")
