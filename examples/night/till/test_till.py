import till


def test_a_line_is_plain_text():
    assert till.line("Tea", 350) == "Tea             3.50"


def test_subtotal():
    assert till.subtotal([("Tea", 2, 350), ("Cake", 1, 300)]) == 1000


def test_a_refund_is_a_negative_quantity():
    assert till.amount(-1, 350) == -350
