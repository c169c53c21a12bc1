"""Which categories of a term keep their reference's column, so that nothing is spanned twice."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from streamsim.design.smooths import Smooth, Spline
from streamsim.design.terms import Factor, Key, Product, Term

_Piece = frozenset[tuple[Key, bool]]
"""Some categories, and whether each is full."""


def coded(products: Iterable[Sequence[Factor]], linear: bool, intercept: bool) -> list[Term]:
    """Main effects first, then pairs and so on, and smooths last.

    A product spans a piece for each subset of its categories, with these against their references.
    It takes the pieces that no earlier term has, and joins two that differ by one category.
    """
    spanned: set[frozenset[Key]] = {frozenset()} if intercept else set()
    products, terms = list(products), list[Term]()
    for factors in sorted((p for p in products if not isinstance(p[0], Spline)), key=len):
        categories = [factor.key for factor in factors if factor.levels is not None]
        numbers = frozenset(factor.key for factor in factors if factor.levels is None)
        pieces: list[_Piece] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                if numbers.union(subset) not in spanned:
                    spanned.add(numbers.union(subset))
                    pieces.append(frozenset((key, False) for key in subset))
        for key in categories:
            shorter = {piece - {(key, False)} for piece in pieces if (key, False) in piece}
            joined = shorter.intersection(pieces)
            pieces = [
                rest | {(key, True)} if (rest := piece - {(key, False)}) in joined else piece
                for piece in pieces
                if piece not in joined
            ]
        for full in map(dict, pieces):
            kept = [f for f in factors if f.key in numbers or f.key in full]
            parts = [replace(f, full=full.get(f.key, f.full), linear=False) for f in kept]
            terms.append(Product.of(parts, linear))
    return terms + [
        replace(Smooth.over(p), linear=linear) for p in products if isinstance(p[0], Spline)
    ]
