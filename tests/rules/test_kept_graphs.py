"""Moving averages and evaluations that keep graphs, with the growth that real PyTorch shows."""

import pytest

from snippets import check, check_fix

AVERAGED = """
        #- use training
        import copy
        teacher = copy.deepcopy(model).requires_grad_(False)
        shadow = {name: weight.detach().clone() for name, weight in model.named_parameters()}
        def train(batch):
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            return loss
"""


def nodes_behind(tensor):
    pending, seen = [tensor.grad_fn], {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return len(seen) - 1


def averages(outcome):
    return [*outcome.names["teacher"].parameters(), *outcome.names["shadow"].values()]


def test_a_function_that_averages_the_weights():
    checked = check_fix(
        AVERAGED
        + """
      + @torch.no_grad()
        def follow():  # warning: graph-accumulation
            for weight, average in zip(model.parameters(), teacher.parameters()):
                average.mul_(0.99).add_(weight, alpha=0.01)
        for batch in batches:
            train(batch)
            follow()
        """,
        safe=True,
    )
    assert max(map(nodes_behind, averages(checked.outcome))) >= 6
    assert max(map(nodes_behind, averages(checked.corrected))) == 0


@pytest.mark.parametrize(
    "update",
    [
        "average.lerp_(weight, 0.01)",
        "average.copy_(0.99 * average + 0.01 * weight)",
        "average -= 0.01 * (average - weight)",
        "shadow[name] = 0.99 * shadow[name] + 0.01 * weight",
        "shadow[name] = 0.01 * weight + shadow[name] * 0.99",
    ],
)
def test_ways_to_average_the_weights(update):
    checked = check_fix(
        f"""{AVERAGED}
        for batch in batches:
            train(batch)
            for (name, weight), average in zip(model.named_parameters(), teacher.parameters()):
      -         {update}  # warning: graph-accumulation
      +         with torch.no_grad():
      +             {update}
        """,
        safe=True,
    )
    assert max(map(nodes_behind, averages(checked.outcome))) >= 6
    assert max(map(nodes_behind, averages(checked.corrected))) == 0


@pytest.mark.parametrize(
    "update",
    [
        "average.data.mul_(0.99).add_(weight, alpha=0.01)",
        "average.data = 0.99 * average + 0.01 * weight",
        "average.mul_(0.99).add_(weight.detach(), alpha=0.01)",
        "shadow[name] = 0.99 * shadow[name].detach() + 0.01 * weight",
        "shadow[name] = (0.99 * shadow[name] + 0.01 * weight).detach()",
        "distance = (weight - shadow[name]).norm()",
    ],
)
def test_averages_that_do_not_grow(update):
    checked = check(f"""{AVERAGED}
        for batch in batches:
            train(batch)
            for (name, weight), average in zip(model.named_parameters(), teacher.parameters()):
                {update}
    """)
    assert max(map(nodes_behind, averages(checked.outcome))) < 6


def test_a_smoothed_loss_keeps_only_nodes():
    checked = check(f"""{AVERAGED}
        smooth = 0
        for batch in batches:
            loss = train(batch)
      -     smooth = 0.9 * smooth + 0.1 * loss  # info: graph-accumulation
      +     smooth = 0.9 * smooth + 0.1 * loss.item()
    """)
    assert checked.message.startswith("`smooth` keeps the graph")
    assert nodes_behind(checked.outcome.names["smooth"]) >= 6 * 4


def test_a_moving_centre_of_recorded_features():
    checked = check(f"""{AVERAGED}
        centre = torch.zeros(4)
        for batch in batches:
            train(batch)
            features = model(batch).mean(0)
      -     centre = centre * 0.9 + features * 0.1  # warning: graph-accumulation
      +     centre = centre * 0.9 + features.detach() * 0.1
    """)
    assert nodes_behind(checked.outcome.names["centre"]) >= 6 * 4


def test_predictions_that_are_joined_batch_by_batch():
    checked = check_fix(
        """
        #- use training
        joined = torch.empty(0, 4)
        for batch in batches:
      -     joined = torch.cat([joined, model(batch)])  # warning: graph-accumulation
      +     joined = torch.cat([joined, model(batch).detach()])
        """,
        safe=True,
    )
    assert nodes_behind(checked.outcome.names["joined"]) >= 6 * 4


def test_an_evaluation_is_blamed_on_its_forward():
    checked = check_fix(
        f"""{AVERAGED}
        for epoch in range(2):
            model.train()
            train(x)
            model.eval()
            total = 0
            for batch in batches:
      -         scores = model(batch)  # warning: graph-accumulation
      +         with torch.no_grad():
      +             scores = model(batch)
                total += F.mse_loss(scores, batch)
        """,
        safe=True,
    )
    assert nodes_behind(checked.outcome.names["total"]) >= 6 * 4
    assert nodes_behind(checked.corrected.names["total"]) == 0


@pytest.mark.parametrize("keeping", ["total += outputs.loss", "kept.append(outputs.logits)"])
def test_an_evaluation_of_a_network_from_a_library(keeping):
    checked = check(f"""
        import transformers
        configuration = transformers.GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1)
        model = transformers.AutoModelForCausalLM.from_config(configuration)
        model.eval()
        total, kept = torch.zeros(()), []
        for tokens in torch.randint(8, (6, 2, 3)):
      -     outputs = model(tokens, labels=tokens)  # warning: graph-accumulation
      +     with torch.no_grad():
      +         outputs = model(tokens, labels=tokens)
            {keeping}
    """)
    names = checked.outcome.names
    assert sum(map(nodes_behind, [names["total"], *names["kept"]])) >= 6 * 20
