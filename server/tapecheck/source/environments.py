"""Where a project's libraries are installed, told from folders alone: no Python is started."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

_SITE_LAYOUTS = (
    "lib/python*/site-packages",
    "lib64/python*/site-packages",
    "lib/python*/dist-packages",
    "local/lib/python*/dist-packages",
    "Lib/site-packages",
)
_CUSTOMARY_NAMES = (".venv", "venv", "env", ".env", ".conda", ".pixi/envs/default")


def site_paths(environment: Path | None, roots: Sequence[Path] = ()) -> list[Path]:
    """The site-packages of a prefix or of its Python; by default, of those that `roots` may use."""
    if environment is not None:
        found = _site_paths_of(environment)
    else:
        found = [
            path
            for prefix in _likely_environments(roots)
            for path in (_own_site_paths() if _is_own(prefix) else _site_paths_of(prefix))
        ]
    first_names: dict[str, Path] = {}
    for path in found:
        first_names.setdefault(os.path.realpath(path), path)
    return list(first_names.values())


def _likely_environments(roots: Sequence[Path]) -> list[Path]:
    virtual, conda = (os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    hook = []
    if virtual and os.environ.get("PRE_COMMIT") and _is_own(Path(virtual)):
        # pre-commit has activated the hook's environment. The user's is still on the `PATH`.
        hook, virtual = [Path(virtual)], next(_virtual_environments_on_path(), None)
    active = virtual or conda
    # A shell activates conda's base unasked, so that one says nothing about the project.
    is_chosen = virtual or (conda and os.environ.get("CONDA_DEFAULT_ENV") != "base")
    nearest = [] if is_chosen else [next(_environments_in(root), None) for root in roots]
    return [*filter(None, nearest), Path(active or sys.prefix), *hook]


def _virtual_environments_on_path() -> Iterator[str]:
    for prefix in (Path(folder).parent for folder in os.get_exec_path() if os.path.isabs(folder)):
        if os.path.isfile(prefix / "pyvenv.cfg") and not _is_own(prefix):
            yield str(prefix)


def _environments_in(root: Path) -> Iterator[Path]:
    """Those in this folder, and then above it as far as the root of its repository."""
    above = [root, *root.parents]
    top = next((i for i, folder in enumerate(above) if os.path.exists(folder / ".git")), 0)
    for prefix in (folder / name for folder in above[: top + 1] for name in _CUSTOMARY_NAMES):
        if os.path.isfile(prefix / "pyvenv.cfg") or os.path.isdir(prefix / "conda-meta"):
            yield prefix


def _is_own(prefix: Path) -> bool:
    return os.path.realpath(prefix) == os.path.realpath(sys.prefix)


def _own_site_paths() -> list[Path]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(p) for p in [*user, *site.getsitepackages()] if os.path.isdir(p)]


def _site_paths_of(environment: Path) -> list[Path]:
    # Links are not followed: a virtual environment's Python is a link to the system's.
    prefix = environment if os.path.isdir(environment) else environment.parent
    if prefix.name.lower() in ("bin", "scripts"):
        prefix = prefix.parent
    found = _site_packages(prefix)
    configuration = _virtual_environment_configuration(prefix)
    if configuration.get("include-system-site-packages") == "true" and "home" in configuration:
        home = Path(configuration["home"])
        found += _site_packages(home) or _site_packages(home.parent)
    return found


def _site_packages(prefix: Path) -> list[Path]:
    return [path for layout in _SITE_LAYOUTS for path in sorted(prefix.glob(layout))]


def _virtual_environment_configuration(prefix: Path) -> dict[str, str]:
    try:
        lines = (prefix / "pyvenv.cfg").read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in lines)}
