"""The manual's links lead somewhere, and what is generated is current."""

import re

import pytest

from experiments import pages, results
from experiments.sweeps import publish
from experiments.sweeps.__main__ import FILES
from mappo_tf import train
from mappo_tf.config import reference
from mappo_tf.config.flags import flag_of
from mappo_tf.config.settings import Config
from mappo_tf.sweeps.file import read_sweep
from mappo_tf.sweeps.planning import plan
from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "experiments/README.md"])


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_within_the_project_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme = prose_of(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_of_settings_is_current():
    written = (ROOT / "docs/all-settings.md").read_text(encoding="utf-8")
    assert written == reference.to_markdown(Config), reference.__doc__


def test_the_help_of_train_is_short_and_its_topics_lead_to_every_flag(capsys, monkeypatch):
    def shown(*topic):
        assert train.main(["--help", *topic]) == 0
        return capsys.readouterr().out

    monkeypatch.setenv("COLUMNS", "80")
    assert len(shown().splitlines()) <= 70
    assert all(flag_of(name) in shown() for name in train.COMMON_FLAGS)
    topics = re.split(r"[\s,.]+", shown().rpartition("ppo:")[2].strip(" .\n"))
    flags = {topic: set(re.findall(r"^  (--[\w.-]+)", shown(topic), re.MULTILINE)) for topic in topics}
    everything = flags.pop("all")
    assert set().union(*flags.values()) == everything >= set(re.findall(r"\| `(--\S+)`", reference.to_markdown(Config)))
    assert "--ppo.clip" in flags["ppo"] - flags["run"]
    assert train.main(["--help", "pop"]) == 2


def test_the_tables_of_results_are_those_of_the_saved_sweeps():
    """If not, run `python -m experiments.sweeps NAME --save`."""
    page = publish.PAGE.read_text(encoding="utf-8")
    assert all(f"<!-- table: {name} -->" in page and list(table()) for name, table in publish.TABLES.items())
    assert pages.with_tables(page, publish.TABLES) == page


@pytest.mark.parametrize("name", FILES)
def test_a_sweeps_saved_results_are_those_of_the_runs_in_its_file(name, tmp_path):
    planned = plan(read_sweep(FILES[name])._replace(out=tmp_path))
    configs = [job.config for row in planned for job in row.jobs]
    rows = results.saved(f"sweep_{name}")
    assert [(row["map"], row["algo"], int(row["seed"])) for row in rows] == [(x.map, x.algo, x.seed) for x in configs]
    assert all(0 <= int(row["steps"]) - x.steps < x.rollout_steps for row, x in zip(rows, configs, strict=True))
