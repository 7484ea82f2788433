import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, chromium
from tests.command import eventually
from tests.console import staged
from tests.programs import lacking

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        lacking("chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it throws, runs a label as code, or calls another origin."""
    pages, problems = [], []

    def visit(address, phone=False):
        size = {"width": 360, "height": 740} if phone else {"width": 1280, "height": 900}
        pages.append(page := browser.new_page(viewport=size, has_touch=phone))
        allowed = (address.partition("#")[0], "data:")
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda sent: sent.url.startswith(allowed) or problems.append(sent))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def pipeline(owcl, camera, client):
    with owcl.serving("run", "--source", camera.address, "--port", 0) as pipeline:
        eventually(client.latest)
        yield pipeline


@pytest.fixture
def page(visit, pipeline):
    return visit(pipeline.address)


@pytest.fixture
def robot(state, bundle):
    """A learner whose inbox the test fills, with a console at its `address`."""
    with staged.robot(state, bundle) as robot:
        yield robot
