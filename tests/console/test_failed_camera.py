from playwright.sync_api import expect

from tests import servers


def test_a_camera_that_refuses_its_password_is_shown_with_the_cause(owcl, camera, visit):
    with (
        servers.serving(lambda handler: servers.send(handler, b"", 401)) as locked,
        owcl.serving("run", "--source", camera.address, "--source", locked, "--port", 0) as run,
    ):
        page = visit(run.address)
        expect(page.get_by_role("alert")).to_contain_text("password is wrong")
        expect(page.locator(".health")).to_have_attribute("data-state", "failed")
