"""`owcl eval`, from its command line to its files."""

import base64
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import pytest

from owcl_calibration.evaluation import methods
from tests import servers
from tests.calibration.cifar import cifar_archive
from tests.things import COLOURS, save_core50, save_folder, views

ODD = "<img src=x onerror=alert(1)> $\\frac{$ {{ 7 * 7 }} [red]"
QUICK = ("--method", "nearest-mean", "--draws", 1)


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "eval-cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photos(tmp_path):
    for name in COLOURS:
        save_folder(tmp_path / "photos" / "train" / name, views(name, 12))
        save_folder(tmp_path / "photos" / "test" / name, views(name, 4, first=50))
    return tmp_path / "photos"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def accuracy(result, method):
    return result["methods"][method]["overall"]["open_set_accuracy"]


def test_every_method_is_measured_in_one_run(owcl, photos, tmp_path):
    (figures,) = owcl("eval", photos, "--case", "halfx10", "--case", "1xall", "--draws", 2)
    assert json.loads((tmp_path / "owcl-eval" / "results.json").read_text()) == figures
    (cache, *_) = tmp_path.parent.glob("eval-cache/owcl/embeddings/*.sqlite")
    for private in (tmp_path / "owcl-eval", tmp_path / "owcl-eval" / "report.html", cache):
        assert not private.stat().st_mode & 0o077
    three, one = figures["results"]
    assert (three["protocol"], one["protocol"]) == ("3x10", "1xall")
    assert three["tasks"] == [
        {"taught_classes": 3, "taught_images": 30, "known_images": 12, "unknown_images": 12}
    ]
    assert list(three["methods"]) == list(methods.METHODS)
    for name, found in three["methods"].items():
        assert found["overall"]["closed_set_accuracy"] == {"mean": 1, "sd": 0}, name
    for name in ("checked", "nearest-mean", "nearest-neighbour", "mahalanobis"):
        assert accuracy(three, name)["mean"] > 0.8, name
    assert one["methods"]["max-softmax"] is figures["mean"]["max-softmax"] is None
    both = accuracy(three, "published")["mean"] + accuracy(one, "published")["mean"]
    assert figures["mean"]["published"]["open_set_accuracy"] == pytest.approx(both / 2)


def test_the_seed_alone_decides_a_case_whatever_else_is_in_the_run(owcl, photos):
    def result(*arguments):
        (figures,) = owcl("eval", *arguments, "--case", "2x3", "--method", "nearest-mean")
        return figures["results"][-1]

    alone = result(photos)
    assert alone["draws"] == 8
    assert accuracy(alone, "nearest-mean")["sd"] > 0
    assert result(photos / "train", photos, "--case", "1x2") == alone
    assert result(photos, "--seed", 1) != alone


def test_scenarios_run_on_core50_with_sessions_as_tasks(owcl, tmp_path):
    root = save_core50(tmp_path / "core50", frames=4)
    (figures,) = owcl("eval", root, "--scenario", "ciro", "--scenario", "KIRO", *QUICK)
    ciro, kiro = figures["results"]
    assert [task["taught_classes"] for task in ciro["tasks"]] == [2, 4]
    assert [task["taught_images"] for task in kiro["tasks"]] == [12, 24]
    first, second = ciro["methods"]["nearest-mean"]["by_task"]
    assert (first["forgetting"]["mean"], second["forgetting"]["mean"]) == (None, 0)


def test_cifar100_is_downloaded_on_request(owcl, tmp_path):
    archive = cifar_archive(tmp_path / "served", "binary").read_bytes()
    with servers.serving(lambda handler: servers.send(handler, archive)) as url:
        fetch = ("--download", "cifar100", "--url", url)
        (figures,) = owcl("eval", "new", *fetch, "--case", "3xall", *QUICK)
    assert (tmp_path / "new" / "cifar-100-binary.tar.gz").read_bytes() == archive
    assert figures["mean"]["nearest-mean"]["auroc"] > 0.9


def test_a_state_is_tested_as_it_is_and_left_as_it_was(owcl, recognizer, state, tmp_path):
    for name, colour in (("Red", "red"), ("green", "green"), ("blue", "blue")):
        recognizer.teach(name, views(colour, 10))
    recognizer.ignore(views("pink", 10))
    shown = {"red": "red", "green": "green", "cyan": "cyan", "pink": "pink", ODD: "blue"}
    labels = {}
    for name, colour in shown.items():
        save_folder(tmp_path / "mine" / name, images := views(colour, 5, first=50))
        labels[name] = [recognizer.classify(image).label for image in images]
    (tmp_path / "mine" / "red" / "broken.jpg").write_bytes(b"no picture")

    def content():
        with closing(sqlite3.connect(state / "store.sqlite")) as store:
            return list(store.iterdump()), (state / "head.npz").read_bytes()

    before = content()
    done = owcl.run("eval", "mine", "--state", state, "--out", "here", status=3)
    assert content() == before
    assert "broken.jpg cannot be read" in done.stderr
    (found,) = json.loads(done.stdout)["mean"].values()
    named = labels["red"].count("Red") + labels["green"].count("green")
    rejected = (labels["cyan"] + labels["pink"] + labels[ODD]).count(None)
    assert (named > 5, labels[ODD].count("blue") > 0) == (True, True)
    assert found["known_named_rightly"] == pytest.approx(named / 10)
    assert found["unknown_flagged"] == pytest.approx(rejected / 15)
    by_class = json.loads(done.stdout)["results"][0]["by_class"]
    assert (by_class["confusion"][-1][-1], sum(map(sum, by_class["confusion"]))) == (rejected, 25)
    assert "too few test images to judge 3 classes" in done.stderr

    page = Page(tmp_path / "here" / "report.html")
    assert f"{ODD}→ blue" in page.text and "Confusion matrix" in page.text
    assert not any("onerror" in attributes or tag == "script" for tag, attributes in page.tags)
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    kinds = [re.match(r"data:image/([a-z+]+);base64,", source)[1] for source in sources]
    assert kinds[:4] == ["svg+xml"] * 3 + ["jpeg"]
    assert b"knowns accepted" in base64.b64decode(sources[0].partition(",")[2])


def test_test_images_that_a_state_was_taught_are_pointed_out(owcl, state, photos):
    owcl("teach", "--label", "red", photos / "test" / "red")
    assert "was taught 4 test images" in owcl.run("eval", photos, "--state", state).stderr
    (state / "head.npz").write_bytes(b"damaged")
    assert "run `owcl classes` to rebuild it" in owcl.refuses("eval", photos, "--state", state)
    owcl("classes")
    owcl("eval", photos, "--state", state)


def test_a_terminal_gets_tables(bundle, photos):
    script = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"
    arguments = ["eval", photos, "--model", bundle.folder, "--case", "1x5", "--case", "2x5"]
    command = [sys.executable, "-c", script, sys.executable, "-m", "owcl_stream.cli", *arguments]
    shown = subprocess.check_output(
        [*command, "--method", "energy"], stdin=subprocess.DEVNULL, text=True
    )
    assert re.search(r"1x5.*energy +n/a.*2x5.*energy +\d\.\d{3} ± \d.*mean of the 2", shown, re.S)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--case", "0x5"], "'0x5' is no case"),
        (["--case", "6x5"], "too few classes to teach 6"),
        (["--scenario", "giro"], "no scenario 'giro'"),
        (["--method", "magic"], "no method 'magic'; use one of"),
        (["--state", "nowhere"], "there is no state"),
        (["--state", "nowhere", "--case", "2x5"], "leave out --case"),
        (["--out", "photos/test/red/0.png"], "cannot be written to"),
        (["nowhere"], "nowhere does not exist"),
    ],
)
def test_a_wrong_option_is_reported(owcl, photos, arguments, cause):
    assert cause in owcl.refuses("eval", photos, *arguments)


def test_a_missing_extra_is_named(photos):
    script = "import sys; sys.modules['sklearn'] = None; import owcl_stream.cli.main as m; m.main()"
    done = subprocess.run([sys.executable, "-c", script, "eval", photos], capture_output=True)
    assert (done.returncode, b"install owcl-stream[calibration]" in done.stderr) == (1, True)


RECIPES = Path(__file__).parents[2] / "calibration" / "recipes"


def test_pro_kt_is_measured_with_its_ablations_over_data_sets(owcl, bundle, tmp_path):
    for folder, names in {"warm": ("red", "yellow", "pink"), "cold": ("blue", "cyan")}.items():
        for number, name in enumerate(names):  # equal names in two sets are two classes
            save_folder(tmp_path / folder / f"class {number}", views(name, 12))
    recipe = ("--config", RECIPES / "pro-kt-five-datasets.toml", "--model", bundle.folder)
    recipe += "--draws", 3
    (figures,) = owcl("eval", "warm", "cold", *recipe, "--block", 1, "--block", 2, "--epochs", 10)
    (result,) = figures["results"]
    assert set(result["methods"]) == {"weighed", "joint", *methods.PRO_KT}
    assert [task["unknown_images"] for task in result["tasks"]] in ([8, 0], [12, 0])
    assert result["tasks"][-1]["taught_classes"] == 5
    own, no_ids = (result["methods"][name]["overall"] for name in methods.PRO_KT[:2])
    assert own["final_accuracy"] == no_ids["final_accuracy"]
    assert own["final_accuracy"]["mean"] > 0.7
    assert own["auroc"]["mean"] > 0.7
    assert own["known_named_rightly"] != no_ids["known_named_rightly"]
    assert "The prompt bank" in Page(tmp_path / "owcl-eval" / "report.html").text


def test_a_scenario_is_fine_tuned_on_its_first_task(owcl, bundle, photos):
    options = (
        "--config",
        RECIPES / "holitrans-reduced.toml",
        "--model",
        bundle.folder,
        "--size",
        32,
    )
    done = owcl.run("eval", photos, *options, "--method", "weighed")
    assert done.stderr.count("adaptformer, epoch") == 5  # on the first of two tasks
    tuned = json.loads(done.stdout)
    assert (tuned["finetune"], len(tuned["results"][0]["tasks"])) == ("adaptformer", 2)
    assert accuracy(tuned["results"][0], "weighed")["mean"] > 0.8


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_passes_every_check_up_to_its_data(owcl, recipe):
    assert "a does not exist" in owcl.refuses("eval", "a", "b", "--config", recipe)
    assert set(re.findall(r'"(.+?)"', re.search("method = .*", recipe.read_text())[0])) <= {
        *methods.METHODS,
        *methods.CLOSED_SET,
        *methods.ABLATIONS,
        *methods.PRO_KT,
    }
