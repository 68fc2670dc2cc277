"""Rewrites a program in ways that must not change what is said of it."""

import ast
import builtins
import copy
import random
from itertools import islice
from pathlib import Path

from tapecheck.workspace.workspace import Workspace
from tests.differential.sampling import distinct_programs

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*/*.py"))
# Each suggests a part of torch, a logger, or a framework's hook.
MISLEADING = """save_memory log info write dump close seed grad backward step train eval detach
    inplace zero_ training_step compute_loss forward clear retain_graph no_grad Linear lightning_rod
    exits loss optimizer model numpy torchlike max_norm out fit""".split()  # noqa: SIM905
SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return, ast.Delete)
GLOBAL_SWITCHES = ("set_grad_enabled", "set_default_dtype", "set_default_tensor_type")


def generated(seed, count):
    return list(islice(distinct_programs(seed), count))


def findings(text, folder):
    (path := folder / "main.py").write_text(text, encoding="utf-8")
    report = Workspace([folder]).check(path)
    assert [note.message for note in report.notes if note.kind.name != "LIMIT"] == []
    return report.findings


def _imported(tree):
    aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
    return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}


def renamed(text, seed):
    """With other names for its functions and variables. Attributes and keywords keep theirs."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    members = [part for node in nodes if isinstance(node, ast.ClassDef) for part in node.body]
    kept = _imported(tree) | set(dir(builtins))
    kept |= {node.arg for node in nodes if isinstance(node, ast.keyword)}
    kept |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    kept |= {part.name for part in members if isinstance(part, ast.FunctionDef)}
    kept |= {n.id for p in members if isinstance(p, (ast.Assign, ast.AnnAssign)) for n in _names(p)}
    own = {node.id for node in _names(tree) if isinstance(node.ctx, ast.Store)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    taken = kept | {node.id for node in _names(tree)} - own
    fresh = [name for name in MISLEADING if name not in taken]
    random.Random(seed).shuffle(fresh)
    own = sorted(own - kept)
    new = dict(zip(own, [*fresh, *(f"name_{n}" for n in range(len(own)))], strict=False))
    for node in nodes:
        for field in ("id", "arg", "name"):
            if getattr(node, field, None) in new and not isinstance(node, ast.keyword):
                setattr(node, field, new[getattr(node, field)])
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            node.names = [new.get(name, name) for name in node.names]
    return ast.unparse(tree)


def _names(node):
    return [part for part in ast.walk(node) if isinstance(part, ast.Name)]


def with_a_statement_hidden(text):
    """Each version has `unseen(what it reads)` in place of one statement or context manager."""
    tree = ast.parse(text)
    outside = _imported(tree) | set(dir(builtins))
    for index, node in enumerate(ast.walk(tree)):
        if isinstance(node, ast.withitem) or (isinstance(node, SIMPLE) and _can_be_hidden(node)):
            version = copy.deepcopy(tree)
            _hide(list(ast.walk(version))[index], version, outside)
            yield f"from elsewhere import unseen\n{ast.unparse(version)}"


def _can_be_hidden(statement):
    """Unseen code is taken to leave torch's global switches alone."""
    text = ast.unparse(statement)
    is_switch = isinstance(statement, ast.Expr) and any(name in text for name in GLOBAL_SWITCHES)
    return not is_switch and "yield" not in text


def _hide(node, tree, outside):
    inner = {
        n.id for c in ast.walk(node) if isinstance(c, ast.comprehension) for n in _names(c.target)
    }
    inner |= {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    names = [name for name in _names(node) if name.id not in outside | inner]
    stored = [name.id for name in names if not isinstance(name.ctx, ast.Load)]
    read = [name.id for name in names if isinstance(name.ctx, ast.Load)]
    read += stored if isinstance(node, ast.AugAssign) else []
    read += ["self"] if "super()" in ast.unparse(node) else []
    call = f"unseen({', '.join(dict.fromkeys(read))})"
    if isinstance(node, ast.withitem):
        node.context_expr = ast.parse(call, mode="eval").body
        return
    if isinstance(node, ast.Return):
        call = f"return {call}"
    elif stored:
        call = f"{', '.join(dict.fromkeys(stored))} = {call}"
    for parent in ast.walk(tree):
        for _, block in ast.iter_fields(parent):
            if isinstance(block, list) and node in block:
                block[block.index(node)] = ast.parse(call).body[0]
