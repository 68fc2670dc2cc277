"""A tensor keeps its identity through Python's containers and iterators."""

import pytest

from snippets import check


@pytest.mark.parametrize(
    "route",
    [
        "[t for t in (plain, saved)][PICK]",
        "[t for pair in [(plain, saved)] for t in pair if t is not None][PICK]",
        "{i: t for i, t in enumerate([plain, saved])}[PICK]",
        "dict(zip(range(2), (plain, saved)))[PICK]",
        "list(zip(*[(plain, 0), (saved, 1)]))[0][PICK]",
        "list(itertools.chain([plain], [saved]))[PICK]",
        "list(itertools.chain.from_iterable([[plain], [saved]]))[PICK]",
        "next(itertools.islice([plain, saved], PICK, None))",
        "list(reversed([saved, plain]))[PICK]",
        "[saved, plain][::-1][PICK]",
        "list(map(lambda t: t, [plain, saved]))[PICK]",
        "list(filter(torch.is_tensor, [None, plain, saved]))[PICK]",
        "collections.deque([a, plain, saved], maxlen=2)[PICK]",
        "collections.namedtuple('Pair', 'first second')(plain, second=saved)[PICK]",
        "collections.namedtuple('Box', ['item'])([plain, saved])._asdict()['item'][PICK]",
        "collections.defaultdict(lambda: [plain, saved])['any'][PICK]",
        "copy.copy([plain, saved])[PICK]",
        "functools.reduce(lambda old, new: new, [plain, saved][: PICK + 1])",
        "sorted([(1, saved), (0, plain)], key=lambda pair: pair[0])[PICK][1]",
        "(lambda *args, **named: (*args, *named.values()))(*[plain], **{'k': saved})[PICK]",
        "functools.partial(lambda i, items: items[i], items=[plain, saved])(PICK)",
        "list(tqdm([plain, saved], disable=True))[PICK]",
        "(both := [plain] + [saved]) and both[PICK]",
    ],
)
def test_an_alias(route):
    check(f"""
        import collections, copy, functools, itertools
        from tqdm import tqdm
        #- use leaves
        plain, saved = a + 1, a.exp()
      - PICK = 1
      + PICK = 0
        alias = {route}
        alias += 1  # error: saved-tensor-modified
        (plain + saved).sum().backward()
    """)


@pytest.mark.parametrize(
    ("target", "iterable"),
    [
        ("batch", "tqdm(batches, desc='train')"),
        ("_", "trange(3)"),
        ("index, (batch, _)", "enumerate(zip(batches, batches))"),
        ("batch", "itertools.chain(batches[:1], batches[1:])"),
        ("_, batch", "zip(range(3), itertools.cycle([x]))"),
        ("(batch,)", "DataLoader(TensorDataset(batches), batch_size=2, shuffle=True)"),
        ("batch", "batches.split(2)"),
        ("epoch, batch", "itertools.product(range(2), [x])"),
    ],
)
def test_ways_to_repeat(target, iterable):
    check(f"""
        import itertools
        from torch.utils.data import DataLoader, TensorDataset
        from tqdm.auto import tqdm, trange
        #- use recurrence
        for {target} in {iterable}:
            state = cell(x, state)  # error: backward-twice
            update(state.sum())
      +     state = state.detach()
    """)


def test_a_loader_passes_on_the_graph_of_its_data():
    check("""
        from torch.utils.data import DataLoader, TensorDataset
        #- use recurrence
      - features = nn.Linear(4, 4)(torch.rand(8, 4))  # error: backward-twice
      + features = nn.Linear(4, 4)(torch.rand(8, 4)).detach()
        for (batch,) in DataLoader(TensorDataset(features), batch_size=2):
            update(cell(batch).sum())
    """)


def test_a_loader_copies_what_its_dataset_holds():
    check("""
        from torch.utils.data import DataLoader, Dataset
        class Points(Dataset):
            def __init__(self, points):
                self.points = points
            def __len__(self):
                return len(self.points)
            def __getitem__(self, index):
                return {"point": self.points[index]}
        #- use leaves
        loss = (a * constant).sum()
        for batch in DataLoader(Points(constant), batch_size=2):
            batch["point"] *= 2
        loss.backward()
    """)


def test_a_deque_forgets_old_graphs():
    check("""
        from collections import deque
        #- use recurrence
      - recent = deque(maxlen=2)
      + recent = deque(maxlen=1)
        for batch in batches:
            recent.append(cell(batch).sum())  # error: backward-twice
            update(sum(recent))
    """)


def test_state_in_a_named_tuple():
    check("""
        from typing import NamedTuple
        class Memory(NamedTuple):
            hidden: torch.Tensor
            steps: int = 0
        #- use recurrence
        memory = Memory(state)
        for batch in batches:
            memory = Memory(cell(batch, memory.hidden), memory.steps + 1)  # error: backward-twice
            update(memory.hidden.sum())
      +     memory = memory._replace(hidden=memory.hidden.detach())
    """)


def test_a_recursive_helper_detaches_nested_state():
    check("""
        def detach(value):
            if isinstance(value, torch.Tensor):
                return value.detach()
            if isinstance(value, dict):
                return {key: detach(item) for key, item in value.items()}
            return type(value)(detach(item) for item in value)
        lstm = nn.LSTMCell(4, 4)
        state = {"layers": [(torch.zeros(2, 4), torch.zeros(2, 4))]}
        for batch in torch.rand(4, 2, 4):
      +     state = detach(state)
            state["layers"][0] = lstm(batch, state["layers"][0])  # error: backward-twice
            state["layers"][0][0].sum().backward()
    """)


def test_rebinding_a_loop_variable_detaches_nothing():
    check("""
        lstm = nn.LSTMCell(4, 4)
        state = (torch.zeros(2, 4), torch.zeros(2, 4))
        for batch in torch.rand(4, 2, 4):
            for part in state:
      -         part = part.detach()
      +         part.detach_()
            state = lstm(batch, state)  # error: backward-twice
            state[0].sum().backward()
    """)


def test_deepcopy_gives_a_network_its_own_weights():
    check("""
        import copy
        #- use training
      - target = copy.copy(model)
      + target = copy.deepcopy(model)
        pending = target(x).sum()
        model(x).sum().backward()
        optimizer.step()  # error: saved-tensor-modified
        pending.backward()
    """)


def test_lists_that_add_in_place_write_no_tensor():
    check("""
        #- use leaves
        outputs = [a.exp()]
        outputs += [b.exp()]
        first, *rest = outputs
        (first + rest[0]).sum().backward()
    """)


def test_a_set_of_unknowns_may_have_one_item():
    check("""
        #- use training
        if len({len(part) for part in (b"ab".decode(), b"cd".decode())}) != 1:
            raise ValueError
        model(x).sum().backward()
        model(x).detach().sum().backward()  # error: no-graph
    """)
