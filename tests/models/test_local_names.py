"""The names of local models, and the files that they stand for."""

import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmeval.core.errors import ConfigError
from llmeval.models.local import check, fetch
from tests.helpers.local_models import python


def test_import_and_check_load_nothing_heavy():
    code = """
import sys, pathlib
from llmeval.models.local import check
check("acme/tiny", pathlib.Path())
print({"xllamacpp", "gguf", "numpy", "huggingface_hub"} & set(sys.modules))
"""
    assert python(code).communicate() == ("set()\n", "")


def test_a_file_is_found_by_relative_absolute_and_home_paths(tmp_path, monkeypatch):
    file = tmp_path / "models" / "small" / "my modèle.gguf"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"GGUF1")
    monkeypatch.setenv("HOME", str(file.parent))
    specs = ["models/small/my modèle.gguf", str(file), "~/my modèle.gguf"]
    assert {fetch(spec, tmp_path) for spec in specs} == {file}
    assert len({check(spec, tmp_path) for spec in specs}) == 1


def test_identity_changes_with_any_part_of_the_weights(tmp_path):
    first, second = (tmp_path / f"m-0000{n}-of-00002.gguf" for n in (1, 2))
    first.write_bytes(b"GGUF1")
    second.write_bytes(b"GGUF1")
    before, stat = check(first.name, tmp_path), second.stat()
    time.sleep(0.02)
    second.write_bytes(b"GGUF2")
    os.utime(second, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert check(first.name, tmp_path) != before


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("models/smal.gguf", 'Did you mean "small.gguf"'),
        ("models/old/small.gguf", "there is no file"),
        ("./a/b/c.gguf", "there is no file"),
        ("page.gguf", "not a GGUF file"),
        ("models", "is a folder"),
        ("", "local/<owner>/<repo>"),
        ("llama3", "local/<owner>/<repo>"),
        ("acme/tiny:Q4_K_M", "local/<owner>/<repo>"),
        ("acme/tiny/model.safetensors", "local/<owner>/<repo>"),
    ],
)
def test_a_bad_name_is_explained(tmp_path, spec, message):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "small.gguf").write_bytes(b"GGUF")
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(ConfigError, match=message):
        check(spec, tmp_path)


PIECES = ["/", "a", "b", ".", "~", " ", "\0", "é", "*", ".gguf", "x" * 300, "-00001-of-00002"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_name_is_on_the_hub_or_refused(tmp_path_factory, spec):
    try:
        identity = check(spec, tmp_path_factory.getbasetemp())
    except ConfigError as error:
        assert "local/" in str(error)
    else:
        assert identity == f"hub:{spec}" and "/" in spec
