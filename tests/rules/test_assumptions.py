"""A finding that a gap touches is a warning, and names the assumptions that it needs, no others."""

import pytest

from snippets import check

HELPERS = """
    import contextlib
    def inspect(*values): pass
    def wrapper(): return contextlib.nullcontext()
    def wrap(function): return function
    def squash(x): return x * 2
"""


def premises(snippet, unseen=HELPERS):
    return check(snippet, unseen=unseen).message.partition(" (if ")[2].removesuffix(")")


def test_a_tensor_that_unseen_code_could_have_detached():
    told = premises("""
        #- use recurrence
        for batch in batches:
            state = cell(batch, state)  # warning: backward-twice
            update(state.sum())
            inspect(state)
    """)
    assert told == "`inspect` has no side effects"


def test_a_gap_that_could_only_change_the_exception_is_no_assumption():
    check(
        """
        #- use training
        inspect(model)
        loss = model(x).sum()
        inspect(loss)
        loss.backward()  # error: backward-twice
        loss.backward()
    """,
        unseen=HELPERS,
    )


def test_a_gap_elsewhere_is_no_assumption():
    check(
        """
        #- use training
        inspect(nn.Linear(2, 2), batches.clone())
        y = model(x).exp()
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """,
        unseen=HELPERS,
    )


def test_a_library_that_only_reads_is_no_gap():
    check("""
        import logging
        #- use recurrence
        for batch in batches:
            state = cell(batch, state)  # error: backward-twice
            update(state.sum())
            logging.getLogger("training").debug("%s", state)
    """)


def test_an_unseen_call_beside_a_seen_way_is_no_assumption():
    check(
        """
        #- use leaves
        y = a.exp()
        loss = y.sum()
        y += 1  # error: saved-tensor-modified
        (loss + squash(loss + 0)).backward()
    """,
        unseen=HELPERS,
    )


def test_a_module_whose_layers_unseen_code_could_have_changed():
    told = premises("""
        net = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())
        inspect(net)
        y = net(torch.rand(4))
        y *= 2  # warning: saved-tensor-modified
        y.sum().backward()
    """)
    assert told == "`inspect` has no side effects"


@pytest.mark.parametrize(
    "opening, name", [("with wrapper():", "wrapper"), ("@wrap\n        def show():", "wrap")]
)
def test_an_unseen_wrapper_may_switch_recording_off(opening, name):
    told = premises(f"""
        #- use leaves
        show = print
        {opening}
            (a * 2).numpy()  # warning: needs-detach
        show()
    """)
    assert told == f"`{name}` leaves gradients enabled"


def test_a_wrapper_in_which_a_loss_is_recorded_is_no_assumption():
    check(
        """
        #- use leaves
        with wrapper():
            (a * b).sum().backward()
            (a * 2).numpy()  # error: needs-detach
    """,
        unseen=HELPERS,
    )


def test_a_switch_that_unseen_code_could_have_set():
    told = premises("""
        import types
        #- use leaves
        settings = types.SimpleNamespace(shifts=True)
        inspect(settings)
        y = a.exp()
        if settings.shifts:
            y += 1  # warning: saved-tensor-modified
        y.sum().backward()
    """)
    assert told == "`inspect` has no side effects"


def test_a_condition_is_no_assumption_if_both_answers_fail():
    check("""
        import os
        #- use leaves
        def shift(y):
            y += 1  # error: saved-tensor-modified
        y = a.exp()
        if os.getenv("VERBOSE"):
            shift(y)
        else:
            shift(y)
        y.sum().backward()
    """)


def test_a_lazy_call_is_named_where_it_is_written():
    told = premises("""
        #- use leaves
        y = a.exp()
        loss = sum(z.sum() for z, _ in zip(map(squash, [y]), range(1)))
        y += 1  # warning: saved-tensor-modified
        loss.backward()
    """)
    assert "zip" not in told
    assert "`map` passes gradients on" in told


def test_a_rule_about_absence_is_silent_at_a_gap():
    check(
        """
        model = nn.Linear(4, 1).requires_grad_(False)
        thaw(model)
        model(torch.rand(4)).sum().backward()
    """,
        unseen="def thaw(model): model.requires_grad_(True)",
    )


def test_an_unknown_object_is_no_tensor_for_having_seen_one():
    check("""
        import logging
        #- use training
        loss = model(x).sum()
        reporter = logging.LoggerAdapter(logging.getLogger("fit"), extra=loss)
        reporter.log(logging.DEBUG, "%s", loss)
        loss.backward()
    """)


def test_an_unknown_module_is_converted_in_place():
    check("""
        import pickle
        encoder = pickle.loads(pickle.dumps(nn.Linear(4, 4)))
        encoder.requires_grad_(False)
        encoder.to(dtype=torch.float64)
        assert encoder.weight.dtype == torch.float64
    """)


def test_a_helper_is_followed_whatever_its_name():
    check("""
        import os
        def save_memory(t):
            t.mul_(0.5)  # warning: saved-tensor-modified
        y = torch.rand(3, requires_grad=True).tanh()
        if os.environ.get("PLENTY_OF_MEMORY"):
            print("nothing to do")
        else:
            save_memory(y)
        y.sum().backward()
    """)


def test_a_generator_yields_from_its_handler():
    check("""
        def batches():
            try:
                yield 1
                raise KeyError
            except KeyError:
                yield 2
        w = torch.rand(3, requires_grad=True)
        loss = (w * w).sum()  # error: backward-twice
        for _ in batches():
            loss.backward()
    """)


def test_a_method_that_tensors_also_have_shows_no_tensor():
    check("""
        import collections
        uses = collections.Counter("aab")
        uses.subtract("a")
        assert uses["a"] == 1
    """)


def test_a_loss_that_cannot_be_seen_may_need_a_retained_graph():
    check(
        """
        #- use leaves
        y = a.exp()
        watch(y)
        y.sum().backward(retain_graph=True)
        penalty().backward()
        """,
        unseen="kept = []; watch = kept.append; penalty = lambda: kept[0].sum()",
    )


def test_a_class_that_a_guessed_condition_picks_is_an_assumption():
    checked = check("""
        class Noisy(nn.Linear):
            def forward(self, x):
                y = super().forward(x).exp()
                y += 1  # warning: saved-tensor-modified
                return y
        if torch.rand(()) < 2:
            layer = Noisy
        else:
            layer = nn.Linear
        layer(4, 4)(torch.ones(4)).sum().backward()
    """)
    assert checked.message.endswith("(if `torch.rand(()) < 2` is true)")
