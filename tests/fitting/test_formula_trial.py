from bench.formula_trial import try_formula, try_smooths


def test_no_messy_table_with_a_formula_is_wrong_and_confident():
    verdicts = [verdict for number in range(8) for verdict in try_formula(number)]
    assert [str(verdict) for verdict in verdicts if verdict.failed] == []


def test_smooths_on_messy_tables_are_the_penalised_optimum():
    verdicts = try_smooths(1) + try_smooths(8)
    assert [str(verdict) for verdict in verdicts if verdict.failed] == []
