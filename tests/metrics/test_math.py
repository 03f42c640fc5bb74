"""The `math` metric."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import llmeval
from tests.helpers.project import public_data, score

EQUAL = [
    (r"\frac{1}{2}", "0.5"),
    ("1/2", r"So we get $\boxed{\dfrac12}$."),
    ("1/3", "0.333333"),
    ("(x+1)^2", "The answer is x^2 + 2x + 1."),
    ("x^2 - 1", "(x-1)*(x+1)"),
    ("x**10", "x^10"),
    (r"2\sqrt{2}", "sqrt(8)"),
    (r"\frac{\pi}{2}", "It is π/2"),
    ("1000", "She pays $1,000 in all."),
    ("18", "Work: 9 * 2 = 18\n#### 18"),
    ("Half of 10 is 5.\n#### 5", "**Answer:** 5.0, since 2 is even"),
    ("3", "x = 3"),
    *(("5", f"The {words} is 5.") for words in ("least value", "positive root", "other half")),
    ("2, 3", r"\boxed{3} and \boxed{2}"),
    ("[0, 1)", r"The answer is \([0,1)\)"),
    ("24", r"\boxed{24 \text{ cm}^2}"),
    ("5000000", "5 million"),
    (1e-7, r"$10^{-7}$"),
    ("x", "x"),
    ("-5", "negative 5"),
    ("512", "2^3^2"),
    ("5", "\\boxed{5}\nThe answer is verified in step 2."),
    ("3.5", "3 1/2"),
    ("1000", "1 000"),
    (r"25\%", "25"),
    ("4", "f(2) = 4"),
    ("1", r"\sin^2 x + \cos^2 x"),
    ("120", "5!"),
    ("0.5", "50%"),
    ("7", "答えは7です。"),
    ("90", r"$90^\circ$"),
    ("5 km", "It is 5 kilometres away."),
    ("5 km", "5"),
    ("25", "25 km"),
    ("25%", "0.25"),
    ("24 cm^2", "24 square centimeters"),
    ("60 mph", r"$\boxed{60}$ miles per hour"),
    ("$5", "5 dollars an hour"),
    ("90°", "90 degrees"),
    ("R - r", "-r + R"),
    ("AB", "BA"),
    ("1E5", "100000"),
    ("60", "5 dozen"),
    ("5.5", "5 and a half"),
    ("8", "2 to the power of 3"),
    ("5000", r"\boxed{5\text{ thousand}}"),
    ("5", "It grows from 3 to 5."),
    ("5", "If we add 2 and 3 the answer is 5"),
    ("1011_2", "1011"),
]
DIFFERENT = [
    ("3", "2x + 3"),
    ("2", r"\sqrt{2}"),
    ("2", "sqrt(2)"),
    ("5", "5t"),
    ("5", "minus 5"),
    ("5", "5 or more"),
    ("5", "5 is wrong"),
    ("5", "The answer is 5 squared"),
    ("5", "The answer is 5. Wait, actually it is 6."),
    ("5", "It is either 4, or it could be 5"),
    ("2", "The answer is 2 plus 3"),
    ("4", "the square root of 4"),
    ("4", "3 out of 4"),
    ("4", "\\boxed{3}\n\nor\n\n\\boxed{4}"),
    ("1", "Answer: I don't know. Step 1 failed."),
    ("3", "1 2"),
    ("2", "x^2 = 2"),
    ("5", r"\boxed{5\text{ or more}}"),
    ("5", "-5"),
    ("5", "5 million"),
    ("3", "The answer is 3 or 4."),
    ("4", "The answer is 3 or 4."),
    ("4", "It is $3$, or maybe $4$."),
    ("4", "3, 4"),
    ("4", r"\boxed{3} \boxed{4}"),
    ("5", "The answer is not 5."),
    ("5", "It is more than 5"),
    ("5", "x > 5"),
    ("5", r"x \neq 5"),
    ("5", r"\boxed{5"),
    ("5", r"\boxed{5}. No, the answer is 6."),
    ("5", r"\pm 5"),
    ("0.0000001", "0.0000002"),
    ("0", "1e-9"),
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
    ("(1, 2)", "(2, 1)"),
    ("[0, 1)", "[0, 1]"),
    ("5", "I cannot say."),
    ("5", ""),
    *(("25", reply) for reply in ("25%", "25 per cent", r"\boxed{25\text{ percent}}")),
    ("5 km", "5 kg"),
    ("5 km", "5000 m"),
    ("1/3", "0.333"),
    ("25%", "2.5"),
    ("5 km", "The answer is 5 km/h."),
    ("5 hours", r"So $\boxed{5}$ minutes."),
    (r"24 \text{ cm}^2", r"\boxed{24 \text{ cm}^3}"),
    (r"5 \text{ MW}", r"\boxed{5\,\mathrm{mW}}"),
    ("$5", "€5"),
    ("$5", "5 cents"),
    (r"90^\circ", "90 radians"),
    ("5 degrees Celsius", "5 degrees Fahrenheit"),
    ("3 pm", "3 am"),
    ("1011_2", "1011_3"),
    ("x", "X"),
    ("R - r", "r - R"),
    ("0", "x - X"),
    (r"\Delta x", r"\delta x"),
    (r"\{1, 2\}", "(1, 2)"),
    *(("5", f"5 {words}") for words in ("dozen", "tenths", "and a half", "factorial", "万")),
    *(("5", f"{words} 5") for words in ("under", "up to", "3 to", "12 mod", "x squared plus")),
    ("5", r"\boxed{5 \text{ hundred}}"),
    ("5", "Is it 5?"),
    *(("5", f"The value is {words} 5.") for words in ("at least", "half of", "the root of")),
    ("5", "I don't think the answer is 5"),
]


@pytest.mark.parametrize(("expected", "reply"), EQUAL)
def test_equivalent_answers_pass(expected, reply):
    found = score("math", reply, expected)
    assert found.status == "pass", found.reason


@pytest.mark.parametrize(("expected", "reply"), DIFFERENT)
def test_other_answers_fail(expected, reply):
    found = score("math", reply, expected)
    assert found.status == "fail", found.reason


@pytest.mark.parametrize(
    ("reply", "status"),
    [("0.5", "fail"), ("2", "pass"), ("0.5 or 2", "fail"), ("No idea", "fail"), ("", "fail")],
)
def test_under_not_only_another_answer_passes(reply, status):
    assert score({"not": "math"}, reply, "1/2").status == status


def test_it_reads_a_part_from_any_thread():
    metric = {"math": "1/2", "of": "x"}
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(score, metric, '{"x": 0.5, "y": 3}').result().status == "pass"


def test_an_endless_calculation_is_an_error_and_the_next_is_made():
    metric = {"not": {"math": {"timeout": 0.5}}}
    found = score(metric, "9^{9^{9^{9}}}", "1/2")
    assert (found.status, "within 0.5 s" in found.reason) == ("error", True)
    assert score("math", "0.5", "1/2").status == "pass"


@pytest.mark.parametrize("frame", ["{}", r"\boxed{{{}}}", r"$\text{{{}}}$", r"\boxed{{1, {}}}"])
def test_a_reply_is_not_run(frame, tmp_path):
    code = f"open({json.dumps(str(tmp_path / 'ran'))}, 'w')"
    assert score("math", frame.format(code), "1/2").status != "pass"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("expected", ["Paris", r"\frac{1}{", [1], True, ""])
def test_an_expectation_that_is_no_expression_is_a_config_error(expected):
    with pytest.raises(llmeval.ConfigError, match="a number or an expression"):
        score("math", "1", expected)


def test_it_agrees_with_the_labels_of_gsm8k():
    solved = [
        (row["answer"], solution)
        for row in public_data("gsm8k/solutions.jsonl")[:100]
        for solution in row["models"].values()
    ]
    cases = [
        {"n": n, "expected": answer, "output": solution["solution"]}
        for n, (answer, solution) in enumerate(solved)
    ]
    results = llmeval.run_experiment(
        models="recorded", prompts="<<n>>", dataset=cases, metrics=["math"]
    )
    passed = [result.scores["math"].status == "pass" for result in results]
    assert passed == [solution["is_correct"] for _, solution in solved]
