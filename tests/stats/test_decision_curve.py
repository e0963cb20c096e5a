import numpy as np
import pytest

from reliomics.stats.decision_curve import DecisionCurve


def test_net_benefit_matches_vickers_and_elkin():
    """In their table 1, 65 of 902 patients are true positives at 10% and 225 false positives. They obtain 0.0443."""
    counts = [65, 225, 22, 590]
    risks, cases = np.repeat([0.3, 0.1, 0.05, 0.05], counts), np.repeat([1.0, 0, 1, 0], counts)
    curve = DecisionCurve.from_risks(risks, cases, 1 - cases, np.array([0.1, 87 / 902]))
    assert curve.net_benefit[0] == pytest.approx(0.0443, abs=1e-4)
    assert curve.net_benefit_treat_all[1] == pytest.approx(0, abs=1e-12)  # It is 0 at the prevalence.
