"""An override that is stored for a resume keeps the spaces at the ends of its value."""

import sys

import pytest

from llmeval.config import overrides

SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]


@pytest.mark.parametrize("shape", ["{}", "{}a", "a{}", "a{}b"])
def test_every_kind_of_space_reads_back(shape):
    for value in map(shape.format, SPACES):
        text = str(overrides.Override("vars.x", value))
        assert [found.value for found in overrides.read(text, "", list)] == [value]
