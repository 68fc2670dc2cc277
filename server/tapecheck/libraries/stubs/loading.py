"""Finds the models in `rules/libraries/`, which are Python that the interpreter runs."""

from __future__ import annotations

import ast
import re
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path

from tapecheck.interpreter.importing.namespaces import outline
from tapecheck.source.module import Module
from tapecheck.source.text import SourceText

REMEMBERED_NAMES = 4096
# A name is looked up by its package and its last part, so that every path to a class finds it:
# `torch.distributions.Normal` as well as `torch.distributions.normal.Normal`.
STUB_OF_PACKAGE = {
    "accelerate": "accelerate",
    "contextlib": "contextlib",
    "einops": "einops",
    "lightning": "lightning",
    "lightning_fabric": "lightning",
    "pytorch_lightning": "lightning",
    "tapecheck.precision": "precision",  # shared by the frameworks' models
    "torch": "torch",
    "torch.distributions": "distributions",
    "torch.nn": "nn",
    "torch.optim": "optim",
    "torch.utils.data": "data",
    "tqdm": "tqdm",
    "transformers": "transformers",
}
# Transformers has thousands of architectures, all named by one convention.
ARCHITECTURE_BUILDER = re.compile(
    r"transformers\.(\w+\.)*(?!TF[A-Z]|Flax|DataCollator|\w*(Output|Dataset|Config))"
    r"[A-Z]\w*(Model(With[A-Z]\w+)?|For[A-Z]\w+)(\.from_pretrained|\.from_config)?"
)


@cache
def stub(name: str) -> Module | None:
    resource = files("tapecheck_rules").joinpath("libraries", f"{name}.py")
    if not resource.is_file():
        return None
    text = resource.read_text(encoding="utf-8")
    return Module(SourceText(Path(f"<{name}>"), text), ast.parse(text))


@lru_cache(REMEMBERED_NAMES)
def home_of(full_name: str) -> tuple[str, Module] | None:
    """The package and the model that define this name."""
    package, name = _package_of(full_name), full_name.rpartition(".")[2]
    if package is None or name.startswith("_") or full_name.startswith("torch.nn.functional"):
        return None
    if (module := stub(STUB_OF_PACKAGE[package])) is None:
        return None
    defined = outline(module).concerning.get(name)
    if not defined or isinstance(defined[0], (ast.Import, ast.ImportFrom)):
        return None
    return package, module


def _package_of(full_name: str) -> str | None:
    """The most specific modelled package that holds this name."""
    while full_name := full_name.rpartition(".")[0]:
        if full_name in STUB_OF_PACKAGE:
            return full_name
    return None


def builds_network(full_name: str) -> bool:
    """Whether calling this gives a trainable module whose insides we do not model."""
    return ARCHITECTURE_BUILDER.fullmatch(full_name) is not None
