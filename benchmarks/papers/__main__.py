"""Print each paper's figures beside ours, and say which cannot be reproduced and why."""

import argparse

from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA
from benchmarks.papers import PAPERS, Claim, claims_of

HEADER = "| Figure | Paper | Ours | Reproduced | Note |\n|---|---|---|---|---|"
VERDICTS = {True: "yes", False: "**no**", None: "cannot be checked"}


def row(claim: Claim) -> str:
    ours = "" if claim.ours is None else f"{claim.ours:.4g}"
    if claim.baseline:
        ours += " ({}: {:.4g})".format(*claim.baseline)
    return f"| {claim.what} | {claim.published} | {ours} | {VERDICTS[claim.holds]} | {claim.why} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("papers", nargs="*", help=f"default: all of {', '.join(PAPERS)}")
    papers = parser.parse_args().papers or PAPERS
    if unknown := set(papers) - set(PAPERS):
        parser.error(f"no paper called {', '.join(unknown)}")
    if not DATA.is_dir():
        parser.error(f"no reference data at {DATA}; point LATENTLOOP_DATA at it")
    for paper in papers:
        citation, claims = claims_of(paper)
        print(f"\n## {citation}\n\n{HEADER}")
        with threadpool_limits(1):
            for claim in claims:
                print(row(claim), flush=True)


if __name__ == "__main__":
    main()
