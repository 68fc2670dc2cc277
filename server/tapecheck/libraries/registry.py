"""From a module's name to how a run treats it."""

from __future__ import annotations

import sys
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from tapecheck.libraries.configs import packages as configuration_packages

REMEMBERED_NAMES = 4096


class Policy(Enum):
    NATIVE = auto()  # modelled in this package, perhaps beside a stub
    STUB = auto()  # modelled by plain Python in `rules/libraries/`
    INSTALLED = auto()  # its modules are followed in its source, where a stub does not stand in
    OPAQUE = auto()


class Effect(Enum):
    """What its members that we do not model may do with what they are given."""

    ANY = auto()
    NONE = auto()  # they read it, or wrap it without a change to how it is recorded
    NUMBERS = auto()  # likewise, and what they give back holds no graph


class Library(NamedTuple):
    policy: Policy = Policy.INSTALLED
    effect: Effect = Effect.ANY
    stub: str = ""  # the files in `rules/libraries/`


def _opaque(effect: Effect, names: str) -> dict[str, Library]:
    return dict.fromkeys(names.split(), Library(Policy.OPAQUE, effect))


def _stub(name: str, *packages: str) -> dict[str, Library]:
    return dict.fromkeys(packages or (name,), Library(Policy.STUB, stub=name))


def _installed(
    package: str, stub: str, harmless: str = "", numbers: str = ""
) -> dict[str, Library]:
    """The named parts of it are only plumbing, and are never read."""
    entries = {package: Library(Policy.INSTALLED, stub=stub)}
    for effect, parts in ((Effect.NONE, harmless), (Effect.NUMBERS, numbers)):
        entries |= {
            f"{package}.{part}": Library(Policy.STUB, effect, stub) for part in parts.split()
        }
    return entries


_HARMLESS_STANDARD_MODULES = """abc argparse csv dataclasses datetime enum gc glob
    hashlib inspect io json logging pathlib pickle pprint random re shutil statistics
    string sys tempfile textwrap traceback typing warnings"""

LIBRARIES: dict[str, Library] = {
    **dict.fromkeys(sys.stdlib_module_names, Library(Policy.NATIVE)),
    **dict.fromkeys(_HARMLESS_STANDARD_MODULES.split(), Library(Policy.NATIVE, Effect.NONE)),
    **dict.fromkeys(("inspect.getmembers", "inspect.getattr_static"), Library(Policy.NATIVE)),
    **dict.fromkeys(("math", "time", "os", "numpy"), Library(Policy.NATIVE, Effect.NUMBERS)),
    **dict.fromkeys(("tapecheck", "tyro", "packaging"), Library(Policy.NATIVE, Effect.NONE)),
    "torch": Library(Policy.NATIVE, stub="torch"),
    "torch.nn": Library(Policy.NATIVE, stub="nn"),
    "torch.nn.functional": Library(Policy.NATIVE),
    "torch.optim": Library(Policy.NATIVE, stub="optim"),
    "torch.optim.lr_scheduler": Library(Policy.NATIVE, Effect.NONE, "optim"),
    "torch.distributions": Library(Policy.NATIVE, Effect.NONE, "distributions"),
    "torch.utils.data": Library(Policy.NATIVE, Effect.NONE, "data"),
    **{
        f"torch.{name}": Library(Policy.NATIVE, Effect.NONE, "torch")
        for name in (
            *("backends", "cuda", "profiler", "random", "utils.tensorboard", "nn.attention"),
            *("autograd.profiler", "autograd.detect_anomaly", "autograd.set_detect_anomaly"),
            *("amp", "jit", "compiler"),
        )
    },
    # These call, or change, what they are given.
    **dict.fromkeys(
        ("torch.jit.fork", "torch.cuda.make_graphed_callables"), Library(Policy.NATIVE)
    ),
    **_stub("accelerate"),
    **_stub("contextlib"),
    **_stub("einops"),
    **_stub("lightning", "lightning", "lightning_fabric", "pytorch_lightning"),
    **_stub("frameworks", "tapecheck.frameworks"),  # shared by the frameworks' models
    **_stub("peft"),
    **_installed(
        "transformers",
        "transformers transformers_models",
        harmless="""cache_utils initialization integrations modeling_rope_utils utils
            backbone_utils modeling_flash_attention_utils""",
        numbers="masking_utils modeling_attn_mask_utils",
    ),
    **_installed("diffusers", "diffusers", harmless="utils"),
    **_installed("timm", "timm", harmless="data layers.weight_init models._registry"),
    **_installed(
        "torch_geometric",
        "torch_geometric",
        harmless="data datasets experimental loader nn.inits transforms typing utils",
    ),
    **_installed("torchvision", "torchvision", harmless="io models._meta"),
    # What these do to a training lies in hooks, engines and compiled code.
    **_opaque(Effect.ANY, "apex bitsandbytes deepspeed dgl fairscale flash_attn opacus ray"),
    **_opaque(Effect.ANY, "sentence_transformers stable_baselines3 torchmetrics trl xformers"),
    **_opaque(Effect.ANY, "diffusers.loaders diffusers.pipelines diffusers.schedulers"),
    **_opaque(
        Effect.ANY, "transformers.generation transformers.pipelines transformers.models.auto"
    ),
    **_opaque(Effect.NONE, "huggingface_hub.dataclasses"),
    "tqdm": Library(Policy.STUB, Effect.NONE, "tqdm"),
    **_opaque(Effect.NUMBERS, "matplotlib scipy sklearn"),
    # Loggers, plots, files, and the decorators that start a program.
    **_opaque(Effect.NONE, "absl comet_ml loguru mlflow neptune"),
    **_opaque(Effect.NONE, "rich tensorboardX typer visdom wandb IPython"),
    **_opaque(Effect.NONE, "PIL cv2 imageio pandas seaborn skimage"),
    **_opaque(Effect.NONE, "torchvision.transforms torchvision.utils torchvision.datasets"),
    **_opaque(
        Effect.NONE, "accelerate.logging transformers.optimization transformers.get_scheduler"
    ),
    **dict.fromkeys(configuration_packages.NATIVE, Library(Policy.NATIVE, Effect.NONE)),
    **{
        package: Library(Policy.STUB, Effect.NONE, stub)
        for package, stub in configuration_packages.STUBS.items()
    },
}


@lru_cache(REMEMBERED_NAMES)
def library_of(full_name: str) -> tuple[str, Library]:
    """The most specific entry that is or holds this name, with its own name."""
    while full_name and full_name not in LIBRARIES:
        full_name = full_name.rpartition(".")[0]
    return full_name, LIBRARIES.get(full_name, Library())


def effect_of(full_name: str) -> Effect:
    return library_of(full_name)[1].effect
