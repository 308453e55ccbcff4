import dataclasses
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageColor

from mappo_tf.__main__ import main
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.runtime.evaluator import FirstLegalActor, play
from mappo_tf.viewer import recording as recordings
from mappo_tf.viewer.files import to_html
from mappo_tf.viewer.recording import COLOURS, Recorder

HOSTILE_TITLE = "</script><script>document.title = 'broken'</script><b>&amp;"


def record(name):
    env = BattleVecEnv(built_in_maps()[name], size=2, heuristic="plain")
    recorder = Recorder(env.simulator)
    episodes = play(env, FirstLegalActor(), 4, seed=0)
    return recorder.recording(name, episodes[0]), episodes[0]


def test_a_recording_is_the_first_episode_from_start_to_end():
    recording, episode = record("MMM")
    assert [frame.seconds for frame in recording.frames] == list(np.arange(4 * episode["episode_length"] + 1) / 8)
    assert len(recording.frames[0].units) == 20
    assert len(recording.frames[-1].units) == 20 - episode["dead_allies"] - episode["dead_enemies"]
    assert {line[0] for frame in recording.frames for line in frame.lines} == {"ally", "enemy", "heal"}
    assert any(frame.circles for frame in recording.frames)


def test_a_long_battle_is_thinned_out_but_keeps_its_end(monkeypatch):
    monkeypatch.setattr(recordings, "MAX_FRAMES", 20)
    recording, episode = record("3m")
    assert 10 <= len(recording.frames) <= 21
    assert recording.frames[-1].seconds == episode["episode_length"] / 2


def test_recording_a_run_gives_an_animation_and_changes_no_result(finished_run, tmp_path, capsys):
    results = []
    for words in ([], ["--record", str(tmp_path / "battle.gif")]):
        assert main(["evaluate", str(finished_run), "--json", *words]) == 0
        results.append(json.loads(capsys.readouterr().out))
    assert results[0] == results[1]
    with Image.open(tmp_path / "battle.gif") as animation:
        assert animation.n_frames > 20
        pixels = np.asarray(animation.convert("RGB"))
    columns = {name: np.nonzero((pixels == ImageColor.getrgb(COLOURS[name])).all(-1))[1] for name in COLOURS}
    assert columns["ally"].max() < pixels.shape[1] / 2 < columns["enemy"].min()
    assert all(columns[name].size for name in (".", "#", "health"))


@pytest.fixture
def browser(monkeypatch):
    binary, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (binary and driver) and not os.environ.get("CI"):
        pytest.skip("needs Chromium and chromedriver")
    from selenium import webdriver

    monkeypatch.setenv("SE_AVOID_STATS", "true")
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in (*flags.split(), "disable-sync"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.mark.slow
def test_the_page_plays_pauses_and_seeks_in_a_real_browser(browser, tmp_path):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.wait import WebDriverWait

    recording, _ = record("2s3z")
    (tmp_path / "battle.html").write_bytes(to_html(dataclasses.replace(recording, title=HOSTILE_TITLE)))
    browser.get((tmp_path / "battle.html").as_uri())
    title, button, slider, status = (browser.find_element("id", name) for name in ("title", "play", "slider", "status"))

    def picture():
        return browser.execute_script("return document.getElementById('battle').toDataURL()")

    assert title.text == browser.title == HOSTILE_TITLE
    assert status.text == "0.0 s · agents 5 · enemies 5"
    start = picture()
    button.click()
    WebDriverWait(browser, 30).until(lambda _: int(slider.get_property("value")) > 3)
    assert button.text == "Pause"
    button.click()
    paused = picture()
    browser.execute_async_script("setTimeout(arguments[0], 400)")
    assert picture() == paused != start

    slider.send_keys(Keys.END)
    assert status.text.endswith(recording.outcome)
    slider.send_keys(Keys.HOME)
    assert picture() == start
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []
