"""A shop's till. An item is a name, a quantity and a price in cents."""


def amount(quantity, price):
    return quantity * price


def subtotal(items):
    return sum(amount(quantity, price) for _, quantity, price in items)


def total(items):
    return subtotal(items)


def line(name, cents):
    return f"{name:12}{cents / 100:8.2f}"


def receipt(items):
    lines = [line(name, amount(quantity, price)) for name, quantity, price in items]
    return "\n".join([*lines, line("To pay", total(items))])


if __name__ == "__main__":
    print(receipt([("Tea", 4, 350), ("Teapot", 1, 3999)]))
