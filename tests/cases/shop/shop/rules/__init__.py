RATES = {"food": 5}
for kind in ("toys", "tools"):
    RATES[kind] = 20


def scale(amount, percent):
    return amount * (100 + percent) // 100
