"""Code behind a program's checks of its input, and far down a chain of `elif`s."""

import pytest

from snippets import check

PARSER = """
    import argparse, sys
    #- use training
    parser = argparse.ArgumentParser()
    parser.add_argument("--data")
    parser.add_argument("--name", default="")
    parser.add_argument("--size", type=int, default=0)
    parser.add_argument("--train", action="store_true")
    args = parser.parse_args()
"""
GIVEN = "import sys; sys.argv[1:] = '--data d --name n --size 2 --train'.split()"


@pytest.mark.parametrize(
    ("guard", "severity"),
    [
        ("if args.data is None: raise ValueError('--data')", "error"),
        ("if args.data is None or args.size < 0: raise ValueError('--data')", "error"),
        ("if not args.name: sys.exit('--name')", "error"),
        ("if args.size < 1: print('--size'); sys.exit(1)", "error"),
        ("if not args.train: sys.exit()", "warning"),
    ],
)
def test_defaults_that_the_program_rejects(guard, severity):
    check(
        f"""{PARSER}
    {guard}
    loss = model(x).sum()
    loss.backward()  # {severity}: backward-twice
  - loss.backward()
        """,
        unseen=GIVEN,
    )


@pytest.mark.parametrize("guard", ["assert args.data", "if not args.data: raise ValueError"])
def test_an_option_that_is_checked_has_been_given(guard):
    check(
        f"""{PARSER}
    {guard}
    loss = model(x).sum()
    loss.backward()
    if not args.data:
        loss.backward()
        """,
        unseen=GIVEN,
    )


def test_a_check_that_rules_out_the_failing_option():
    check(f"""{PARSER}
    if args.train and not args.name:
        raise ValueError("--name")
    loss = model(x).sum()
    loss.backward(retain_graph=bool(args.name))
    if args.train:
        loss.backward()
    """)


def test_a_check_whose_exception_is_caught():
    check("""
        #- use training
        def finish(loss, again):
            if again:
                raise ValueError("once only")
            loss.backward()

        loss = model(x).sum()
        for again in (False, True):
            try:
                finish(loss, again)
            except ValueError:
                pass
    """)


@pytest.mark.parametrize("failing", range(5))
def test_each_arm_of_a_chain_on_an_unknown_name(failing):
    heads = ["if 'a' in kind", "elif 'b' in kind", "elif 'c' in kind", "elif 'd' in kind", "else"]
    twice = "loss.backward()  # warning: backward-twice\n        loss.backward()"
    arms = "".join(
        f"    {head}:\n        {twice if index == failing else 'loss.backward()'}\n"
        for index, head in enumerate(heads)
    )
    checked = check(
        f"    #- use training\n    loss = model(x).sum()\n{arms}",
        unseen=f"kind = {'abcde'[failing]!r}",
    )
    premise = "`'d' in kind` is false" if failing == 4 else f"`{heads[failing][-11:]}` is true"
    assert premise in checked.message


def test_a_mode_that_must_be_given_leaves_a_further_run_for_another_option():
    checked = check(
        f"""{PARSER}
    if args.data == "d":
        loss = model(x).sum()
        loss.backward()  # warning: backward-twice
        if args.train:
            loss.backward()
    elif args.data == "e":
        pass
    else:
        raise ValueError(args.data)
        """,
        unseen=GIVEN,
    )
    assert "`args.train` is true" in checked.message
