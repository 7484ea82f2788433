"""A real Chromium, driven by Playwright."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=CHROMIUM)) as browser,
    ):
        yield browser


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def name_it(within, label):
    within.get_by_role("combobox").fill(label)
    within.get_by_role("combobox").press("Enter")


def point_in(element, x, y):
    """The page's coordinates of a point that is given in fractions of an element."""
    box = element.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]
