"""Where the release of torch comes from."""

import pytest

from tapecheck.incremental.programs import Programs
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.workspace.exploring.platforms import platform_for
from tapecheck.workspace.settings import SettingsFinder
from tapecheck.workspace.workspace import Workspace
from trees import plant

SITE = "environment/lib/python3.11/site-packages"


def platform(root, files, script="train.py"):
    plant(root, {".git/HEAD": "", f"{SITE}/other.py": "", **files})
    programs = Programs([root], root / "environment", watch=True)
    return platform_for(root / script, SettingsFinder().for_file(root / script), programs)


def test_the_setting_wins_over_the_environment_which_wins_over_the_requirements(tmp_path):
    assert platform(tmp_path, {}) == Platform((2, 13, 0))
    required = platform(tmp_path, {"requirements.txt": "torch==1.13.1"})
    assert required == Platform((1, 13, 1), None, "requirements.txt")
    installed = {
        f"{SITE}/torch-2.1.2+cu121.dist-info/METADATA": "",
        f"{SITE}/torch_geometric-2.8.1.dist-info/METADATA": "",
    }
    assert platform(tmp_path, installed) == Platform((2, 1, 2))
    settings = {"tapecheck.toml": 'torch-version = "2.10"\ndevice = "cuda"'}
    assert platform(tmp_path, settings) == Platform((2, 10, 0), "cuda")


@pytest.mark.parametrize(
    ("name", "text", "release"),
    [
        ("requirements.txt", "torchvision==0.9\ntorch==1.8.0+cu111\npytorch-lightning==1.5", "1.8"),
        ("requirements-dev.txt", "Torch[opt] == 2.1.*  # or 2.2", "2.1"),
        ("requirements/base.in", "torch~=2.4.0", "2.4"),
        ("requirements.txt", "torch>=1.7, <2.0", "1.13"),
        ("requirements.txt", "torch<2.6", "2.5"),
        ("requirements.txt", "torch<=2.6", "2.6"),
        ("requirements.txt", "torch==2.1; os_name == 'nt'\ntorch==2.4; os_name != 'nt'", "2.4"),
        ("requirements.txt", "\ufefftorch\t==\t2.1.0\r\nnumpy\r\n", "2.1"),
        ("requirements.txt", "numpy\r\ntorch==2.1.0\r\n".encode("utf-16"), "2.1"),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=1.7.0=py3.7_cuda10.2", "1.7"),
        ("pyproject.toml", '[project]\ndependencies = ["numpy", "torch (>=2.0,<2.3)"]', "2.2"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^1.9"', "1.13"),
        ("pyproject.toml", 'torch = { version = "2.2.2", source = "cu121" }', "2.2"),
        ("Pipfile", '[packages]\ntorch = "==2.0.1"', "2.0"),
        ("setup.cfg", "[options]\ninstall_requires =\n    torch==1.12.1\n", "1.12"),
        ("setup.py", "raise SystemExit\nsetup(install_requires=['torch==1.10.2'])", "1.10"),
    ],
)
def test_the_newest_release_that_the_requirements_allow(tmp_path, name, text, release):
    found = platform(tmp_path, {name: text}, "experiments/train.py")
    assert (found.release, found.required_in) == (release, name)


@pytest.mark.parametrize(
    "text",
    [
        "torch",
        "torch>=1.7",
        "torch~=2.1",
        "torch<3",
        "# torch==1.4.0",
        "torch==1.4; python_version < '3.7'\ntorch>=2; python_version >= '3.7'",
        "torch==1.4; python_version < '3.7'\ntorch; python_version >= '3.7'",
        "functorch==1.13\nefficientnet-pytorch==0.7.1\ntorch-scatter==2.0.9\nbotorch==0.6",
        b"\xff\x00torch\x00",
        "torch==1.4\n" + "#" * 1_000_000,
        "torch" + "=" * 900_000,
    ],
    ids=lambda text: repr(text[:30]),
)
def test_requirements_that_name_no_older_release(tmp_path, text):
    assert platform(tmp_path, {"requirements.txt": text}) == Platform()


def test_the_nearest_requirements_inside_the_project_count(tmp_path):
    plant(tmp_path, {"requirements.txt": "torch==1.4"})
    root, files = tmp_path / "project", {"a/requirements.txt": "torch==2.1"}
    assert platform(root, files) == Platform()
    files |= {"requirements.txt": "torch==2.8", "b/requirements.txt": "torch>=2"}
    releases = [platform(root, files, f"{folder}/train.py").release for folder in "abc"]
    assert releases == ["2.1", "2.13", "2.8"]


def test_a_finding_names_the_requirement_that_it_hangs_on_and_follows_an_edit(tmp_path):
    program = (
        "import torch\n"
        "net, x = torch.nn.Linear(4, 4), torch.rand(2, 4)\n"
        "with torch.autocast('cpu'):\n"
        "    with torch.no_grad():\n"
        "        net(x)\n"
        "    net(x).sum().backward()\n"
    )
    plant(tmp_path, {"train.py": program, "requirements.txt": "torch==2.8.0", f"{SITE}/a.py": ""})
    workspace = Workspace([tmp_path], environment=tmp_path / "environment")
    [finding] = workspace.check(tmp_path / "train.py").findings
    assert finding.severity == "warning"
    assert finding.message.endswith("(if torch is 2.8, as `requirements.txt` allows)")
    plant(tmp_path, {"requirements.txt": "torch==2.13.0"})
    assert workspace.check(tmp_path / "train.py").findings == ()
