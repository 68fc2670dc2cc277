"""The configuration libraries that we model."""

NATIVE = (
    *("yaml", "ruamel.yaml", "toml", "tomli", "tomllib", "pyrallis", "draccus", "simple_parsing"),
    *("hydra.main", "hydra.core"),
)
_WHOLE = "addict box click configparser easydict fire ml_collections munch omegaconf pyhocon yacs"
_OF_MMENGINE = "config registry Config ConfigDict Registry build_from_cfg"
# From a package, or one member of it, to its file in `rules/libraries/`.
STUBS = {
    **{package: f"configs/{package}" for package in _WHOLE.split()},
    **{
        f"{package}.{name}": "configs/mmengine"
        for package in ("mmengine", "mmcv", "mmcv.utils")
        for name in _OF_MMENGINE.split()
    },
}
