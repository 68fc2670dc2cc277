"""`tapecheck explain`, given PyTorch's message."""

import pytest

from tapecheck.checks.catalogue import page
from tapecheck.cli.main import main


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        (["Trying to backward..."], "backward-twice"),
        (["Trying", "to", "backward\u2026"], "backward-twice"),
        (["RuntimeError: trying to backward through the graph"], "backward-twice"),
        (["modified by an inplace operation"], "saved-tensor-modified"),
        (["RuntimeError: one of the variables needed"], "saved-tensor-modified"),
        (["element 3 of tensors does not require grad and\ndoes not have a grad_fn"], "no-graph"),
        (["Can\u2019t call numpy()"], "needs-detach"),
        (["No inf checks"], "scaler-misuse"),
        (["Expected to have finished reduction"], "ddp-unused-parameter"),
        (["AttributeError: 'NoneType' object has no attribute 'zero_'"], "missing-gradient"),
        (['  File "a.py", line 1\n' * 50 + "can't optimize a non-leaf Tensor"], "not-a-leaf"),
    ],
)
def test_by_message(capsys, words, rule):
    assert main(["explain", *words]) == 0
    assert capsys.readouterr().out == page(rule)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ("that requires grad", "several rules' messages: leaf-modified, needs-detach"),
        ("CUDA out of memory. Tried to allocate 2 GiB", "no rule predicts that message"),
        ("backward twice", "did you mean `backward-twice`?"),
        ("", "unknown rule"),
    ],
)
def test_refusal(capsys, asked, words):
    with pytest.raises(SystemExit) as ending:
        main(["explain", asked])
    assert ending.value.code == 2
    assert words in capsys.readouterr().err
