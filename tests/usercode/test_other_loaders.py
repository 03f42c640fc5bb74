"""A project's module is kept up to date even if another import hook would load it."""


def test_an_edit_to_a_module_that_pytest_would_rewrite_is_seen(project):
    project.write("app.py", "import test_words\n\ndef answer(call):\n    return test_words.WORD\n")
    project.prompt(model="python/app.py:answer")
    for word, code in ("hi", 0), ("ho", 1):
        project.write("test_words.py", f"WORD = {word!r}\n")
        assert project("run").code == code
