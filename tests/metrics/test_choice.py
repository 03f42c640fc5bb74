"""The `choice` metric."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval
from llmeval.metrics.choice import chosen_letters
from tests.helpers.project import score

B = [
    *("B", "b", "(B)", "B.", "**B**", "Ｂ", "B) Paris", "B. Vitamin C", "(b) Paris", "Option B"),
    *("Answer: B", "answer: b", "The answer is (B).", "**Answer:** B", r"$\boxed{\text{B}}$"),
    *("The correct answer is:\n\nB) Vitamin C", "I think it's B.", "B is correct.", "I choose B"),
    *("The answer is B, not C.", "The answer is B because A is too small.", "<answer>B</answer>"),
    *("A good guess: the answer is B", "答えはBです。", "答案是B", "B, because C is too far."),
    "A) is too small.\nB) fits.\nC) is too large.\n\nAnswer: B",
    "The answer is A. Wait, no. Final answer: B",
    "Option A is wrong. Option B fits.",
    "Answer: B\nA) is too small.",
    "A is wrong so the answer is B",
    "Answer: B\nI hope that helps.",
    *(
        "B. the second",
        "So B is the best answer.",
        "B, because the rest is wrong",
        "Answer: B Paris",
    ),
    "The answer is B obviously",
    "A) Rome is wrong.\nB) Paris fits.",
    "E. coli is no virus.\nOption B fits.",
    *("The capital of France is **B) Paris**.", "The most appropriate choice is B.", "Choice: B"),
    *("Therefore, the correct statement is B.", "Answer - B", "Selected option: B"),
    *("Option A doesn't fit. Option B does.", "We can exclude option A. That leaves option B."),
    "After eliminating the others the answer is B.",
]
NOT_ONE = [
    "Many think B is correct. However, C is the one.",
    *("B. No wait, C.", "The answer is B. Actually no, it's C.", "A) x B) y C) z"),
    "Some say the answer is B, but they are wrong.",
    *("B or C", "A or B", "B, C", "B/C", "B and C", "BC", "A B C D", "B\nC", "Answer: B, C", "B-C"),
    *("The answer is B or maybe C.", "Answer: B. Or C.", "The answer is (B) or (C)", "Not B"),
    *("The answer is B. The answer is C.", r"\boxed{B} \boxed{C}", "A) x\nB) y\nC) z", "B?"),
    *("The answer is not B.", "I don't think the answer is B.", "The wrong answer is B."),
    *("If the answer is B, I am lost.", "B is wrong.", "Option B is incorrect.", "Both are fine."),
    *("Vitamin B helps.", "The answer is B12.", "The answer is B-cells.", "I cannot say.", "  "),
    *("Either A or B is correct.", "The answer is B, but C is also possible.", "answer: b or c"),
    *("Answer: B. C is also correct.", "The answer is a mystery.", "Answer: A good question."),
    *("Answer: (B) and (C)", "B) Paris or C) Rome", "Answer: B. It could also be C."),
    *("E. coli causes it", "The answer is E. coli", "C. S. Lewis wrote it", "A: It is Paris."),
    *("The answer is D minor.", "It is C major", "Answer: E = mc²", "I, for one, cannot say."),
    *("Vitamin C is the correct answer.", "37 °C is correct", "B is right-handed."),
    *("B is the right angle.", "B) Paris is wrong.", "B. Paris - incorrect"),
    *("Option B is tempting, but no.", "Answer: B\nCorrection: C"),
    "B) looks good.\nThe answer is C though",
    "Answer: B. Frankly C is correct.",
    *("I ruled out option B.", "We can exclude option B.", "Option B doesn't fit."),
    *("Option B can be eliminated.", "Option B is tempting. The capital is Rome."),
    *(
        "The answer is B. No, sorry, C.",
        "The wrong choice: B",
        "The city is B) Paris or C) Rome",
    ),
    *("The incorrect statement is B.", "(The grade is B) and so on."),
]


@pytest.mark.parametrize("reply", B)
def test_the_letter_is_read(reply):
    assert chosen_letters(reply) == ["B"]


@pytest.mark.parametrize("reply", NOT_ONE)
def test_several_letters_or_none_are_no_choice(reply):
    assert len(chosen_letters(reply)) != 1


QUESTIONS = [
    "What causes it?\nA. mice\nB. E. coli\nC. D. Hume\nD. rats\nE. lice",
    "What causes it? A) mice B) E. coli C) D. Hume D) rats E) lice",
]


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(
    ("reply", "letters"),
    [
        ("E. lice", "E"),
        ("A: mice", "A"),
        ("The answer is D rats", "D"),
        ("B) E. coli", "B"),
        ("Answer: B. E. coli", "B"),
        ("E. coli causes it", ""),
        ("D. Hume", ""),
    ],
)
def test_the_question_tells_an_option_from_a_name(question, reply, letters):
    assert chosen_letters(reply, question) == list(letters)


def test_an_option_may_itself_say_that_something_is_wrong():
    question = "A) Claim 1 is wrong\nB) Claim 2 is wrong"
    assert chosen_letters("B) Claim 2 is wrong", question) == ["B"]


def test_the_options_may_be_a_variable_of_the_case():
    options = ["E. coli", "lice"]
    assert score("choice", "E. lice", "E", options=options).status == "pass"
    assert score("choice", "E. coli causes it", "E", options=options).status == "fail"


@given(
    st.lists(st.sampled_from("ABCDEFGHIJ"), min_size=2, max_size=4, unique=True),
    st.sampled_from([" or ", ", ", " and ", "/", " or maybe "]),
    st.sampled_from(["{}", "Answer: {}", "The answer is {}.", r"\boxed{{{}}}"]),
    st.sampled_from(["{}", "({})", "**{}**"]),
)
def test_no_list_of_letters_is_one_choice(letters, between, frame, style):
    assert len(chosen_letters(frame.format(between.join(map(style.format, letters))))) != 1


@pytest.mark.parametrize(
    ("reply", "plain", "negated"),
    [
        ("Answer: B", "pass", "fail"),
        ("C", "fail", "pass"),
        ("B or C", "fail", "fail"),
        ("No idea", "fail", "fail"),
        ("", "fail", "fail"),
    ],
)
def test_only_one_letter_can_pass_even_under_not(reply, plain, negated):
    assert score("choice", reply, "(b)").status == plain
    assert score({"not": "choice"}, reply, "B").status == negated


def test_it_reads_a_part():
    assert score({"choice": "B", "of": "pick"}, '{"pick": "B", "other": "C"}').status == "pass"


@pytest.mark.parametrize("expected", [1, "AB", "Paris", ["A"], ""])
def test_the_expectation_must_be_a_letter(expected):
    with pytest.raises(llmeval.ConfigError, match="one letter"):
        score("choice", "A", expected)
