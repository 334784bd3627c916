"""The source papers.

`python -m benchmarks.papers` prints these figures with the reason for each difference, and lists
what cannot be checked because the data is not public. The goal here is what the paper reports.
Scores are on held-out rows, over several splits.

What does not reproduce:

- The pellets' cross-validated figure needs scaling before the split, which leaks.
- Dynamic PLS as published takes static directions, and so simulates the column poorly.
- One component cannot cancel the baseline of raw tablet spectra; after SNV the finding holds.
- One component is weak on the sulphur recovery unit, as the paper also finds.
- ART-2 at the paper's vigilance accepts every wine of any class. Our PNN beats the paper's.
"""

from collections.abc import Iterator

from benchmarks.harness import Figure
from benchmarks.papers import PAPERS, claims_of


def quality() -> Iterator[Figure]:
    for paper in PAPERS:
        for claim in claims_of(paper)[1]:
            if claim.ours is not None:
                peer, theirs = claim.baseline or ("", None)
                yield Figure(claim.what, claim.ours, "", peer, theirs, claim.published, claim.holds)
