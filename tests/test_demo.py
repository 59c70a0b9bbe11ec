import pytest

from pymc_discpost.__main__ import main


@pytest.mark.slow
def test_both_posteriors_tell_the_penguins_apart(capsys):
    comparison = main(["--draws", "150"])
    assert (comparison.loc["held-out accuracy"].astype(float) > 0.95).all()
    assert "held-out perplexity" in capsys.readouterr().out
