"""The manual's links lead somewhere, and what is generated is current."""

import re

import pytest

from mappo_tf import train
from mappo_tf.config import reference
from mappo_tf.config.flags import flag_of
from mappo_tf.config.settings import Config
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
