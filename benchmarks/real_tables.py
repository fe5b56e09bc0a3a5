"""Compare default fits of real data with planted outliers with the peers' results.

The peer for a table is mgcv. For a series it is the best of R's forecast and Prophet.
"""

import pandas as pd
from common import build_parser, report_table
from held_out import compare_with_peers, print_means, score_case

PEER_NAMES = {"tables": ["mgcv-scat"], "series": ["forecast", "forecast-boxcox", "prophet"]}


def main() -> None:
    parser = build_parser(__doc__, requires_data=True)
    parser.add_argument("--kind", choices=PEER_NAMES, default="tables")
    parser.add_argument("--cases", nargs="+", help="default: all of that kind")
    arguments = parser.parse_args()
    directory = arguments.data / "real"
    peers = pd.read_csv(directory / "peers.csv")
    peers = peers[peers["peer"].isin(PEER_NAMES[arguments.kind])]
    table = pd.DataFrame(
        score_case(directory, case_name, arguments.seed)
        for case_name in arguments.cases or sorted(set(peers["case"]))
    )
    table = compare_with_peers(table, peers)
    report_table(table, arguments.out, f"real_{arguments.kind}")
    print_means(table)


if __name__ == "__main__":
    main()
