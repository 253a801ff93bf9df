import unittest

import till


class TestTill(unittest.TestCase):
    def test_a_line_is_plain_text(self):
        assert till.line("Tea", 350) == "Tea             3.50"

    def test_subtotal(self):
        assert till.subtotal([("Tea", 2, 350), ("Cake", 1, 300)]) == 1000

    def test_a_refund_is_a_negative_quantity(self):
        assert till.amount(-1, 350) == -350
