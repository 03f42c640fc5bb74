"""A project under a real pytest process."""

import os
import signal
import sys
import time
from xml.etree import ElementTree

import pytest

import llmeval
from tests.helpers.project import KEY
from tests.helpers.pytest_runs import EITHER_WAY, finish, run, spawn
from tests.helpers.standin import error


def case(name, says="hi", **keys):
    return {"name": name, "input": {"x": says}, "expected": "hi", **keys}


def passing(count):
    return [{"input": {"x": f"w{n}"}, "expected": f"w{n}"} for n in range(count)]


def listed(*arguments):
    return [
        line for line in run("--collect-only", "-q", *arguments).out.split("\n") if "::" in line
    ]


def junit():
    tests = ElementTree.parse("junit.xml").iter("testcase")
    return {test.get("name"): "+".join(part.tag for part in test) for test in tests}


@pytest.fixture(autouse=True)
def down_on_request(server):
    server.script = lambda asked: error(400, f"no {KEY}") if "down" in asked.prompt else None


def test_unused_it_imports_and_collects_nothing(project):
    project.prompt()
    project.write(
        "test_plain.py",
        """
        import sys

        def test_imports():
            ours = {name for name in sys.modules if name.startswith(("llmeval", "msgspec"))}
            assert ours == {"llmeval", "llmeval.pytest_plugin"}
        """,
    )
    done = run()
    assert done.code == 0 and "collected 1 item" in done.out


def test_listing_needs_no_key_and_gives_ids_that_select(project, server):
    unnamed = [{"input": {"x": x}, "expected": x} for x in ("4 + 5", "4 * 5", "Où?")]
    project.prompt(cases=[case("a::b[1]"), *unnamed])
    key = os.environ.pop("OPENAI_API_KEY")
    ids = listed("--llmeval")
    assert (ids[0], ids[3]) == ("llmeval.yaml::p::a:b(1)", "llmeval.yaml::p::Où")
    assert len(set(ids)) == 4 and not server.requests and not (project.root / ".llmeval").exists()
    os.environ["OPENAI_API_KEY"] = key
    project.prompt(cases=[*passing(1), *unnamed[::-1], case("a::b[1]")])
    assert run(ids[0], ids[2]).code == 0
    assert sorted(asked.prompt for asked in server.requests) == ["SAY 4 * 5", "SAY hi"]


def test_ini_key_applies_unless_paths_leave_the_project_out(project):
    project.write("pytest.ini", "[pytest]\nllmeval = evals\ntestpaths = tests\n")
    project.write("tests/test_a.py", "def test_a(): ...")
    project.prompt(cases=[case("one")])
    for name in "llmeval.yaml", "prompts":
        os.renames(name, f"evals/{name}")
    assert listed() == ["tests/test_a.py::test_a", "evals/llmeval.yaml::p::one"]
    assert listed("tests") == ["tests/test_a.py::test_a"]


@EITHER_WAY
def test_each_verdict_is_told_apart(project, server, workers):
    cases = [case("good"), case("bad", "[b]\x1b"), case("open", "down"), case("s", "x", skip=True)]
    project.prompt(cases=cases)
    done = run("--llmeval", "--llmeval-set", "n_tries=3", "--junitxml=junit.xml", *workers)
    assert done.code == 1
    assert junit() == {"good": "", "bad": "failure", "open": "error", "s": "skipped"}
    assert "FAIL ✗✗✗ 0/3 (needs 2)" in done.text and "INCONCLUSIVE !!! 0/3" in done.text
    assert r'expected "hi" reply ✗ 3× "[b]\x1b"' in done.text
    assert KEY not in done.out + (project.root / "junit.xml").read_text()
    (stored,) = llmeval.load_runs()
    assert (stored.summary.run.origin, stored.summary.run.notices) == ("pytest", [])
    assert server.stats["samples"] == 9


@pytest.mark.parametrize(
    ("says", "share", "code", "shown"),
    [
        (["no", "down", "hi", "hi"], 0.5, 0, ["skipped", "skipped", "", ""]),
        (["no", "down", "hi", "hi"], 0.75, 3, ["error", "error", "", ""]),
        (["no", "down", "hi", "no"], 0.75, 1, ["failure", "error", "", "failure"]),
    ],
)
def test_min_pass_rate_gates_as_in_a_run(project, says, share, code, shown):
    project.prompt(cases=[case(f"c{n}", x) for n, x in enumerate(says)], min_pass_rate=share)
    assert project("run").code == code
    assert run("--llmeval", "--junitxml=junit.xml").code == min(code, 1)
    assert list(junit().values()) == shown


@EITHER_WAY
def test_skipped_cases_of_a_broken_model_are_not_green(project, workers):
    project.prompt(cases=[case("s", "down", skip=True)])
    assert project("run").code == 3
    done = run("--llmeval", *workers)
    assert done.code == 1 and "1 error" in done.out and "INCONCLUSIVE Run 2" in done.out


def test_only_selected_cases_are_sent_and_the_report_says_so(project, server):
    project.prompt(cases=[case("a", tags=["quick"]), case("b", "no"), case("c", "no")])
    project.prompt(name="q", model="anthropic/claude-haiku-4-5")
    project.write(
        "conftest.py",
        """
        def pytest_itemcollected(item):
            if item.name == "b":
                item.add_marker("skip")
        """,
    )
    del os.environ["ANTHROPIC_API_KEY"]
    assert run("--llmeval", "-k", "quick or b and not test").code == 0
    assert [asked.prompt for asked in server.requests] == ["SAY hi"]
    assert "pytest selected 1 of 4 cases" in project("report").text


def test_last_failed(project, server):
    project.prompt(cases=[case("a"), case("b", "no")])
    assert run("--llmeval").code == 1
    server.requests.clear()
    server.script = lambda asked: "hi"
    assert run("--llmeval", "--lf").code == 0
    assert [asked.prompt for asked in server.requests] == ["SAY no"]


SLOW_APP = """
    import time

    def answer(call):
        time.sleep(1 if call.input["x"] == "slow" else 0)
        return "no"
    """


def test_the_next_variant_is_reported_after_a_case_that_was_cut_short(project):
    project.write("app.py", SLOW_APP)
    project.settings(model="python/app.py:answer")
    project.prompt(cases=[case("first") | {"expected": "no"}, case("a", "slow")])
    project.prompt(cases=[case("b")], name="q")
    done = run("--llmeval", "-x")
    assert "FAILED llmeval.yaml::q::b" in done.out and "error" not in done.out


def test_case_cut_short_stays_among_the_last_failed(project):
    project.write("app.py", SLOW_APP)
    project.prompt(cases=[case("a", "slow"), case("b")], model="python/app.py:answer")
    assert "2 failed" in run("--llmeval").out
    assert "1 failed in" in run("--llmeval", "--lf", "-x").out
    assert listed("--llmeval", "--lf") == ["llmeval.yaml::p::a", "llmeval.yaml::p::b"]


def test_expected_failure_does_not_stop_the_run(project):
    project.prompt(cases=[case("known", "no"), *passing(3)], concurrency=1)
    project.write(
        "conftest.py",
        """
        def pytest_collection_modifyitems(items):
            items[0].add_marker("xfail")
        """,
    )
    done = run("--llmeval", "-x")
    assert done.code == 0 and "3 passed, 1 xfailed" in done.out


@EITHER_WAY
def test_one_limit_holds_for_concurrent_cases(project, server, workers):
    server.latency, server.holds = 0.2, lambda: server.stats["peak"] < 4
    project.prompt(cases=passing(12), concurrency=4)
    assert run("--llmeval", *workers).code == 0
    assert (server.stats["requests"], server.stats["peak"]) == (12, 4)


def test_one_budget_holds_for_all_workers(project, server):
    prices = {"openai/gpt-4o-mini": {"input": 0, "output": 1e6}}
    project.settings(budget=3, prices=prices, max_tokens=1)
    project.prompt(cases=passing(8))
    done = run("--llmeval", "-n2")
    assert done.code == 1 and "3 passed, 5 errors" in done.out and "budget of $3" in done.out
    assert server.stats["requests"] == 3


@EITHER_WAY
def test_first_failure_stops_the_requests_and_keeps_replies_in_flight(project, server, workers):
    server.latency, server.jitter = 0.2, 0.5
    project.prompt(cases=[*passing(1), case("bad", "no"), *passing(60)[1:]], concurrency=4)
    done = run("--llmeval", "-x", *workers)
    assert done.code and "FAILED llmeval.yaml::p::bad" in done.out and "skipped" not in done.out
    stored = llmeval.load_run()
    assert len([result for result in stored if result.reply]) == server.stats["requests"] < 16
    assert stored.summary.run.state == "stopped"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@EITHER_WAY
def test_ctrl_c_keeps_what_arrived(project, server, workers):
    # pytest keeps waiting for the first case. Interrupted in a report, it prints its own traceback.
    busy = error(500, headers={"Retry-After": "100"})
    server.latency, server.script = 0.1, lambda asked: busy if asked is server.requests[0] else None
    project.prompt(cases=passing(300), concurrency=1)
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = spawn("--llmeval", *workers, start_new_session=True, preexec_fn=heed)
    while server.stats["requests"] < 6 and process.poll() is None:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process).code == 2
    stored = llmeval.load_run()
    assert server.stats["requests"] - 1 <= len(list(stored)) < 20
    assert (stored.summary.run.state, stored.verdict) == ("interrupted", "inconclusive")


def test_no_ordinary_test_runs_beside_the_run(project, server):
    server.latency = 0.2
    project.prompt(cases=[case("a"), case("b")], concurrency=1)
    project.write(
        "test_between.py",
        """
        import llmeval

        def test_run_is_over():
            assert llmeval.load_run().summary.run.state == "finished"
        """,
    )
    assert run("llmeval.yaml::p::a", "test_between.py", "llmeval.yaml::p::b").code == 0


@EITHER_WAY
@pytest.mark.parametrize("fault", ["temprature", "OPENAI_API_KEY"])
def test_config_error_is_one_plain_message(project, server, workers, fault):
    project.prompt(cases=passing(3), **{fault: 0} if fault.islower() else {})
    del os.environ["OPENAI_API_KEY"]
    done = run("--llmeval", "-rN", *workers)
    assert done.code in ((1, 2) if workers else (2,)) and " 1 error in " in done.out
    assert len([line for line in done.out.split("\n") if fault in line]) == 1
    assert ".py" not in done.out


@pytest.mark.parametrize(
    ("argument", "message"),
    [("--llmeval=nowhere", "no llmeval.yaml in"), ("--llmeval-set=rule=all", "needs a project")],
)
def test_usage_errors(project, argument, message):
    done = run(argument)
    assert done.code == 4 and message in done.err
