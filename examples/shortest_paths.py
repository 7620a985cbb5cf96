"""Police a program that is no neural network: shortest paths, with a planted bug.

python examples/shortest_paths.py
"""

import heapq
import math
import random

import dlprio_core as dp

Graph = dict[int, dict[int, int]]
"""The length of each one-way road, by where it starts and where it ends."""


def distance(graph: Graph, start: int, end: int, buggy: bool = False) -> float:
    """Dijkstra's algorithm. The bug takes the first way found to a place for the shortest."""
    best, waiting = {start: 0}, [(0, start)]
    while waiting:
        length, here = heapq.heappop(waiting)
        for there, step in graph[here].items():
            if there not in best or (length + step < best[there] and not buggy):
                best[there] = length + step
                heapq.heappush(waiting, (length + step, there))
    return best.get(end, math.inf)


def backwards(graph: Graph, start: int, end: int) -> tuple[Graph, int, int]:
    return {b: {a: graph[a][b] for a in graph if b in graph[a]} for b in graph}, end, start


def without_longest_roads(graph: Graph, start: int, end: int) -> tuple[Graph, int, int]:
    fewer = {a: dict(sorted(roads.items(), key=lambda r: r[1])[:-1]) for a, roads in graph.items()}
    return fewer, start, end


RELATIONS = [
    dp.Relation("the way back is as long", backwards),
    dp.Relation("closing roads shortens nothing", without_longest_roads, lambda a, b: b >= a),
]


def random_graph(generator: random.Random, places: int = 12) -> Graph:
    return {
        a: {b: generator.randint(1, 20) for b in generator.sample(range(places), 4)}
        for a in range(places)
    }


def main() -> None:
    generator, policed = random.Random(0), dp.police(distance, RELATIONS)
    graphs = [random_graph(generator) for _ in range(500)]
    for buggy in (False, True):
        events = [policed(graph, 0, 1, buggy=buggy) for graph in graphs]
        errors = [event for event in events if event.kind == "error"]
        which = "With" if buggy else "Without"
        print(f"{which} the bug: {len(errors)} errors in {len(events)} calls")
    (_, first), (_, second) = errors[0].error_set
    print(f'The first breaks "{errors[0].relation}": {first} and {second} cannot both be right.')


if __name__ == "__main__":
    main()
