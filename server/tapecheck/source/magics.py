"""What each of IPython's magics can do to the notebook's variables."""

from __future__ import annotations

from enum import Enum, auto


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These run their code once, in the notebook's own namespace.
LINE_MAGICS_THAT_RUN = _names("memit prun time")
_CELL_MAGICS_THAT_RUN = _names("capture memit prun time wandb")

_INERT_LINE_MAGICS = _names(
    """aimport alias alias_magic autoawait autocall automagic autoreload autosave bookmark cat cd
    clear colors conda config cp dhist dirs doctest_mode env fs gui hist history killbgscripts ldir
    less lf lk ll load_ext logoff logon logstart logstate logstop ls lsmagic lx macro magic mamba
    man matplotlib md micromamba mkdir more mv notebook page pastebin pdb pdef pdoc pfile pinfo
    pinfo2 pip popd pprint precision psearch psource pushd pwd pycat pylab quickref recall rehashx
    reload_ext rep rm rmdir save set_env sh sx system tb tensorboard tensorflow_version unalias
    unload_ext uv watermark who who_ls whos xmode"""
)
# Their body is no Python, or runs in another process.
_INERT_CELL_MAGICS = _names(
    """! HTML SVG bash cmd file html javascript js latex markdown perl pypy python python2 python3
    ruby script sh svg sx system writefile"""
)
_MAGICS_OF_EVERY_VARIABLE = _names(
    "cpaste debug ed edit load loadpy paste rerun reset reset_selective run"
)


class Reach(Enum):
    NOTHING = auto()
    NAMED = auto()  # the variables that its text names
    EVERYTHING = auto()


def runs_its_body(name: str, arguments: str) -> bool:
    """The header of a profiler may hold a statement of its own, and `%%memit` a repeat count."""
    arguments = arguments.strip()
    if arguments and (name == "memit" or (name == "prun" and not arguments.startswith("-"))):
        return False
    return name in _CELL_MAGICS_THAT_RUN


def reach_of_cell_magic(name: str) -> Reach:
    return Reach.NOTHING if name in _INERT_CELL_MAGICS else Reach.NAMED


def reach_of_line_magic(name: str, arguments: str) -> Reach:
    words = arguments.split()
    if name in _MAGICS_OF_EVERY_VARIABLE or (name == "store" and words == ["-r"]):
        return Reach.EVERYTHING
    only_saves = name == "store" and "-r" not in words
    return Reach.NOTHING if name in _INERT_LINE_MAGICS or only_saves or not words else Reach.NAMED
