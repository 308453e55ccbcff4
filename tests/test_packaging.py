"""The package works away from its checkout, and the examples in the docs run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from mappo_tf import Trainer, load_config
from mappo_tf.__main__ import main
from mappo_tf.envs import BattleEnv
from tests.helpers import ROOT, TINY_FLAGS, python


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_an_install_accepts_the_tested_versions_and_no_later_release_whose_private_parts_we_use():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = re.findall(r"(.+)==(.+)", (ROOT / "requirements.txt").read_text(encoding="utf-8"))
    tested = {canonicalize_name(name): Version(version) for name, version in pins}
    extras = project["optional-dependencies"]
    for requirement in map(Requirement, project["dependencies"] + extras["gpu"] + extras["ray"]):
        version = tested[canonicalize_name(requirement.name)]
        assert version in requirement.specifier, requirement
        if requirement.name in ("tensorflow", "numba", "ray"):
            assert f"{version.major}.{version.minor + 1}" not in requirement.specifier, requirement


@pytest.mark.slow
def test_a_wheel_built_from_a_git_url_trains_and_records_elsewhere(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "mappo_tf", source / "mappo_tf", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
    python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{source.as_uri()}", check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("METADATA"))).decode()
    required = re.findall(r"Requires-Dist: ([\w-]+)", metadata)
    assert "tensorflow" in required
    assert "smac" not in required
    python("-m", "pip", "install", "--no-deps", "--target", site, wheel, check=True)
    for compiled in (ROOT / "mappo_tf").rglob("*.nb[ci]"):  # numba takes these only if their sources are the same
        shutil.copy(compiled, site / compiled.parent.relative_to(ROOT))

    # -S keeps an editable install of the checkout from filling in for a file that the wheel lacks.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    recording = ["evaluate", "pretrained:general", "--map", "9m_vs_9m", "--record", "battle.html"]
    for words in (["train", *TINY_FLAGS, "--out", "run"], recording):
        result = python("-S", site / "bin/mappo-tf", *words, cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stderr
    assert "<canvas" in (tmp_path / "battle.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_python_examples_run(tmp_path):
    result = python("-c", "\n".join(examples("docs/python.md", "python")), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "battle_won" in result.stdout


@pytest.mark.slow
def test_the_example_of_an_eager_update_runs(tmp_path):
    result = python("-c", *examples("docs/architecture.md", "python"), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "step 256/256" in result.stdout


@pytest.mark.slow
def test_the_guide_leads_from_an_environment_to_a_policy_that_wins(tmp_path):
    environment, *programs = examples("docs/own-environment.md", "python")
    (tmp_path / "meeting.py").write_text(environment)
    for line in examples("docs/own-environment.md", "bash")[0].splitlines():
        result = python(*line.split()[1:], cwd=tmp_path)
        assert (result.returncode, result.stderr) == (0, "")
    assert float(re.search(r"win rate +([\d.]+)%", result.stdout)[1]) > 95
    result = python("-c", "\n".join(programs), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "{'left': 1.0, 'right': 1.0}\n"), result.stderr


PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
RUN_AS_WRITTEN = ("docs/own-environment.md", "docs/own-algorithm.md", "docs/tutorial.md")
USE_THEIR_RUNS = ("docs/any-team.md", "docs/opponents.md")
NEEDS_MORE = ("smac", "my_module", "--workers", "--learners", "--wandb", "--address")
"""The game, a module of the reader's, or a process of its own. Other tests run the likes of these."""


def commands(page):
    lines = re.findall(r"python -m mappo_tf\.(.*)", "\n".join(examples(page, "bash")))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_AS_WRITTEN and commands(page)])
def test_a_pages_commands_run(page, run, tmp_path, monkeypatch):
    """Each training is set up in full and told to stop at once, and a sweep is only planned. Both have other tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Trainer, "_stop", True)
    (tmp_path / "settings.yaml").write_text(examples("docs/settings.md", "yaml")[0])
    (tmp_path / "my_fight.yaml").write_text(examples("docs/scenarios.md", "yaml")[0])
    (tmp_path / "study.yaml").write_text(examples("docs/sweeps.md", "yaml")[0])
    shutil.copy(ROOT / "examples/curiosity.py", tmp_path)
    shutil.copytree(ROOT / "experiments/general", tmp_path / "experiments/general")
    monkeypatch.syspath_prepend(tmp_path)
    run = shutil.copytree(run, tmp_path / "summaries/first")
    for k, words in enumerate(commands(page)):
        words = [str(run) if word == "RUN" else word for word in words]
        if words[0] == "sweep":
            words.append("--dry-run")
        if not any(word.startswith(NEEDS_MORE) for word in words):
            assert main(words) == (130 if words[0] == "train" else 0), words
            if page not in USE_THEIR_RUNS:
                shutil.move("summaries", f"summaries {k}")
                shutil.copytree(f"summaries {k}/first", run)
        elif words[0] == "train" and "--resume" not in words and not any("my_module" in word for word in words):
            with monkeypatch.context() as patch, pytest.raises(SystemExit, match="accepted"):
                patch.setattr(Trainer, "run", lambda _: sys.exit("accepted"))
                main(words)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_tutorial_leads_to_a_team_that_wins_and_a_comparison_over_seeds(tmp_path):
    (tmp_path / "study.yaml").write_text(examples("docs/tutorial.md", "yaml")[0])
    printed = []
    for command, *words in commands("docs/tutorial.md"):
        result = python("-m", f"mappo_tf.{command}", *words, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        printed.append(result.stdout)
    _, default_enemy, focus, _, report, sweep = printed
    rates = [float(re.search(r"win rate +([\d.]+)%", text)[1]) for text in (default_enemy, focus)]
    assert rates[0] > max(80, rates[1])
    assert "Too few seeds" in report
    assert re.search(r"MAPPO without memory +\| win rate +\| +3 \|", sweep)
    assert all((tmp_path / name).exists() for name in ("battle.html", "study/report/report.html"))
    assert list(tmp_path.glob("study/report/*.tex"))


def test_the_opponent_of_the_guide_plays():
    names = {}
    exec(examples("docs/opponents.md", "python")[0], names)
    env = BattleEnv("3m", opponent=names["nearest"], seed=0)
    env.reset()
    done = False
    while not done:
        _, done, info = env.step([mask.index(1) for mask in env.get_avail_actions()])
    assert info["dead_allies"] == 3


@pytest.mark.slow
def test_the_exported_policy_of_the_guide_plays(run, tmp_path):
    assert main(["export", str(run), "--format", "onnx", "--out", str(tmp_path / "RUN/export")]) == 0
    result = python("-c", examples("docs/export.md", "python")[0], cwd=tmp_path)
    assert re.fullmatch(r"\[\[\d \d \d\]\]\n", result.stdout), result.stderr


def test_the_simulator_runs_in_a_loop_of_ones_own(capsys):
    smac, zoo, batch = examples("docs/other-trainers.md", "python")
    exec(smac + "print(info['battle_won'])\n" + zoo, {})
    assert capsys.readouterr().out == "False\nFalse (290,)\n"
    exec(batch, {})
    assert len(capsys.readouterr().out.splitlines()) >= 64


def test_the_yaml_examples_load(tmp_path):
    (tmp_path / "settings.yaml").write_text(examples("docs/settings.md", "yaml")[0])
    (tmp_path / "my_fight.yaml").write_text(examples("docs/scenarios.md", "yaml")[0])
    (tmp_path / "mix.yaml").write_text(examples("docs/scenarios.md", "yaml")[1])
    assert load_config(map=tmp_path / "mix.yaml").maps == ["mix_3-4", "mix_5-8", "mix_9-15"]
    assert load_config(tmp_path / "settings.yaml").ppo.epochs == 8
    assert len(BattleEnv(str(tmp_path / "my_fight.yaml")).reset()[0]) == 5
