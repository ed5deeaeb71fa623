"""The search, on made-up quantizers whose squared errors simply add up."""

from etdb.quantization.advice.search import search


class Model:
    def __init__(self, *quantizers):
        """Each quantizer is its squared error, and its layers as letters."""
        self.quantizers = [(power, frozenset(layers)) for power, layers in quantizers]
        self.names = sorted(set().union(*(layers for _, layers in self.quantizers)))
        self.rankings = 0

    def in_order(self, layers):
        return sorted(layers)

    def to_remove(self, id_):
        return self.quantizers[id_][1]

    def powers(self, kept):
        return {i: power for i, (power, by) in enumerate(self.quantizers) if not by <= set(kept)}

    def measure(self, lists):
        return [sum(self.powers(kept).values()) ** 0.5 for kept in lists]

    def rank(self, kept):
        self.rankings += 1
        powers = self.powers(kept)
        return {id_: power / sum(powers.values()) for id_, power in powers.items()}

    def search(self, squared_target):
        return search(self, self.measure, self.rank, squared_target**0.5)


def test_one_layer_that_suffices_beats_a_more_harmful_pair():
    assert Model((10, "ab"), (4, "c")).search(10) == ["c"]


def test_a_layer_that_later_ones_make_needless_is_dropped():
    assert Model((4, "a"), (10, "bcd")).search(4.5) == ["b", "c", "d"]


def test_a_thinly_spread_error_takes_few_rankings():
    model = Model(*((1, [f"layer{number}"]) for number in range(100)))
    assert len(model.search(20.5)) == 80
    assert model.rankings < 10


def test_it_ends_even_if_the_shares_are_of_no_use():
    model = Model((1, "a"), (1, "b"), (9, "c"))
    model.rank = lambda kept: {}
    assert model.search(2.5) == ["c"]
