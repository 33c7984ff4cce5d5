from depot.stock import Ticket


class Clock:
    def __init__(self):
        self.now = 0

    def __call__(self):
        return self.now


def test_a_ticket_ends():
    clock = Clock()
    ticket = Ticket(clock, 5)
    assert ticket.use("north")
    clock.now += 3
    assert ticket.use("east")
    clock.now += 3
    assert not ticket.use("west")
    assert ticket.gates() == ["east", "north"]
