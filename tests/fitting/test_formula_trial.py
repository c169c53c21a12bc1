from bench.formula_trial import try_formula


def test_no_messy_table_with_a_formula_is_wrong_and_confident():
    verdicts = [verdict for number in range(8) for verdict in try_formula(number)]
    assert [str(verdict) for verdict in verdicts if verdict.failed] == []
