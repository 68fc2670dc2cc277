"""Methods whose caller is not seen. The real run gets one as `drive`."""

import snippets

LEARNER = """
    class Learner:
        def __init__(self):
            self.cell = nn.RNNCell(4, 4)
            self.optimizer = torch.optim.SGD(self.cell.parameters(), lr=0.1)
            self.state = torch.zeros(2, 4)
            self.memory, self.seen, self.updates = [], 0, 0
"""


def check(methods, *calls, start=LEARNER):
    lines = "".join(f"        learner.{call}\n" for call in calls)
    caller = "def drive(kind):\n    learner = kind()\n    for x in torch.rand(40, 2, 4):\n" + lines
    return snippets.check(f"{start}{methods}\n    drive(Learner)\n", unseen=caller)


def test_state_that_one_call_hands_to_the_next():
    checked = check(
        """
        def update(self, x):
    -       self.state = self.cell(x, self.state)  # warning: backward-twice
    +       self.state = self.cell(x, self.state.detach())
            self.optimizer.zero_grad()
            self.state.sum().backward()
            self.optimizer.step()
        """,
        "update(x)",
    )
    assert "`update` is called again on the same object" in checked.message


def test_state_that_another_method_resets():
    check(
        """
        def reset(self):
            self.state = torch.zeros(2, 4)

        def update(self, x):
            self.state = self.cell(x, self.state)
            self.state.sum().backward()
        """,
        "reset()",
        "update(x)",
    )


def test_state_that_another_method_of_a_part_detaches():
    check(
        """
        def update(self, x):
            self.net(x).sum().backward()
        """,
        "net.forget()",
        "update(x)",
        start="""
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.state = nn.RNNCell(4, 4), torch.zeros(2, 4)

        def forget(self):
            self.state.detach_()

        def forward(self, x):
            self.state = self.cell(x, self.state)
            return self.state

    class Learner:
        def __init__(self):
            self.net = Net()
""",
    )


def test_a_method_with_a_training_loop_of_its_own_is_called_once():
    snippets.check(
        LEARNER
        + """
        def fit(self, batches):
            for x in batches:
                self.state = self.cell(x, self.state.detach())
                self.state.sum().backward()
            self.last = getattr(self, "last", 0) + self.cell(x).tanh().sum()
            self.last.backward()

    drive(Learner)
        """,
        unseen="def drive(kind): kind().fit(torch.rand(3, 2, 4))",
    )


def test_a_backward_that_only_every_other_call_makes():
    check(
        """
        def update(self, x):
            self.updates += 1
            if self.updates > 20 and self.updates % 2 == 0:
                loss = self.cell(x).sum()
                loss.backward()  # warning: backward-twice
    -           loss.backward()
        """,
        "update(x)",
    )


def test_a_backward_that_waits_for_what_another_method_collects():
    check(
        """
        def remember(self, x):
            self.memory.append(x)
            self.seen += 1

        def update(self):
            if len(self.memory) < 8 or self.seen < 16:
                return
            loss = self.cell(self.memory[-1]).sum()
            loss.backward()  # warning: backward-twice
    -       loss.backward()
        """,
        "remember(x)",
        "update()",
    )


def test_networks_that_another_method_builds():
    check(
        """
        def build(self):
            self.net = nn.Linear(4, 4)

        def update(self, x):
    -       self.net.weight[0] = 0  # warning: leaf-modified
    +       self.net.weight.data[0] = 0
            self.net(x).sum().backward()
        """,
        "build()",
        "update(x)",
        start="""
    class Learner:
""",
    )


def test_a_graph_that_another_method_builds_is_new_in_each_call():
    check(
        """
        def predict(self, x):
            self.prediction = self.cell(x.to("cpu"))

        def update(self):
            self.prediction.sum().backward()
        """,
        "predict(x)",
        "update()",
    )


def test_a_function_that_the_script_leaves_before_its_backward():
    snippets.check("""
        #- use training
        def learn(history):
            if len(history) < 2:
                return
            loss = model(x).sum()
            loss.backward()  # warning: backward-twice
        -   loss.backward()

        history = []
        for episode in range(40):
            for step in range(7):
                if (episode * 7 + step) ** 2 == 196:
                    history += [1, 2]
            learn(history)
    """)


CARRYING = """
        def update(self, x):
            self.prepare()
            self.state = self.cell(x, self.state)
            self.state.sum().backward()
"""


def test_state_that_a_subclass_resets_in_a_hook():
    snippets.check(
        f"""{LEARNER}{CARRYING}
        def prepare(self):
            "For subclasses."

    drive(Learner)
        """,
        unseen="""
        def drive(kind):
            class Stateless(kind):
                def prepare(self): self.state = None
            learner = Stateless()
            for x in torch.rand(3, 2, 4): learner.update(x)
        """,
    )


def test_state_that_a_function_beside_the_class_detaches():
    snippets.check(
        f"""{LEARNER}{CARRYING}
        def prepare(self):
            self.updates += 1

    def truncate(learner):
        learner.state = learner.state.detach()

    drive(lambda: (Learner(), truncate))
        """,
        unseen="""
        def drive(make):
            learner, truncate = make()
            for x in torch.rand(3, 2, 4): learner.update(x), truncate(learner)
        """,
    )


def test_a_check_that_makes_the_caller_detach():
    check(
        CARRYING
        + """
        def prepare(self):
            if self.state.requires_grad:
                raise RuntimeError("detach the state first")
        """,
        "state.detach_()",
        "update(x)",
    )


def test_gradients_that_the_caller_clears():
    check(
        """
        def update(self, x):
            self.cell(x).sum().backward()
            self.optimizer.step()
        """,
        "optimizer.zero_grad()",
        "update(x)",
    )


def test_a_method_that_trains_otherwise_from_its_second_task_on():
    checked = check(
        """
        def learn_task(self, batches):
            self.updates += 1
            if self.updates == 1:
                for x in batches:
                    self.cell(x).sum().backward()
            else:
                self.refine(batches, torch.optim.SGD(self.cell.parameters(), lr=0.1))

        def refine(self, batches, optimizer):
            for x in batches:
                loss = self.cell(x, self.cell(x)).sum()
                loss.backward(retain_graph=True)
                optimizer.step()  # warning: saved-tensor-modified
                loss.backward()
        """,
        "learn_task(x)",
    )
    assert "`learn_task` is called again" in checked.message
