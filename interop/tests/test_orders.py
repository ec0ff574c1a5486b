"""The TPC-H job of `orders.py`, at a small scale."""

import orders


def test_four_engines_agree_on_orders(jvm, tmp_path):
    assert orders.run(jvm, 0.01, tmp_path) == []
