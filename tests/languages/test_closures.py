from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.languages.policy.statements import reachable
from driftloop_server.languages.python.closures import Closures

NODES = st.sampled_from("abcdefgh")


@given(st.dictionaries(NODES, st.lists(NODES, max_size=3)), st.lists(st.lists(NODES, max_size=2)))
def test_it_gathers_what_a_plain_walk_does_and_describes_each_node_once(edges, queries):
    described = Counter()

    def describe(node):
        described[node] += 1
        return [node.upper()], edges.get(node, [])

    closures = Closures(describe)
    for starts in queries:
        walked = reachable((([node], ends) for node, ends in edges.items()), starts)
        assert closures.gather(starts) == set(map(str.upper, walked))
    assert set(described.values()) <= {1}
