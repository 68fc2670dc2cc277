"""A model that is reached through a string is followed, and an unknown name is tried."""

import pytest

from snippets import check

TRAINING = """
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.rand(3, 2, 4):
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
"""
ZOO = """
        #- file zoo/__init__.py
        {package}
        #- file zoo/registry.py
        MODELS = {{}}
        def register(key):
            def add(cls):
                MODELS[key] = cls
                return cls
            return add
        #- file zoo/plain_model.py
        from .registry import register
        @register("plain")
        class PlainModel(nn.Linear):
            def forward(self, x):
                return super().forward(x)
        #- file zoo/gated_model.py
        from .registry import register
        @register("gated")
        class GatedModel(nn.Linear):
            def forward(self, x):
                gate = super().forward(x).sigmoid()
              - gate += 1  # {severity}: saved-tensor-modified
              + gate = gate + 1
                return gate
"""
EXPORTING = "from .plain_model import PlainModel; from .gated_model import *"
SCANNING = """import importlib, os
        for file in os.listdir(os.path.dirname(__file__)):
            if file.endswith("_model.py"):
                importlib.import_module(f"{__name__}.{file[:-3]}")"""
COLLECTING = """import importlib, inspect, pkgutil
        for _, name, _ in pkgutil.iter_modules(__path__):
            module = importlib.import_module("." + name, __package__)
            for key, value in inspect.getmembers(module, inspect.isclass):
                globals()[key] = value"""
SCAN = """next(
            cls for key, cls in importlib.import_module("zoo." + name + "_model").__dict__.items()
            if key.lower() == name.replace("_", "") + "model" and issubclass(cls, nn.Module)
        )"""
WAYS = [
    (EXPORTING, "GatedModel", "getattr(zoo, name)"),
    (EXPORTING, "GatedModel", "zoo.__dict__[name]"),
    (EXPORTING, "GatedModel", "vars(zoo).get(name)"),
    (EXPORTING, "Gated", "getattr(zoo, f'{name}Model')"),
    (EXPORTING, "gated", "MODELS[name]"),
    (SCANNING, "gated", "MODELS[name]"),
    (COLLECTING, "GatedModel", "getattr(zoo, name)"),
    ("", "gated", SCAN),
    (
        "",
        "gated",
        "getattr(importlib.import_module('.%s_model' % name, 'zoo'), name.title() + 'Model')",
    ),
    (
        "",
        "gated",
        "vars(__import__('zoo.{}_model'.format(name), fromlist=['']))[name.title() + 'Model']",
    ),
]


def program(package, name, making, severity):
    return f"""
        import importlib, json, zoo
        from zoo.registry import MODELS
        name = {name}
        model = {making}(4, 4)
        {TRAINING}
        {ZOO.format(package=package, severity=severity)}
    """


@pytest.mark.parametrize(("package", "name", "making"), WAYS)
def test_a_known_name_is_followed(package, name, making):
    check(program(package, repr(name), making, "error"), opened="main.py")


@pytest.mark.parametrize(("package", "name", "making"), WAYS)
def test_an_unknown_name_is_tried_with_each_candidate(package, name, making):
    unknown = f"bytes.fromhex({name.encode().hex()!r}).decode()"
    checked = check(program(package, unknown, making, "warning"), opened="main.py")
    assert "gated" in checked.message.lower().partition("(if ")[2]


@pytest.mark.parametrize("making", ["eval(name)", "globals()[name]", "eval('models.' + name)"])
def test_a_variable_is_found_by_an_unknown_name(making):
    check(
        f"""
        import models
        from models import *
        name = b"Gated".decode()
        model = {making}(4, 4)
        {TRAINING}
        #- file models.py
        class Gated(nn.Linear):
            def forward(self, x):
                return super().forward(x).sigmoid().add_(1)  # warning: saved-tensor-modified
        """,
        opened="main.py",
    )


def test_a_guessed_model_is_no_ground_for_saying_that_nothing_trains():
    check(f"""
        class Teacher(nn.Linear):
            def forward(self, x):
                return super().forward(x).detach()
        class Student(nn.Linear):
            def forward(self, x):
                return super().forward(x)
        model = globals()[b"Student".decode()](4, 4)
        {TRAINING}
    """)


def test_a_dataset_that_is_chosen_by_name_costs_no_certainty():
    check("""
        #- use training
        class Digits: ...
        data = {"digits": Digits}[b"digits".decode()]()
        loss = model(x).sum()
        loss.backward()  # error: backward-twice
        loss.backward()
    """)


def test_the_longest_importable_part_of_a_dotted_name_is_its_module():
    check(
        f"""
        import importlib
        def find(parts):
            for end in range(len(parts), 0, -1):
                try:
                    module = importlib.import_module(".".join(parts[:end]))
                except ImportError:
                    continue
                return getattr(module, "Missing", None) or getattr(module, parts[end])
        model = find("zoo.gated_model.GatedModel".split("."))(4, 4)
        {TRAINING}
        {ZOO.format(package="", severity="error")}
        """,
        opened="main.py",
    )


def test_a_class_that_extends_the_default_reduction_is_copied():
    check("""
        import copy
        class Kept(nn.Linear):
            def __reduce__(self):
                return tuple(super().__reduce__())
        model = copy.deepcopy(Kept(4, 4))
        model(torch.rand(4)).sigmoid().add_(1).sum().backward()  # error: saved-tensor-modified
    """)


def test_a_folder_on_the_authors_machine_means_the_projects():
    check(
        """
        import sys
        sys.path.insert(0, "/home/author/study/parts/")
        from gates import gated
        gated(torch.rand(4, requires_grad=True)).sum().backward()
        #- file parts/gates.py
        def gated(x):
            return x.sigmoid().add_(1)  # error: saved-tensor-modified
        """,
        opened="main.py",
        unseen="import sys; sys.path.append('parts')",
    )


@pytest.mark.parametrize(
    "making",
    ["getattr(zoo, name)", "{'PlainModel': zoo.PlainModel, 'GatedModel': zoo.GatedModel}[name]"],
)
def test_other_models_than_an_options_default_are_tried(making):
    checked = check(
        f"""
        import argparse, zoo
        parser = argparse.ArgumentParser()
        parser.add_argument("--model", default="PlainModel")
        name = parser.parse_args().model
        model = {making}(4, 4)
        {TRAINING}
        {ZOO.format(package=EXPORTING, severity="warning")}
        """,
        opened="main.py",
        unseen="import sys; sys.argv += ['--model', 'GatedModel']",
    )
    assert "`--model` is 'GatedModel'" in checked.message


def test_a_script_imports_a_class_from_itself():
    check("""
        class Gated(nn.Linear):
            def forward(self, x):
                return super().forward(x).sigmoid().add_(1)  # error: saved-tensor-modified
        if __name__ == "__main__":
            from main import Gated as Model
            Model(4, 4)(torch.rand(4)).sum().backward()
    """)


def test_a_module_that_a_helper_imports_from_its_package_registers():
    check(
        f"""
        from building import build
        model = build("gated")
        {TRAINING}
        #- file building.py
        from zoo import gated_model, registry
        def build(name):
            return registry.MODELS[name](4, 4)
        {ZOO.format(package="", severity="error")}
        """,
        opened="main.py",
    )
