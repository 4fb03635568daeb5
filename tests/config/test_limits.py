from pathlib import Path

import pytest


def doubling(line):
    return "a0: &a0 " + "x" * 100 + "\n" + "\n".join(line.format(n + 1, n) for n in range(28))


PAST_A_LIMIT = {
    "size": "# a comment\n" * 30_000,
    "nesting": "note: " + "[" * 40 + "]" * 40,
    "nesting past the parser's stack": "note:\n" + "- " * 5000,
    "an alias inside itself": "note: &a [*a]",
    "aliases": doubling("a{0}: &a{0} [*a{1}, *a{1}]"),
    "merge keys": "a0: &a0 {}\n"
    + "\n".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(28)),
    "references": doubling("a{0}: ${{a{1}}}${{a{1}}}"),
    "one reference many times": f"a: {'x' * 100_000}\nnote: " + "${a}" * 1000,
    "a long reference": "note: " + "${epochs}" * 500,
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_config_past_a_limit_is_refused(refusal, name):
    assert "the limit of" in refusal(PAST_A_LIMIT[name])


def test_an_override_and_a_chain_of_extends_have_the_nesting_limit(refusal):
    assert "the limit of" in refusal("epochs: 1", "a." * 5000 + "b=1")
    for n in range(40):
        Path(f"{n}.yaml").write_text(f"extends: {n + 1}.yaml")
    assert "the limit of" in refusal("extends: 0.yaml")


def test_a_large_model_is_within_the_limits(load):
    layers = "".join(f"\n  layer{n}: {{type: gru, hidden_size: 8}}" for n in range(500))
    assert len(load(f"model:{layers}").model) == 500
