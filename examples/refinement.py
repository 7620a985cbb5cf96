"""The Event-B refinement of Hoang et al. (2018), checked by trying every case on small sets.

python examples/refinement.py [INPUTS OUTPUTS]

A program p and a specification s relate inputs to outputs; m relates inputs, and n outputs. For
every p, s, m and n that satisfy the axiom of context c1, and every run that p and m allow:

1. An `error` satisfies the four guards of the abstract event in machine m0.
2. A program within its specification raises no `error`.
3. An `error` is raised whenever the concrete event's guards hold, so silence does not pass.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, product
from typing import Any, NamedTuple

import dlprio_core as dp

Pairs = frozenset[tuple[int, int]]
Police = Callable[[Callable[[int], int], list[dp.Relation]], Callable[[int], Any]]


class Run(NamedTuple):
    given: int
    output: int
    error: bool
    error_set: Pairs
    due: bool
    """The concrete event's guards hold."""


def relations(left: int, right: int) -> list[Pairs]:
    pairs = list(product(range(left), range(right)))
    return [frozenset(some) for size in range(len(pairs) + 1) for some in combinations(pairs, size)]


def image(relation: Pairs, of: int) -> tuple[int, ...]:
    return tuple(sorted(b for a, b in relation if a == of))


def run(
    police: Police, p: Pairs, i: int, i2: int | None, n: Pairs, choices: tuple[int, ...]
) -> Run:
    """`choices` settle which of its allowed outputs the program gives, call by call."""
    calls: list[tuple[int, int]] = []

    def program(given: int) -> int:
        allowed = image(p, given)
        calls.append((given, allowed[choices[len(calls) % len(choices)] % len(allowed)]))
        return calls[-1][1]

    event = police(program, [dp.Relation("m and n", lambda _: i2, lambda *both: both in n)])(i)
    due = i2 is not None and len(calls) > 1 and (calls[0][1], calls[1][1]) not in n
    return Run(i, event.output, event.kind == "error", frozenset(event.error_set), due)


def breaches(police: Police, inputs: int = 2, outputs: int = 2) -> Iterator[str]:
    """Each way in which this policing function fails the refinement."""
    specifications = relations(inputs, outputs)

    @cache
    def runs(p: Pairs, i: int, i2: int | None, n: Pairs) -> set[Run]:
        if not image(p, i) or (i2 is not None and not image(p, i2)):
            return set()  # the program has no output there, so no event is enabled
        return {run(police, p, i, i2, n, choices) for choices in product(range(outputs), repeat=3)}

    for m, n in product(relations(inputs, inputs), relations(outputs, outputs)):
        lawful = [
            s
            for s in specifications
            if all((o, o2) in n for (i, o), (i2, o2) in product(s, s) if (i, i2) in m)
        ]
        starts = [(i, i2) for i in range(inputs) for i2 in image(m, i) or [None]]
        for p in specifications:
            for seen in set().union(*(runs(p, i, i2, n) for i, i2 in starts)):
                pair, errors = (seen.given, seen.output), lawful if seen.error else []
                checks = {
                    "grd1": pair in p,
                    "grd2": seen.error_set <= p,
                    "grd3": not seen.error or pair in seen.error_set,
                    "grd4": not any(seen.error_set <= s for s in errors),
                    "a correct program is accused": not any(p <= s for s in errors),
                    "a violation is missed": seen.error or not seen.due,
                }
                yield from (name for name, holds in checks.items() if not holds)


def careless(program: Callable[[int], int], relations: list[dp.Relation]) -> Callable[[int], Any]:
    """Broken on purpose: it compares the two outputs the wrong way round."""
    (given,) = relations
    return dp.police(
        program, dp.Relation(given.name, given.manipulate, lambda a, b: given.holds(b, a))
    )


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:3]]
    seen = sorted(set(breaches(dp.police, *sizes)))
    print(f"dp.police breaks: {', '.join(seen) or 'nothing'}")
    print(f"A careless policing function breaks: {', '.join(sorted(set(breaches(careless))))}")
    sys.exit(bool(seen))


if __name__ == "__main__":
    main()
