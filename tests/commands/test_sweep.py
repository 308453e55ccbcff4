"""A sweep's plan. tests/cluster/test_sweep.py has the sweeps that train."""

import json
import shutil

import pytest

from mappo_tf import UserError, load_config
from mappo_tf.__main__ import main
from mappo_tf.runs.config_files import to_stored
from mappo_tf.runs.labels import Label
from mappo_tf.runs.migrations import FORMAT
from mappo_tf.runtime.progress import passed_multiple
from mappo_tf.sweeps.edits import write_request
from mappo_tf.sweeps.file import read_sweep
from mappo_tf.sweeps.planning import plan
from tests.helpers import ROOT, contents

OWN = f"{__name__}:builder"


def builder(config, spec):
    raise AssertionError("a plan builds no algorithm")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def jobs(tmp_path):
    """The jobs of a sweep file with these keys, by the names of their folders."""

    def jobs(**keys):
        path = tmp_path / "sweep.yaml"
        path.write_text(json.dumps({"out": "study", "seeds": [0], **keys}))
        return {job.folder.name: job for row in plan(read_sweep(path)) for job in row.jobs}

    return jobs


def begin(job, steps=0):
    """Leave what the job's process would after this many steps."""
    job.folder.mkdir(parents=True, exist_ok=True)
    (job.folder / "config.yaml").write_text(to_stored(job.config))
    write_request(job.folder, job.request)
    summary = {"format": FORMAT, "env_steps": steps, "episodes": 0, "finished": steps == job.config.total_steps}
    (job.folder / "summary.json").write_text(json.dumps(summary))


def evaluated_at(config):
    ends = range(config.rollout_steps, config.total_steps + 1, config.rollout_steps)
    due = [step for step in ends if passed_multiple(config.eval.interval, step - config.rollout_steps, step)]
    return (*due, config.total_steps)


def test_a_grid_and_the_settings_go_to_the_methods_that_read_them(jobs):
    planned = jobs(
        maps=["3M", "3m"],
        algos=["MAPPO", "qmix+commnet"],
        variants={"好奇 50%_$&": {"algo": OWN, "ppo.clip": 0.3, "grid": {"network.cell": ["gru", "none"]}}},
        settings={"ppo.epochs": 3, "td": {"lr": 0.01}},
        grid={"ppo": {"clip": [0.1, 0.2]}},
        names={"mappo": "Baseline"},
        colours={"Baseline": "#0072B2", "好奇 50%_$&": "teal"},
    )
    assert {name: (job.config.ppo.clip, job.config.ppo.epochs, job.label) for name, job in planned.items()} == {
        "3m-mappo-ppo.clip=0.1-0": (0.1, 3, Label("Baseline", "#0072B2", 0)),
        "3m-mappo-ppo.clip=0.2-0": (0.2, 3, Label("Baseline", "#0072B2", 0)),
        "3m-qmix-commnet-0": (0.2, 4, Label(None, None, 1)),  # the defaults, which it does not read
        "3m-好奇-50-_-network.cell=gru-0": (0.3, 3, Label("好奇 50%_$&", "teal", 2)),
        "3m-好奇-50-_-network.cell=none-0": (0.3, 3, Label("好奇 50%_$&", "teal", 2)),
    }
    assert planned["3m-qmix-commnet-0"].config.td.lr == 0.01


@pytest.mark.parametrize("settings", [{}, {"steps": "50k"}, {"steps": "100k", "eval.interval": "25k"}])
def test_all_methods_on_a_map_are_evaluated_at_the_same_steps(jobs, settings):
    algos = ["mappo", "qmix", "coma"]
    configs = [job.config for job in jobs(maps=["8m"], algos=algos, settings=settings).values()]
    assert len({config.rollout_steps for config in configs}) > 1
    assert len({(evaluated_at(config), config.eval.episodes) for config in configs}) == 1
    alone = [load_config(map="8m", algo=algo, **settings) for algo in algos]
    longest = max(config.steps for config in alone)
    assert longest <= configs[0].total_steps < longest + max(config.rollout_steps for config in configs)
    assert configs[0].eval.episodes == max(config.eval.episodes for config in alone)
    assert len(evaluated_at(configs[0])) >= (4 if "eval.interval" in settings else 20)
    share = configs[0].ppo.lr_decay_steps / configs[0].steps
    assert share == pytest.approx(alone[0].ppo.lr_decay_steps / alone[0].steps, rel=1e-3)


def test_presets_that_count_episodes_get_steps_beside_one_that_does_not(jobs):
    def budgets(**keys):
        configs = [job.config for job in jobs(**keys).values()]
        return {(x.total_steps, x.episodes, x.eval.interval_episodes or evaluated_at(x)) for x in configs}

    game = {"env": "gold-miner"}
    assert budgets(algos=["iql", "cons"], settings=game) == {(None, 20_000, 1000)}
    assert budgets(algos=["iql", "mappo"], settings=game | {"episodes": 400}) == {(None, 400, 20)}
    ((steps, episodes, _),) = budgets(algos=["iql", "mappo"], settings=game)
    assert (steps, episodes) == (1_024_000, None)  # 40 times 25,600, which is 32 rollouts of one and 25 of the other


def test_a_map_and_a_variant_may_have_lengths_of_their_own(jobs):
    planned = jobs(
        maps={"3m": {"steps": 8192}, "8m": None},
        algos=["mappo"],
        variants={"long": {"steps": 40960}},
        settings={"episodes": 10},
    )
    assert {name: job.config.length for name, job in planned.items()} == {
        "3m-mappo-0": "8,192 steps",
        "3m-long-0": "40,960 steps",
        "8m-mappo-0": "10 episodes",
        "8m-long-0": "40,960 steps",
    }


def test_a_variant_without_an_algo_varies_the_only_baseline(jobs):
    config = jobs(algos=["qmix+commnet"], variants={"wide": {"network.width": 128}})["3m-wide-0"].config
    assert (config.algo, config.comm, config.network.width) == ("qmix", "commnet", 128)


def test_the_plan_is_the_same_whichever_run_has_begun(jobs):
    sparse = {"algo": "mappo", "eval.interval": "30k", "eval.episodes": 5}
    keys = {"algos": ["mappo", "qmix"], "variants": {"sparse": sparse}}
    keys |= {"seeds": [0, 1], "settings": {"steps": "100k"}}
    first = jobs(**keys)
    for name in ("3m-sparse-0", "3m-qmix-1"):
        begin(first[name], 4096)
        assert jobs(**keys) == first
        shutil.rmtree("study")


def test_scenarios_with_like_names_are_kept_apart_and_a_begun_one_keeps_its_folder(jobs, tmp_path):
    def scenario(name, count):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        marines = {"unit": "marine", "at": [9, 16], "count": count}
        (tmp_path / name).write_text(json.dumps({"allies": [marines], "enemies": [marines | {"at": [20, 16]}]}))
        return name

    def planned(*maps):
        return {name: (x.config.map, x.config.scenario.allies[0].count) for name, x in jobs(maps=maps).items()}

    easy, hard = scenario("easy/fight.yaml", 5), scenario("hard/fight.yaml", 1)
    assert planned(easy, hard) == {"easy-fight-mappo-0": ("easy-fight", 5), "hard-fight-mappo-0": ("hard-fight", 1)}
    begin(jobs(maps=[hard])["fight-mappo-0"])
    assert planned(easy, hard) == {"easy-fight-mappo-0": ("easy-fight", 5), "fight-mappo-0": ("fight", 1)}
    assert sorted(planned(scenario("攻.yaml", 2), scenario("守.yaml", 3)).values()) == [("守", 3), ("攻", 2)]
    with pytest.raises(UserError, match="fight-mappo-0 was begun on another scenario"):
        planned(scenario(hard, 2))


def test_names_that_make_one_folder_name_get_folders_of_their_own(jobs):
    variants = {"a%": {"ppo.clip": 0.1}, "a&": {"ppo.clip": 0.3}}
    begin(jobs(variants={"a&": variants["a&"]})["3m-a-0"])
    other, begun = jobs(variants=variants).items()
    assert (other[1].config.ppo.clip, begun[1].config.ppo.clip, begun[0]) == (0.1, 0.3, "3m-a-0")

    tokens = jobs(settings={"env": "tests.own.examples:Crew"}, grid={"env_args.token": ["abc", "xyz"]})
    assert [job.config.env_args["token"] for job in tokens.values()] == ["abc", "xyz"]
    assert not any("abc" in name for name in tokens)


def test_the_order_of_a_grids_keys_names_no_folder(jobs):
    grid = {"ppo.clip": [0.1], "network.cell": ["gru"]}
    assert list(jobs(grid=grid)) == list(jobs(grid=dict(reversed(grid.items()))))


def test_a_run_that_fails_is_named_with_its_cause_and_the_others_are_reported(jobs, finished_run, monkeypatch, capsys):
    def train(job, cwd, should_stop):
        job.log.write_text("--- then\nerror: Earlier.\n--- now\nTraceback (most recent call last):\n  x\nKeyError: 3\n")
        return 1

    monkeypatch.setattr("mappo_tf.sweeps.running.train", train)
    shutil.copytree(finished_run, "study/3m-mappo-0")
    jobs(seeds=[0, 1], names={"mappo": "Ours"}, format="png")
    assert main(["sweep", "sweep.yaml"]) == 1
    output = capsys.readouterr()
    assert "[1/1] 3m-mappo-1: failed. KeyError: 3. See " in output.out
    assert "| Ours " in output.out
    assert "3m-mappo-1 is left out" in output.out
    assert "1 of 2 runs failed: 3m-mappo-1." in output.err


def test_a_sweep_of_the_first_release_carries_on_with_the_settings_that_it_began_with(jobs, tmp_path):
    shutil.copytree(ROOT / "tests/formats/1/mappo", tmp_path / "study/2m_vs_1z-mappo-0")
    planned = jobs(maps=["2m_vs_1z"], algos=["mappo", "qmix"], seeds=[0, 1], settings={"rollout": 16})
    done, second_seed, qmix, _ = planned.values()
    assert [job.is_finished() for job in planned.values()] == [True, False, False, False]
    assert done.config.network.width == 4 != load_config(map="2m_vs_1z").network.width
    assert second_seed.config.as_layer() == done.config.as_layer() | {"seed": 1}
    assert (qmix.config.steps, qmix.config.eval.episodes) == (128, done.config.eval.episodes)


def test_an_edit_that_would_make_a_begun_run_another_is_refused(jobs):
    settings = {"steps": 8192, "ppo.lr": 0.01}
    begin(jobs(settings=settings)["3m-mappo-0"], 8192)
    assert jobs(settings=settings | {"threads": 2, "checkpoint.keep": 1})["3m-mappo-0"].is_finished()
    for edited, message in [
        (settings | {"ppo.lr": 0.02}, "begun with ppo.lr: 0.01, and the sweep now asks for 0.02"),
        ({"steps": 8192}, "begun with ppo.lr: 0.01"),
        (settings | {"ppo.lr_decay_steps": 5}, "ppo.lr_decay_steps"),
        (settings | {"comm": "commnet"}, "comm: none"),
        (settings | {"steps": 4096}, "has already had 8,192 steps"),
    ]:
        with pytest.raises(UserError, match=message):
            jobs(settings=edited)


def test_a_trial_that_is_made_longer_gets_the_schedules_of_the_longer_run(jobs):
    keys = {"algos": ["mappo", "qmix"]}
    longer = [jobs(**keys, settings=settings) for settings in ({"steps": "100k"}, {})]
    for job in jobs(**keys, settings={"steps": 1000}).values():
        begin(job, job.config.total_steps)
    assert [jobs(**keys, settings=settings) for settings in ({"steps": "100k"}, {})] == longer
    assert not any(job.is_finished() for job in longer[0].values())


def test_a_method_that_joins_later_does_not_lengthen_the_others(jobs):
    for settings in ({}, {"steps": 5000}):
        shutil.rmtree("study", ignore_errors=True)
        (alone,) = jobs(algos=["qmix"], settings=settings).values()
        begin(alone, alone.config.total_steps)
        qmix, mappo = jobs(algos=["qmix", "mappo"], settings=settings).values()
        assert qmix.is_finished()
        assert (qmix.config, mappo.config.steps) == (alone.config, alone.config.steps)


def test_code_that_a_run_in_the_folder_names_and_the_file_does_not_needs_trust(jobs):
    settings = {"env": "tests.own.examples:Crew"}
    (job,) = jobs(settings=settings | {"env_args": {"length": 777}}).values()
    begin(job._replace(request={"given": [], "rounded": {}}))
    with pytest.raises(UserError, match="names code that you have not trained with"):
        jobs(settings=settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: [1]", "line 2: seed is not a known setting. Did you mean seeds?"),
        ("seeds: []", "line 2: seeds is empty"),
        ("algos: [mappo, qmx]", "line 2: There is no algo called 'qmx'"),
        ("maps: [3m, coridor]", "Did you mean corridor?"),
        ("settings:\n  algo: qmix", "line 3: algo is not for settings in a sweep. List it under algos."),
        ("settings: {t_max: 5}", "Did you mean steps?"),
        ("settings.steps: 5", "settings.steps is not a known setting"),
        ("settings: {td.lr: 0.1}", "mappo: td.lr does not apply to --algo mappo"),
        ("grid:\n  ppo.clip: 0.1", "line 3: grid needs a list of values for ppo.clip"),
        ("grid:\n  ppo:\n    epochs: [1, none]", "line 4: ppo.epochs must be a whole number"),
        ("variants: [a]", "line 2: variants must consist of `key: value` lines"),
        ("variants: {a: {algo: qmix, ppo.clip: 0.2}}", "a: ppo.clip does not apply to --algo qmix"),
        ("algos: [mappo]\nvariants:\n  MAPPO:", "line 4: Two methods are called MAPPO"),
        ("algos: [mappo, ippo]\nnames: {mappo: IPPO}", "names calls two methods IPPO"),
        ("algos: [mappo, qmix]\nvariants:\n  wide: {network.width: 128}", "line 4: wide could be a variant of any"),
        ("names: {mapo: Ours}", "Did you mean mappo?"),
        ("colours:\n  mappo: #0072B2", "line 3: mappo needs a colour, such as teal or '#0072B2' in quotes"),
        ("settings: {init_from: nowhere}", "There is no run folder at nowhere"),
        ("algos: [mappo, cons]\nsettings: {env: 'tests.own.examples:old_cartpole'}", "needs at least two agents"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(text, message, tmp_path, capsys):
    (tmp_path / "sweep.yaml").write_text(f"out: study\n{text}")
    assert main(["sweep", "sweep.yaml"]) == 2
    assert message in capsys.readouterr().err
    assert list(contents(tmp_path)) == ["sweep.yaml"]


def test_a_dry_run_prints_the_plan_and_writes_nothing(jobs, tmp_path, capsys):
    first = jobs(algos=["mappo", "iql"], seeds=[0, 1], settings={"env": "lever", "steps": 2000})
    begin(first["lever-mappo-0"], 2048)
    begin(first["lever-iql-1"])
    before = contents(tmp_path)
    assert main(["sweep", "sweep.yaml", "--dry-run"]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[2:]] == [
        "lever mappo 2,048 steps 512 episodes every 1,024 steps 1 finished, 1 to start",
        "lever iql 2,048 steps 512 episodes every 1,024 steps 1 to start, 1 to resume",
        "",
        "3 to train.",
    ]
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        (
            {"grid": {"opponent": ["default", "focus", "self"]}},
            [
                ("3m", "mappo (opponent=default)"),
                ("3m (opponent=focus)", "mappo"),
                ("3m (opponent=mixed)", "mappo (opponent=self)"),
            ],
        ),
        ({"grid": {"env": ["lever"], "ppo.clip": [0.1]}}, [("lever", "mappo (ppo.clip=0.1)")]),
        (
            {"settings": {"env": "tests.own.examples:Crew"}, "grid": {"env_args.length": [7]}},
            [("tests.own.examples:Crew (length=7)", "mappo")],
        ),
    ],
)
def test_the_plan_names_each_value_of_the_grid_once(jobs, tmp_path, keys, names):
    jobs(**keys)
    rows = plan(read_sweep(tmp_path / "sweep.yaml"))
    assert [(row.experiment.task, row.experiment.method) for row in rows] == names


@pytest.mark.parametrize("damaged", [b"{", b"[]", b'{"format": \xff\xfe'])
def test_a_run_whose_summary_is_damaged_is_resumed(jobs, damaged):
    (job,) = jobs().values()
    begin(job, job.config.total_steps)
    (job.folder / "summary.json").write_bytes(damaged)
    assert not job.is_finished()


def test_the_manuals_file_and_the_example_are_sweep_files(tmp_path, monkeypatch):
    monkeypatch.setattr("mappo_tf.config.algorithms.import_callable", lambda *_: builder)  # it would load TensorFlow
    page = (ROOT / "docs/sweeps.md").read_text(encoding="utf-8")
    (tmp_path / "manual.yaml").write_text(page.split("```yaml\n")[1].partition("```")[0], encoding="utf-8")
    for file in (tmp_path / "manual.yaml", ROOT / "examples/sweep.yaml"):
        assert len(read_sweep(file).combinations) == 10
