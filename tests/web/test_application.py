"""What only `llmeval view` has: many runs, runs that are going on, and a server to guard."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.reports.grid import members, row_set
from tests.helpers.recorded import case, record
from tests.helpers.viewing import ask, request

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

WAITING = """
    import pathlib, time

    def answer(call):
        while call.case.input["x"] == "slow" and not pathlib.Path("go").exists():
            time.sleep(0.05)
        return "yes"
"""


def three_runs(project):
    record(project, ["+", "+"])
    record(project, [case(2, "x"), case(1, "+")])
    record(project, ["+", "!"], "temperature=0,1")


def test_from_the_runs_to_a_case_across_runs_and_its_review(project, start, visit):
    three_runs(project)
    page = visit(start("view"))
    expect(page.locator(".runs .badge")).to_have_text(["INCONCLUSIVE", "FAIL", "PASS"])
    expect(page.locator(".chart circle.hollow")).to_have_count(2)
    page.get_by_role("link", name="Run 2").click()
    page.locator(".cell.fail").click()
    past = page.get_by_role("group", name="Across runs").get_by_role("link")
    expect(past).to_have_text([re.compile("Run 2.*0/1no"), re.compile("Run 1.*1/1yes")])
    past.last.click()
    expect(page.get_by_role("dialog", name="case 2").locator(".reply")).to_have_text("yes")
    page.go_back()
    page.get_by_role("dialog", name="case 1").get_by_role("link", name="Review").click()
    expect(page.locator("#reply")).to_have_text("no")
    page.keyboard.type("2\n")
    expect(page.locator("#count")).to_have_text("1 of 2 reviewed")
    page.get_by_role("link", name="Agreement").click()
    expect(page.get_by_role("heading", name="Run 2: 1 review")).to_be_visible()


def test_any_two_runs_or_variants_are_compared(project, start, visit):
    three_runs(project)
    page = visit(start("view"))
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.get_by_label("Before: run")).to_have_value("2")
    page.get_by_label("After: run").select_option("1")
    expect(page.get_by_role("button", name="Fixed 1")).to_be_visible()
    page.get_by_role("button", name="Swap").click()
    expect(page.get_by_role("button", name="Broken 1")).to_be_visible()
    page.goto(page.url.partition("#")[0] + "#/compare/3:1/3:2")
    expect(page.get_by_role("heading", name=re.compile("=0.*=1"))).to_be_visible()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Runs").click(button="middle")
    expect(opened.value.locator(".runs .badge")).to_have_count(3)


def test_a_run_appears_and_updates_and_is_no_pass_until_it_ends(project, start, visit):
    project.write("app.py", WAITING)
    project.prompt(cases=[{"input": {"x": x}, "expected": "yes"} for x in ("quick", "slow")])
    page = visit(start("view"))
    expect(page.get_by_text("No runs yet")).to_be_visible()
    with project.spawn("run", "model=python/app.py:answer", "min_pass_rate=0.5") as run:
        try:
            page.get_by_role("link", name="Run 1").click()
            page.get_by_text("Running: 1 of 2 tries").wait_for()
            expect(page.locator(".banner strong")).to_have_text("INCONCLUSIVE")
        finally:
            project.write("go", "")
        run.communicate(timeout=60)
    page.locator(".banner.pass").wait_for()
    expect(page.locator(".cell.pass")).to_have_count(2)
    project("delete", "1")
    page.get_by_text("There is no run").first.wait_for()
    expect(page.locator(".banner.pass")).to_be_hidden()
    start.stop()
    page.get_by_text("The server has stopped").wait_for()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_page_fits_a_phone(project, start, visit, theme):
    three_runs(project)
    link = start("view")
    page = visit(link, color_scheme=theme, viewport={"width": 390, "height": 800})
    origin = link.partition("#")[0]
    pages = {"runs": ".runs", "runs/3": ".cell", "compare/1/2": ".change", "review/3": "#reply"}
    for path, landmark in pages.items():
        page.goto(f"{origin}#/{path}")
        page.locator(landmark).first.wait_for()
        assert page.locator("html").evaluate("page => page.scrollWidth") == 390
    colour = {"light": "rgb(245, 246, 248)", "dark": "rgb(14, 17, 22)"}[theme]
    expect(page.locator("body")).to_have_css("background-color", colour)
    assert all(url.startswith(origin) for url in page.requested)


def test_every_route_is_guarded_and_refuses_bad_input(project, start):
    record(project, [case(1, "", outputs=["private"])])
    link = start("view")
    place = {"run": 1, "variant": 1, "position": 1}
    sides = {"before": [1, 0], "after": [1, 1]}
    routes = {"pulse": {}, "runs": {}, "sides": {}, "run": {"run": 1}, "cases": {"run": 1}}
    routes |= {"case": place, "case/history": place, "comparison": sides, "changes": sides}
    routes |= {"agreement": {"run": 1}, "review/find": place | {"number": 1}}
    strangers = {"Authorization": ""}, {"Origin": "null"}, {"Host": f"a.test:{urlsplit(link).port}"}
    for route, body in routes.items():
        assert "error" not in ask(link, route, **body)
        for headers in strangers:
            response, text = request(link, f"/api/{route}", body, headers)
            assert response.status == 403 and "private" not in text
    for route, body in [
        ("run", {"run": 9}),
        ("run", {"run": 2**70}),
        ("cases", {"run": 1, "variant": 2}),
        ("cases", {"run": 1, "page": -1}),
        ("case", place | {"position": 2}),
        ("case", place | {"variant": 0}),
        ("comparison", sides | {"before": "llmeval.yaml"}),
    ]:
        assert request(link, f"/api/{route}", body)[0].status == 400
    assert ask(link, "cases", run=1, show="unknown", page=7)["rows"] == []


def test_view_says_what_is_wrong_before_it_serves(project):
    record(project, ["+"])
    assert "There is no run" in project("view", "7", "--no-browser").text
    assert "There are no runs" in project("view", "--path", "prompts", "--no-browser").text


@given(st.sets(st.integers(0, 20_000)), st.integers(0, 30))
def test_a_set_of_rows_gives_them_back_in_order(rows, skip):
    assert list(members(row_set(rows, 20_001), skip)) == sorted(rows)[skip:]


def test_firefox(project, start):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    from tests.helpers.firefox import firefox

    three_runs(project)
    project("report", "2", "-o", "page.html")
    link = start("view", "2")
    with firefox(path, project.root / "profile") as page:
        for address in (project.root / "page.html").as_uri(), link:
            page.goto(address)
            page.click(".cell.fail")
            assert page.text("dialog .reply") == "no"
        page.click("dialog a.button")
        assert page.text("#reply") == "no"
        page.press("2", "\ue007")
        assert page.text("#count", having="1 of") == "1 of 2 reviewed"
        page.click("#tabs a[href$=compare]")
        assert page.text(".change .badge, .banner strong")


def test_changed_cases_are_paged_across_pairs_of_variants(project, start):
    for marks in "+" * 15 + "x" * 3, "x" * 15 + "+" * 3:
        record(project, list(marks), "temperature=0,1")
    link, sides = start("view"), {"before": [1, 0], "after": [2, 0]}
    found = ask(link, "changes", page=1, **sides)
    assert found["counts"] == {"all": 36, "broken": 30, "fixed": 6}
    assert [row["kind"] for row in found["rows"]] == ["broken"] * 10 + ["fixed"] * 6
    found = ask(link, "changes", show="fixed", words="q17", **sides)
    assert [(row["name"], row["variants"][1]) for row in found["rows"]] == [
        ("case 17", "temperature=0"),
        ("case 17", "temperature=1"),
    ]
